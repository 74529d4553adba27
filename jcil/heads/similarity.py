"""Cosines and unit vectors, in true float32 whatever the backbone computes in."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def unit(x: jax.Array, axis: int = -1) -> jax.Array:
    """x / max(‖x‖, 1e-12), with a finite gradient at 0."""
    return x / jnp.sqrt(jnp.maximum(jnp.square(x).sum(axis=axis, keepdims=True), 1e-24))


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """`unit` for NumPy."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)


def only_first(logits: jax.Array, count: jax.Array) -> jax.Array:
    """Leaves the columns from `count` on out of a softmax, without changing the shape."""
    return only_among(logits, jnp.arange(logits.shape[1]) < count)


def only_among(logits: jax.Array, is_counted: jax.Array) -> jax.Array:
    """Leaves all but the marked columns out of a softmax."""
    return jnp.where(is_counted, logits, -1e9)


def dot(rows: jax.Array, other_rows: jax.Array) -> jax.Array:
    return jnp.matmul(rows, other_rows.T, precision="highest")


def cosine(features: jax.Array, weights: Any) -> jax.Array:
    """[B, C] cosines between [B, D] features and [C, D] weights."""
    return dot(unit(features), unit(weights))


def borrowed(prototypes: np.ndarray, base: np.ndarray, share: float, sharpness: float) -> np.ndarray:
    """Unit prototypes moved towards the unit `base` ones that resemble them (TEEN: Wang et al., NeurIPS 2023)."""
    similarity = prototypes @ base.T
    weights = np.exp(sharpness * (similarity - similarity.max(axis=1, keepdims=True)))
    return unit_rows(prototypes + share * unit_rows(weights @ base))
