"""Several hosts running one program, on JAX's distributed runtime."""

import ipaddress
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import serialization
from jax.experimental import multihost_utils

from jcil.engine import allocator
from jcil.errors import PassingError, UserError
from jcil.faults import explained


def join(coordinator: str | None = None, processes: int | None = None, process_id: int | None = None) -> None:
    """Connects to the other hosts. Without arguments, JAX asks Slurm, Open MPI or the TPU pod for them."""
    # Its handler would swallow SIGTERM, on which jcil saves.
    jax.config.update("jax_enable_preemption_service", False)
    # Only process 0 fills a cache. On local disks, it would skip the compiling that the others wait for it to share.
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_enable_compilation_cache", False)
    allocator.run_steps_on_the_calling_thread()
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate" if coordinator else None,
            coordinator_bind_address=bind_address(coordinator),
        )
    except ValueError as error:
        raise UserError(
            f"Cannot join the other hosts: {error}\nGive --coordinator, --processes and --process-id."
        ) from error
    # The first exchange waits only two minutes, so it must not come after each host's reading of the data.
    multihost_utils.sync_global_devices("joined")


def bind_address(coordinator: str | None) -> str | None:
    """A host's own name may lead to 127.0.1.1, where no other could reach it. None listens on all its addresses."""
    host = str(coordinator).rpartition(":")[0].strip("[]")
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return coordinator if host == "localhost" else None
    return coordinator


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
    except Exception as error:
        if not (failure := explained(error)):
            raise
        outcome = {"error": str(failure), "is_passing": isinstance(failure, PassingError)}
    message = np.frombuffer(serialization.msgpack_serialize(outcome), np.uint8)
    size = multihost_utils.broadcast_one_to_all(np.int32(len(message)))
    received = multihost_utils.broadcast_one_to_all(message if is_primary() else np.zeros(size, np.uint8))
    outcome = serialization.msgpack_restore(np.asarray(received, np.uint8).tobytes())
    if "error" in outcome:
        raise (PassingError if outcome["is_passing"] else UserError)(outcome["error"])
    return outcome["result"]
