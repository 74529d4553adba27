"""The nearest class mean, by cosine."""

from dataclasses import dataclass
from typing import TypedDict

import jax
import numpy as np

from jcil.heads.base import Features, Head
from jcil.heads.similarity import borrowed, cosine, unit_rows
from jcil.ops.rows import running_means, zero_row
from jcil.options import NonNegative, Positive, later


class Means(TypedDict, total=False):
    """A row for each class. `prototypes` are the means after borrowing, and the first `base` are of task 0."""

    means: np.ndarray
    counts: np.ndarray
    prototypes: np.ndarray
    base: np.ndarray


@dataclass(frozen=True)
class ClassMeans(Head[Means]):
    """The cosine to each class's mean.

    Attributes:
        scale: the factor that multiplies the cosines.
        borrowing: how far a new class's mean moves towards similar base classes. For TEEN's weight ρ, set it to ρ / (1
            − ρ).
    """

    scale: Positive = later(16.0)
    borrowing: NonNegative = later(0.0)

    def update(self, state: Means | None, task: Features) -> Means:
        state = state or Means(base=np.array(task.num_classes, np.int32))
        means, counts = running_means(
            state.get("means"), state.get("counts"), task.batches, task.labels, task.num_classes
        )
        base, new = np.split(unit_rows(means), [state["base"]])
        prototypes = np.vstack([base, borrowed(new, base, self.borrowing, sharpness=16)])
        return Means(means=means, counts=counts, prototypes=prototypes, base=state["base"])

    def forget(self, state: Means, label: int) -> Means:
        return jax.tree.map(lambda array: zero_row(array, label) if array.ndim else array, state)

    def scores(self, state: Means, features: jax.Array) -> jax.Array:
        return self.scale * cosine(features, state["prototypes"])
