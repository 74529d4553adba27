"""The nearest class mean, under a correlation matrix for each class (FeCAM: Goswami et al., NeurIPS 2023)."""

from dataclasses import dataclass
from typing import TypedDict

import jax
import jax.numpy as jnp
import numpy as np

from jcil.heads.base import Features, Head
from jcil.heads.similarity import unit
from jcil.ops.rows import pad_rows, rows_by_class, running_means, zero_row
from jcil.options import Positive, later


class MahalanobisState(TypedDict):
    """A row for each class. A class's [D, D] root times its transpose is the inverse of its correlations."""

    means: np.ndarray
    counts: np.ndarray
    roots: np.ndarray


@dataclass(frozen=True)
class Mahalanobis(Head[MahalanobisState]):
    """Later images of a class move its mean, but not its correlations.

    Attributes:
        shrinkage: the amount that is added to each variance.
        scale: the factor that turns halved squared distances into logits.
    """

    shrinkage: Positive = later(100.0)
    scale: Positive = later(16.0)

    def update(self, state: MahalanobisState | None, task: Features) -> MahalanobisState:
        features = np.vstack([*task.batches])
        means, counts = (state["means"], state["counts"]) if state else (None, None)
        means, counts = running_means(means, counts, [features], task.labels, task.num_classes)
        roots = pad_rows(state["roots"] if state else np.zeros((0, *features.shape[1:] * 2), np.float32), len(means))
        for label, rows in rows_by_class(task.labels).items():
            if not roots[label].any():
                roots[label] = self._root(features[rows].astype(float))
        return MahalanobisState(means=means, counts=counts, roots=roots)

    def forget(self, state: MahalanobisState, label: int) -> MahalanobisState:
        return jax.tree.map(lambda array: zero_row(array, label), state)

    def scores(self, state: MahalanobisState, features: jax.Array) -> jax.Array:
        offsets = unit(features)[:, None] - unit(jnp.asarray(state["means"]))
        whitened = jnp.einsum("bcd,cde->bce", offsets, state["roots"], precision="highest")
        return -self.scale * jnp.square(whitened).sum(axis=2) / 2

    def _root(self, features: np.ndarray) -> np.ndarray:
        covariance = np.cov(features.T, ddof=min(len(features) - 1, 1)) + self.shrinkage * np.eye(features.shape[1])
        # The reference code correlates the covariance's rows. That leaves a direction out, as its pseudo-inverse does.
        values, vectors = np.linalg.eigh(np.corrcoef(covariance))
        is_kept = values > len(values) * np.finfo(np.float32).eps * values.max()
        return vectors * is_kept / np.sqrt(np.where(is_kept, values, 1))
