"""One data-parallel mesh over every device of every host."""

import functools
import math
import os
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from jcil.engine import allocator, host_memory, hosts
from jcil.errors import UserError
from jcil.ops.cores import cores
from jcil.store.storage import cache_folder

# Shares of free memory. The rest is for activations, and on a CPU for the device's copy of the images.
_HOST_SHARE, _DEVICE_SHARE = 0.3, 0.5
_started_in: list[int] = []


def mesh() -> Mesh:
    _refuse_fork()
    return _mesh()


def _refuse_fork() -> None:
    """A forked process has none of JAX's threads, and would wait for them for ever."""
    if _started_in and os.getpid() not in _started_in:
        raise UserError(
            "This process was forked after JAX had started, so it cannot compute. Start workers with spawn, as in "
            'multiprocessing.get_context("spawn"), and load the model in each.'
        )


@functools.cache
def _mesh() -> Mesh:
    _started_in.append(os.getpid())
    # In order of process, so that each host owns one run of a batch's rows.
    devices = sorted(jax.devices(), key=lambda device: device.process_index)
    return Mesh(np.array(devices), ("data",), axis_types=(AxisType.Auto,))


def replicated() -> NamedSharding:
    return NamedSharding(mesh(), PartitionSpec())


def by_rows() -> NamedSharding:
    return NamedSharding(mesh(), PartitionSpec("data"))


def padded(rows: int) -> int:
    """The nearest batch size from `rows` up that divides among the devices."""
    return math.ceil(rows / jax.device_count()) * jax.device_count()


def host_share(rows: np.ndarray) -> np.ndarray:
    """This host's part of a padded batch."""
    return np.split(rows, jax.process_count())[jax.process_index()]


def replicate(tree: Any) -> Any:
    """A copy on every device of a tree that every host holds. The copy may be donated."""
    sharding = replicated()
    return jax.tree.map(lambda leaf: jax.make_array_from_process_local_data(sharding, np.array(leaf)), tree)


def shard(host_rows: Any) -> Any:
    """A global batch from each host's share of it."""
    return jax.make_array_from_process_local_data(by_rows(), host_rows)


def to_host(tree: Any) -> Any:
    """A NumPy copy of a replicated tree, which outlives the donation of the original."""
    return jax.tree.map(np.array, jax.device_get(tree))


def memory_budget(given: int | None) -> int:
    """`data.memory_budget`, or its default. All hosts get the same answer, so that they take the same path."""
    if given is not None:
        return given
    free = _HOST_SHARE * host_memory.available()
    stats = jax.local_devices()[0].memory_stats() or {}
    if "bytes_limit" in stats:
        free = min(free, _DEVICE_SHARE * (stats["bytes_limit"] - stats["bytes_in_use"]))
    return int(hosts.from_all(np.array([free], np.float32)).min())


def describe() -> list[str]:
    return [device.device_kind for device in jax.devices()]


def prepare_process() -> None:
    """The two settings of JAX that jcil changes for the whole process."""
    _refuse_fork()
    use_compilation_cache()
    allocator.run_steps_on_the_calling_thread()


def use_compilation_cache() -> None:
    """Keeps compiled programs on disk, in the user's cache folder unless JAX was given another."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        # XLA divides a CPU program among the cores that it may use, but JAX's cache does not tell their numbers apart.
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("xla") / f"{cores()}-cores"))
    if jax.config.values["jax_persistent_cache_min_compile_time_secs"] == 1:  # JAX's default.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def compiler_options(is_mixed: bool = False) -> dict[str, Any]:
    # XLA's newer CPU library wins at reductions and bfloat16 products, but its convolutions are slower than Eigen's.
    for_convolutions = "xla_cpu_experimental_ynn_fusion_type", "LIBRARY_FUSION_TYPE_REDUCE"
    option = ("xla_cpu_prefer_vector_width", 512) if is_mixed else for_convolutions
    return dict([option]) if jax.default_backend() == "cpu" and _is_known(*option) else {}


@functools.cache
def _is_known(name: str, value: Any) -> bool:
    """An experimental option may be gone from a later XLA."""
    try:
        with jax.disable_jit(False):
            jax.jit(lambda x: x, compiler_options={name: value}).lower(np.float32(0)).compile()
    except (jax.errors.JaxRuntimeError, ValueError):
        return False
    return True
