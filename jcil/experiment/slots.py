"""Where runs can go side by side. JAX is not asked, since it takes the memory of the devices that it finds."""

import importlib.util
import logging
import os
import subprocess
from dataclasses import dataclass, field
from importlib import metadata

import numpy as np

from jcil.errors import UserError

# JAX takes three quarters of a GPU's memory. In a container, memory is the only sign of other users.
_BUSY_MEMORY_SHARE = 0.2


@dataclass(frozen=True)
class Slot:
    """Room for one run: what to add to its environment, and the cores to keep it on."""

    name: str
    environment: dict[str, str] = field(default_factory=dict)
    cores: tuple[int, ...] = ()


def free_slots(jobs: int | None = None) -> list[Slot]:
    """One for each free GPU, up to `jobs`; on a CPU, `jobs` of them; on any other accelerator, one."""
    if jobs is not None and jobs < 1:
        raise UserError(f"--jobs is {jobs}. Give 1 or more.")
    platform = _platform()
    if platform == "cuda" and (gpus := _gpu_slots()):
        return gpus[:jobs]
    return _cpu_slots(jobs or 1) if platform in ("cpu", "cuda") else [Slot(platform)]


def _platform() -> str:
    """The one that JAX would try first."""
    if chosen := os.environ.get("JAX_PLATFORMS"):
        return chosen.split(",")[0].replace("gpu", "cuda")
    if importlib.util.find_spec("libtpu"):
        return "tpu"
    plugins = sorted(metadata.entry_points(group="jax_plugins").names)
    return "cuda" if any("cuda" in name for name in plugins) else next(iter(plugins), "cpu")


def _cpu_slots(jobs: int) -> list[Slot]:
    if jobs == 1 or not hasattr(os, "sched_getaffinity"):
        return [Slot("the host")] * jobs
    cores = sorted(os.sched_getaffinity(0))
    if jobs > len(cores):
        raise UserError(f"--jobs is {jobs}, but there are only {len(cores)} cores. Lower it.")
    shares = [tuple(share.tolist()) for share in np.array_split(cores, jobs)]
    return [Slot(f"cores {share[0]}-{share[-1]}", cores=share) for share in shares]


def _gpu_slots() -> list[Slot]:
    rows = _ask_driver("--query-gpu=index,uuid,memory.used,memory.total")
    busy = {uuid for uuid, *_ in _ask_driver("--query-compute-apps=gpu_uuid")}
    for _, uuid, used, total in rows:
        if used.isdecimal() and total.isdecimal() and int(used) > _BUSY_MEMORY_SHARE * int(total):
            busy.add(uuid)
    gpus = _visible({index: uuid for index, uuid, *_ in rows})
    if len(gpus) == 1 and "CUDA_VISIBLE_DEVICES" in os.environ:
        busy.clear()
    if taken := [name for name, uuid in gpus.items() if uuid in busy]:
        if len(taken) == len(gpus):
            raise UserError("Every GPU is in use. Wait, or share one by naming it alone in CUDA_VISIBLE_DEVICES.")
        logging.getLogger(__name__).warning("In use, and left out: GPU %s.", ", ".join(taken))
    # Naming the platform makes a broken GPU an error, rather than a slow run on the CPU.
    return [
        Slot(f"GPU {name}", {"CUDA_VISIBLE_DEVICES": uuid, "JAX_PLATFORMS": "cuda,cpu"})
        for name, uuid in gpus.items()
        if uuid not in busy
    ]


def _visible(uuids: dict[str, str]) -> dict[str, str]:
    """Those that CUDA_VISIBLE_DEVICES allows. Runs are given UUIDs, since CUDA may number GPUs in its own way."""
    visible = {}
    for entry in map(str.strip, os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(uuids)).split(",")):
        if entry in uuids:
            visible[entry] = uuids[entry]
        elif entry.startswith(("GPU-", "MIG-")) or (entry.isdecimal() and not uuids):
            visible[entry] = next((uuid for uuid in uuids.values() if uuid.startswith(entry)), entry)
        else:
            break  # CUDA too ignores all that follows an invalid entry.
    return visible


def _ask_driver(query: str) -> list[list[str]]:
    """The rows that nvidia-smi answers with; none if it is missing or fails."""
    command = ["nvidia-smi", query, "--format=csv,noheader,nounits"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    rows = [[cell.strip() for cell in line.split(",")] for line in answer.splitlines()]
    return [row for row in rows if len(row) == query.count(",") + 1]
