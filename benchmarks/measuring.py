"""Clocks, and the rows of the table."""

import functools
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

JCIL = ("-c", "import sys, jcil.cli; sys.exit(jcil.cli.main())")


class Row(NamedTuple):
    """`ratio` is the measured figure over the reference's."""

    what: str
    measured: str
    reference: str
    ratio: float


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def best_seconds(function, *arguments, rounds=3):
    return min(seconds(function, *arguments) for _ in range(rounds))


def process(*arguments, **environment):
    """The wall time and peak megabytes of a Python process."""
    start = time.perf_counter()
    # Started by a small process, since a child's peak begins at its parent's.
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-S", "-c", launcher, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - start, int(done.stdout) / 1024


def command(*arguments):
    return process(*JCIL, *arguments)


def write_photos(folder: Path, classes, count, size=(320, 240), seed=0):
    """`count` different JPEG files in a folder for each class number."""
    for label in classes:
        rng = np.random.default_rng([seed, label])
        look = np.random.default_rng(label).uniform(0, 155, (8, 8, 3))
        (images := folder / f"class{label}").mkdir(parents=True, exist_ok=True)
        for index in range(count):
            coarse = Image.fromarray((look + rng.uniform(0, 100, look.shape)).astype(np.uint8))
            coarse.resize(size).save(images / f"{index}.jpg")
    return folder


@functools.cache
def matrix_rate():
    """Operations a second in a large matrix product, in the precision that training uses here."""
    import jax
    import jax.numpy as jnp

    side, dtype = (2048, jnp.float32) if jax.default_backend() == "cpu" else (8192, jnp.bfloat16)
    matrix, multiply = jax.random.normal(jax.random.key(0), (side, side), dtype), jax.jit(jnp.matmul)
    return 2 * side**3 / best_seconds(lambda: multiply(matrix, matrix).block_until_ready(), rounds=12)
