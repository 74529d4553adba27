"""Every random choice is a function of the seed and of where in the run it is made."""

import zlib

import numpy as np


def generator(seed: int, *place: int | str) -> np.random.Generator:
    """An independent stream for each place, such as `(task, "contrast", epoch)`."""
    words = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in place]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=words))
