"""Which lower precisions this processor is faster at."""

import functools
from contextlib import suppress
from pathlib import Path

import jax


@functools.cache
def has_fast_bfloat16() -> bool:
    return jax.default_backend() != "cpu" or _has_any("avx512_bf16", "amx_bf16")


@functools.cache
def has_fast_int8() -> bool:
    return jax.default_backend() == "cpu" and _has_any("avx512_vnni", "amx_int8")


def _has_any(*flags: str) -> bool:
    with suppress(OSError):
        return not set(flags).isdisjoint(Path("/proc/cpuinfo").read_text().split())
    return False
