"""Several hosts running one program, on JAX's distributed runtime."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import serialization
from jax.experimental import multihost_utils

from jcil.errors import UserError


def join(coordinator: str | None = None, processes: int | None = None, process_id: int | None = None) -> None:
    """Connects to the other hosts. Without arguments, JAX asks Slurm, Open MPI or the TPU pod for them."""
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate" if coordinator else None,
            coordinator_bind_address=coordinator,
        )
    except ValueError as error:
        raise UserError(
            f"Cannot join the other hosts: {error}\nGive --coordinator, --processes and --process-id."
        ) from error


def is_primary() -> bool:
    """Whether this is the one host that prints, and that reads and writes the work directory."""
    return jax.process_index() == 0


def from_all(value: Any) -> Any:
    """Every host's tree of arrays, joined along the first axis. All hosts must call this together."""
    return value if jax.process_count() == 1 else multihost_utils.process_allgather(value, tiled=True)


def from_primary(function: Callable[[], Any]) -> Any:
    """Runs `function` on the primary host alone. Every host gets its result, or its `UserError`."""
    if jax.process_count() == 1:
        return function()
    try:
        outcome = {"result": function() if is_primary() else None}
    except UserError as error:
        outcome = {"error": str(error)}
    message = np.frombuffer(serialization.msgpack_serialize(outcome), np.uint8)
    size = multihost_utils.broadcast_one_to_all(np.int32(len(message)))
    received = multihost_utils.broadcast_one_to_all(message if is_primary() else np.zeros(size, np.uint8))
    outcome = serialization.msgpack_restore(np.asarray(received, np.uint8).tobytes())
    if "error" in outcome:
        raise UserError(outcome["error"])
    return outcome["result"]
