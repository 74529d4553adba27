"""Reusing a CPU step's working memory.

XLA allocates it afresh for every step, and glibc hands so large a block back to the system each time. Faulting
its pages in again takes a quarter of the step.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import jax

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # From malloc.h.
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
# Where glibc's own, self-adjusting settings end up in a program with large arrays.
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 2**25, _TRIM_THRESHOLD: 2**26}


def run_steps_on_the_calling_thread() -> None:
    """Only the main thread's heap can keep large blocks. This has an effect only before JAX first computes."""
    jax.config.update("jax_cpu_enable_async_dispatch", False)


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    if jax.default_backend() != "cpu" or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting in _KEEPING.items():
        libc.mallopt(*setting)
    try:
        yield
    finally:
        for setting in _USUAL.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)
