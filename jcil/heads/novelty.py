"""How strange an image looks, measured against learned images that were each left out in turn.

A low cosine to its likeliest class finds new classes of the same kind. A long distance from all finds other kinds.
"""

from typing import Any, TypedDict

import jax
import jax.numpy as jnp
import numpy as np

from jcil.heads.discriminant import Likeness

# In standard deviations: the distance counts less than the cosine, and much more once it is far out.
_DISTANCE, _FAR, _FAR_DISTANCE = 0.4, 1.75, 2.0
# What a few images' means and deviations lean to, and how many images that counts as.
_USUAL_DEVIATIONS, _PRIOR_IMAGES = np.array([0.08, 0.2]), 5
_SHARES = np.linspace(0, 1, 201)
# Scores keep their size up to this novelty, and fade from there over about so much strangeness.
_TRUSTED, _FADE = 0.95, 1.0


class Reference(TypedDict):
    """`usual` is [C, 2]: each class's cosine and log distance. `quantiles` are of the learned images' strangeness."""

    usual: np.ndarray
    deviations: np.ndarray
    quantiles: np.ndarray


def reference(left_out: Likeness, labels: np.ndarray) -> Reference:
    """If no class has two images, there is only the distance between classes to go by."""
    at, num_classes = np.arange(len(labels)), left_out.cosines.shape[1]
    has_peers = np.isfinite(left_out.distances[at, labels])
    if has_peers.any():
        left_out, labels = Likeness(*(each[has_peers] for each in left_out)), labels[has_peers]
    classes = labels if has_peers.any() else left_out.cosines.argmax(axis=1)
    at, sums = np.arange(len(labels)), np.zeros((num_classes, 2))
    own = np.column_stack([left_out.cosines[at, classes], np.log(left_out.distances[at, classes].clip(1e-6))])
    np.add.at(sums, classes, own - own.mean(axis=0))
    # A tight class expects more of its images than a loose one, but only half as much more as its own show.
    usual = own.mean(axis=0) + sums / (np.bincount(classes, minlength=num_classes)[:, None] + _PRIOR_IMAGES) / 2
    signs = _signs(usual, *left_out, np)
    variances = (len(at) * signs.var(axis=0) + _PRIOR_IMAGES * _USUAL_DEVIATIONS**2) / (len(at) + _PRIOR_IMAGES)
    usual, deviations = (usual + signs.mean(axis=0)).astype(np.float32), np.sqrt(variances).astype(np.float32)
    known = Reference(usual=usual, deviations=deviations, quantiles=_SHARES)
    quantiles = np.quantile(strangeness(known, *left_out, np), _SHARES, method="weibull")
    return {**known, "quantiles": (quantiles + 1e-3 * _SHARES).astype(np.float32)}  # Strictly ascending.


def strangeness(known: Reference, cosines: Any, distances: Any, xp: Any = jnp) -> Any:
    cosine, distance = (_signs(xp.asarray(known["usual"]), cosines, distances, xp) / known["deviations"]).T
    # With one class there is no direction to measure a cosine from.
    nearby = _DISTANCE * distance - cosine if len(known["usual"]) > 1 else distance
    return nearby + _FAR_DISTANCE * xp.maximum(distance - _FAR, 0)


def novelty(known: Reference, strange: jax.Array) -> jax.Array:
    """The share of known images that look less strange."""
    quantiles = jnp.asarray(known["quantiles"])
    return jnp.clip((strange[:, None] - quantiles[:-1]) / jnp.diff(quantiles).clip(1e-9), 0, 1).mean(axis=1)


def trust(known: Reference, strange: Any, xp: Any = jnp) -> Any:
    """The factor on an image's scores. It never reaches 0, so that the classes keep their order."""
    excess = xp.maximum(strange - known["quantiles"][_SHARES.searchsorted(_TRUSTED)], 0)
    return xp.maximum(xp.exp(-xp.square(excess / _FADE)), 0.01)


def _signs(usual: Any, cosines: Any, distances: Any, xp: Any) -> Any:
    signs = xp.stack([cosines.max(axis=1), xp.log(xp.maximum(distances.min(axis=1), 1e-6))], axis=1)
    return signs - usual[cosines.argmax(axis=1)]
