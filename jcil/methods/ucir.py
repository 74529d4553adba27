"""UCIR: a cosine classifier, features that keep their direction, and a margin (Hou et al., CVPR 2019)."""

from dataclasses import dataclass, replace
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from jcil import losses
from jcil.backbones.backbone import Backbone
from jcil.engine.phase import Batch, LossOutput, State, Task
from jcil.engine.teacher import Teacher
from jcil.heads.similarity import cosine, unit_rows
from jcil.heads.trained import grown_proxies
from jcil.methods.whole_network import Rehearsal
from jcil.ops.rows import running_means
from jcil.options import Count, Fraction, NonNegative, later

_TEACHER = Teacher(copies=("backbone",))


@dataclass(frozen=True)
class Ucir(Rehearsal):
    """The classifier's rows for old classes rest.

    Attributes:
        distillation_weight: the weight of the features' cosine distance from the past model's. It grows with the old
            classes.
        margin_weight: the weight of the ranking loss.
        margin: the lead that an old image's class should have over the nearest new ones.
        top_k: how many of those count.
    """

    base_milestones: tuple[Fraction, ...] | None = (0.5, 0.75)
    milestones: tuple[Fraction, ...] | None = (0.5, 0.75)
    weight_decay: NonNegative = 5e-4
    distillation_weight: NonNegative = later(5.0)
    margin_weight: NonNegative = later(1.0)
    margin: NonNegative = later(0.5)
    top_k: Count = later(2)

    trains, gradient_bound, milestone_delay = ("backbone", "new", "scale"), 5.0, 1  # As in LO2LN's code.

    @cached_property
    def backbone(self) -> Backbone:
        return replace(super().backbone, signed=True)

    def begin_task(self, state: State, task: Task) -> State:
        state = _TEACHER.keep(state, task) if task.index else self.with_backbone(state)
        shape = (task.num_classes - task.num_old, self.backbone.width)
        proxies = grown_proxies(state.params, self.rng(task, "classifier"), shape)
        if task.index:  # A new class starts in its images' mean direction, at the old classes' length.
            features = map(unit_rows, self.embed(state, task.examples))
            means, _ = running_means(None, None, features, task.examples.labels, task.num_classes)
            proxies["new"] = np.linalg.norm(proxies["old"], axis=1).mean() * unit_rows(means[task.num_old :])
        return state.updated(params=proxies)

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        features, state = self.forward(state, images := self.augment(key, batch), batch.mask)
        cosines, labels, mask = self._cosines(state, features), batch.labels, batch.mask
        terms = {"classification": (loss := losses.cross_entropy_loss(state.params["scale"] * cosines, labels, mask))}
        if teacher := _TEACHER.model(state):
            num_old, growth = len(state.params["old"]), cosines.shape[1] / max(len(state.params["new"]), 1)
            terms["distillation"] = losses.cosine_distance_loss(features, self.infer(teacher, images), mask)
            terms["margin"] = losses.margin_ranking_loss(cosines, labels, num_old, self.margin, self.top_k, mask)
            loss += (
                self.distillation_weight * growth**0.5 * terms["distillation"] + self.margin_weight * terms["margin"]
            )
        return loss, state, terms

    def scores(self, state: State, features: jax.Array) -> jax.Array:
        return state.params["scale"] * self._cosines(state, features)

    def end_task(self, state: State, task: Task) -> State:
        return super().end_task(_TEACHER.drop(state), task)

    def _cosines(self, state: State, features: jax.Array) -> jax.Array:
        return cosine(features, jnp.vstack([state.params["old"], state.params["new"]]))
