"""The losses of UCIR (Hou et al., CVPR 2019) and PODNet (Douillard et al., ECCV 2020)."""

from collections.abc import Sequence

import chex
import jax
import jax.numpy as jnp

from jcil.losses.masking import is_column, masked_mean, pick, valid_rows


def cosine_distance_loss(features: jax.Array, targets: jax.Array, mask: jax.Array | None = None) -> jax.Array:
    """The mean of 1 − cos between the rows of [B, D] arrays. The targets receive no gradient."""
    directions, wanted, mask = _directions(features, targets, mask)
    return masked_mean(1 - (directions * wanted).sum(axis=1), mask)


def pooled_maps_loss(
    maps: Sequence[jax.Array], teacher_maps: Sequence[jax.Array], mask: jax.Array | None = None
) -> jax.Array:
    """POD-spatial: the mean distance between the energies of [B, H, W, C] maps, summed along rows and along columns."""

    def energies(x: jax.Array) -> jax.Array:
        chex.assert_rank(x, 4)
        squares = jnp.square(x.astype(jnp.float32))
        return jnp.hstack([squares.sum(axis=axis).reshape(len(x), -1) for axis in (1, 2)])

    def distance(x: jax.Array, target: jax.Array) -> jax.Array:
        directions, wanted, valid = _directions(energies(x), energies(target), mask)
        return masked_mean(_lengths(directions - wanted)[:, 0], valid)

    return jnp.stack([distance(*pair) for pair in zip(maps, teacher_maps, strict=True)]).mean()


def nca_loss(similarities: jax.Array, labels: jax.Array, mask: jax.Array | None = None) -> jax.Array:
    """Cross-entropy of [B, C] similarities. In the sum the best stands for the true one, as in the authors' code."""
    similarities, mask = valid_rows(similarities, mask)
    rivals = jnp.where(is_column(labels, similarities), similarities.max(axis=1, keepdims=True), similarities)
    return masked_mean(jax.nn.logsumexp(rivals, axis=1) - pick(similarities, labels), mask)


def _directions(x: jax.Array, targets: jax.Array, mask: jax.Array | None) -> tuple[jax.Array, jax.Array, jax.Array]:
    chex.assert_equal_shape([x, targets])
    x, mask = valid_rows(x, mask)
    targets, _ = valid_rows(jax.lax.stop_gradient(targets), mask)
    return x / _lengths(x), targets / _lengths(targets), mask


def _lengths(rows: jax.Array) -> jax.Array:
    return jnp.sqrt(jnp.maximum(jnp.square(rows).sum(axis=1, keepdims=True), 1e-24))
