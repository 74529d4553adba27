"""Ridge regression onto the labels, from the features or a random expansion of them (McDonnell et al., 2023)."""

from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from jcil.backbones.backbone import Backbone
from jcil.heads.base import Features, Head
from jcil.heads.similarity import dot, unit
from jcil.ops.rows import pad_rows, slices, zero_row
from jcil.options import Natural, Positive, later

_PENALTIES = 10.0 ** np.arange(-8, 9)
# Choosing the penalty takes the cube of the images or of the features, whichever are fewer.
_MOST_JUDGED = 5000


class RidgeState(TypedDict):
    """`gram` is the upper triangle of HᵀH for the expanded features H so far. `sums` has each class's sum of them."""

    gram: np.ndarray
    sums: np.ndarray
    weights: np.ndarray
    projection: NotRequired[np.ndarray]


@dataclass(frozen=True)
class Ridge(Head[RidgeState]):
    """Its sums do not depend on how the classes are cut into tasks, so it forgets nothing.

    Attributes:
        random_features: how many random ReLU units expand the features. With 0, the features are used as they are.
        pooled_stages: how many of the network's last stages are read. With 0, only its output is.
        penalty: by default, the power of ten that does best on a fifth of the latest task's images.
        scale: the factor that turns the regression's outputs into logits.
    """

    random_features: Natural = later(0, stored=True)
    pooled_stages: Natural = later(0, stored=True)
    penalty: Positive | None = later(None)
    scale: Positive = later(16.0)

    def features(self, backbone: Backbone, params: Any, stats: Any, images: jax.Array) -> jax.Array:
        if not self.pooled_stages:
            return backbone.infer(params, stats, images)
        return jnp.hstack([*map(unit, backbone.taps(params, stats, images, "outputs", self.pooled_stages))])

    def update(self, state: RidgeState | None, task: Features) -> RidgeState:
        features = np.vstack([*task.batches], dtype=np.float32)
        state = (state or self._empty(features.shape[1], task.rng("projection"))).copy()
        gram, sums = np.array(state["gram"], order="F"), pad_rows(state["sums"], task.num_classes)

        def expanded(rows: Any) -> tuple[np.ndarray, np.ndarray]:
            hidden = np.maximum(features[rows] @ state["projection"], 0) if self.random_features else features[rows]
            return hidden, (task.labels[rows, None] == np.arange(task.num_classes)).astype(np.float32)

        for hidden, targets in map(expanded, slices(len(features))):
            gram = scipy.linalg.blas.ssyrk(1, hidden.T, 1, gram, overwrite_c=True)
            sums += targets.T @ hidden
        judged = task.rng("penalty").permutation(len(features))[: _MOST_JUDGED if len(gram) > _MOST_JUDGED else None]
        weights = _solved(gram, sums, self.penalty or _best_penalty(*expanded(judged)))
        return state | {"gram": np.ascontiguousarray(gram), "sums": sums, "weights": weights}

    def forget(self, state: RidgeState, label: int) -> RidgeState:
        return state | {"sums": zero_row(state["sums"], label), "weights": zero_row(state["weights"], label)}

    def scores(self, state: RidgeState, features: jax.Array) -> jax.Array:
        if self.random_features:
            features = jax.nn.relu(jnp.matmul(features, state["projection"], precision="highest"))
        return self.scale * dot(features, jnp.asarray(state["weights"]))

    def _empty(self, inputs: int, rng: np.random.Generator) -> RidgeState:
        width = self.random_features or inputs
        rows = np.zeros((0, width), np.float32)
        state = RidgeState(gram=np.zeros((width, width), np.float32), sums=rows, weights=rows)
        if self.random_features:
            state["projection"] = rng.standard_normal((inputs, width), np.float32)
        return state


def _solved(gram: np.ndarray, sums: np.ndarray, penalty: float) -> np.ndarray:
    # A penalty below the rounding of the float32 sums would let that rounding decide the weights.
    least = 1e-6 * np.trace(gram) / len(gram) ** 0.5 + 1e-30
    matrix = gram.astype(float)
    matrix[np.diag_indices_from(matrix)] += max(penalty, least)
    factor = scipy.linalg.cho_factor(matrix, overwrite_a=True, check_finite=False)
    return np.ascontiguousarray(scipy.linalg.cho_solve(factor, sums.T, check_finite=False).T, np.float32)


def _best_penalty(hidden: np.ndarray, targets: np.ndarray) -> float:
    """Fitted to four fifths of the rows, and judged on the rest. One eigendecomposition serves all penalties."""
    if not (count := int(0.8 * len(hidden))):
        return 1.0
    (fit, held), (known, wanted) = (np.split(each.astype(float), [count]) for each in (hidden, targets))
    is_wide = fit.shape[1] > count
    values, vectors = np.linalg.eigh(fit @ fit.T if is_wide else fit.T @ fit)
    left, right = (held @ fit.T, known) if is_wide else (held, fit.T @ known)
    left, right = left @ vectors, vectors.T @ right
    errors = [np.square(left / (values.clip(0) + penalty) @ right - wanted).mean() for penalty in _PENALTIES]
    return _PENALTIES[np.argmin(errors)]
