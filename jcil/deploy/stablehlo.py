"""Writing a model as StableHLO, and running that in JAX."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
import numpy as np

from jcil.errors import UserError
from jcil.model import Model

# An earlier JAX may not read what this one writes.
FILE, NEEDS = "model.stablehlo", [f"jax>={jax.__version__}", "flatbuffers"]


def serialised(model: Model, images: jax.ShapeDtypeStruct, int8: bool) -> bytes:
    if int8:
        raise UserError("Only ONNX can be written in int8. Give --format onnx too.")
    # A function of its own is traced afresh, and holds only the arrays that it touches.
    with _without_source_paths():
        probabilities = jax.jit(lambda images: model.apply(images))
        return bytes(jax.export.export(probabilities, platforms=["cpu", "cuda", "rocm", "tpu"])(images).serialize())


def run(program: bytes, images: np.ndarray) -> list[np.ndarray]:
    return [np.asarray(jax.export.deserialize(bytearray(program)).call(images))]


@contextmanager
def _without_source_paths() -> Iterator[None]:
    """JAX labels each operation with the files that it was traced in."""
    before = jax.config.values[option := "jax_hlo_source_file_canonicalization_regex"]
    jax.config.update(option, ".*")
    try:
        yield
    finally:
        jax.config.update(option, before)
