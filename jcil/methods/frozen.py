"""A frozen, pretrained backbone under a closed-form head. Nothing trains, and no image is kept."""

from dataclasses import dataclass

import numpy as np

from jcil.engine.phase import State, Task
from jcil.errors import UserError
from jcil.heads import Head, WhitenedMeans
from jcil.methods.base import Method, Mistake
from jcil.options import Count, Positive, later


@dataclass(frozen=True)
class Frozen(Method):
    """It keeps only statistics of the features.

    Attributes:
        pooled_stages: how many of the network's last stages give features. The model grows with the square of their
            number.
        shrinkage: this many times the mean variance is added to the covariance in every direction.
        random_weights: whether to allow a network without `model.weights`, as an ablation.
    """

    pooled_stages: Count = later(WhitenedMeans.pooled_stages, stored=True)
    shrinkage: Positive = later(WhitenedMeans.shrinkage)
    random_weights: bool = False

    takes_any_head = True

    def default_head(self) -> Head:
        return WhitenedMeans(self.pooled_stages, self.shrinkage)

    def check(self, task: Task) -> None:
        super().check(task)
        require_weights(self, self.random_weights)

    def begin_task(self, state: State, task: Task) -> State:
        return state if task.index else self.with_backbone(state)

    def take_back(self, state: State, mistake: Mistake) -> State:
        if not (mistake.images and isinstance(head := self.fitted_head, WhitenedMeans)):
            if not np.isin(mistake.labels, mistake.emptied).all():
                raise UserError("This model keeps only sums. Give jcil forget the files, for it to subtract them.")
            return super().take_back(state, mistake)
        rest = head.subtracted(state.extras["head"], self.embed(state, mistake.images), mistake.labels)
        return state.updated(extras={"head": rest})

    def merge(self, state: State, label: int, into: int) -> State:
        if not isinstance(head := self.fitted_head, WhitenedMeans):
            return super().merge(state, label, into)
        return state.updated(extras={"head": head.merged(state.extras["head"], label, into)})

    def remains(self, state: State, mistake: Mistake) -> str:
        if mistake.images and isinstance(self.fitted_head, WhitenedMeans):
            return "Nothing remains in the means or the covariance, but the scale of the confidences may differ."
        return "What the images added to the covariance remains. Only jcil forget with their files subtracts that."


def require_weights(method: Method, may_be_random: bool = False) -> None:
    if method.setup.model.weights is None and not may_be_random:
        raise UserError("A frozen network needs model.weights. Start from the config probe_dinov2 or frozen_dinov2.")
