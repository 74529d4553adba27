"""Turning numbers uniform in [0, 1) into the random values that the stages need."""

import jax
import jax.numpy as jnp


def between(draw: jax.Array, low: float, high: float) -> jax.Array:
    """A number uniform in [low, high)."""
    return low + draw * (high - low)


def below(draw: jax.Array, count: int | jax.Array) -> jax.Array:
    """An integer uniform in 0..count - 1."""
    return jnp.minimum((draw * count).astype(jnp.int32), count - 1)
