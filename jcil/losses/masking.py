"""What the losses share: keeping padded rows and excluded columns out of values and gradients."""

import chex
import jax
import jax.numpy as jnp

# Finite, because 0 * -inf is NaN.
_EXCLUDED = -1e30


def valid_rows(rows: jax.Array, mask: jax.Array | None) -> tuple[jax.Array, jax.Array]:
    """[B, D] `rows` in float32 with the padding zeroed, and the [B] mask."""
    chex.assert_rank(rows, 2)
    mask = jnp.ones(len(rows), bool) if mask is None else jnp.asarray(mask, bool)
    chex.assert_shape(mask, rows.shape[:1])
    # Masking first keeps NaN padding out of the gradient too.
    return jnp.where(mask[:, None], rows, 0).astype(jnp.float32), mask


def masked_mean(values: jax.Array, mask: jax.Array) -> jax.Array:
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)


def masked_log_softmax(logits: jax.Array, included: jax.Array) -> jax.Array:
    """Log-softmax over the included entries of each row; the others get probability 0."""
    return jax.nn.log_softmax(jnp.where(included, logits, _EXCLUDED))


def is_column(columns: jax.Array, like: jax.Array) -> jax.Array:
    """Bool, shaped `like`: True in row i at column `columns[i]`."""
    chex.assert_shape(columns, like.shape[:1])
    return columns[:, None] == jnp.arange(like.shape[1])


def pick(rows: jax.Array, columns: jax.Array) -> jax.Array:
    """`rows[i, columns[i]]`; 0 where a padded row's column does not exist."""
    return jnp.where(is_column(columns, rows), rows, 0).sum(axis=1)
