"""A padded 3×3 convolution in a quarter of the multiplications: F(4×4, 3×3) of Lavin and Gray (2016).

A tile of the image and the kernel are read as polynomials. Evaluated at six points along each axis, their
product needs no sliding: it is 36 matrix products over the channels.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

TILE = 4
# These round several times less than the usual 0, ±1, ±2.
_POINTS = np.array([0, 0.625, -0.625, 1.5, -1.5])


def _evaluation(terms: int) -> np.ndarray:
    """[6, terms]: a polynomial's values at the points, and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_IMAGE = np.linalg.inv(_evaluation(6)).T.round(12)
_RESULT = _evaluation(TILE)
_KERNEL = np.kron(_evaluation(3), _evaluation(3)).astype(np.float32)


def transformed_kernel(kernel: jax.Array) -> jax.Array:
    """[36, I, O]."""
    return jnp.dot(_KERNEL, kernel.reshape(9, -1)).reshape(36, *kernel.shape[2:])


def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """[B, H, W, I] with a `transformed_kernel`."""
    count, height, width, _ = x.shape
    products = (_tiles(x, _IMAGE, 1) @ kernel).reshape(6, 6, count, -(-height // TILE), -(-width // TILE), -1)
    rows = _combine(_RESULT.T, list(products))
    y = _combine(_RESULT.T, [rows[:, column] for column in range(6)]).transpose(2, 3, 1, 4, 0, 5)
    return y.reshape(count, TILE * y.shape[1], TILE * y.shape[3], -1)[:, :height, :width]


def transformed_kernel_gradient(x: jax.Array, dy: jax.Array) -> jax.Array:
    return _tiles(x, _IMAGE, 1).mT @ _tiles(dy, _RESULT, 0)


def kernel_gradient(transformed: jax.Array) -> jax.Array:
    return jnp.dot(_KERNEL.T, transformed.reshape(36, -1)).reshape(3, 3, *transformed.shape[1:])


def _tiles(x: jax.Array, matrix: np.ndarray, margin: int) -> jax.Array:
    """[36, tiles, C]: each tile with its margin, multiplied by `matrix` along both axes."""
    x = jnp.pad(x, [(0, 0), *((margin, margin + -length % TILE) for length in x.shape[1:3]), (0, 0)])
    size = TILE + 2 * margin
    for _ in range(2):  # The first pass adds an axis in front, which moves the rows to where the columns were.
        x = _combine(matrix, [lax.slice_in_dim(x, i, x.shape[2] - size + i + 1, TILE, axis=2) for i in range(size)])
    return x.reshape(36, -1, x.shape[-1])


def _combine(matrix: np.ndarray, parts: list[jax.Array]) -> jax.Array:
    """`matrix` times the stacked parts. Written out, it is one pass over memory and skips the zeros."""
    return jnp.stack([sum(float(a) * part for a, part in zip(row, parts, strict=True) if a) for row in matrix])
