"""PODNet: distil pooled feature maps, and give each class several proxies (Douillard et al., ECCV 2020)."""

from dataclasses import dataclass, replace
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jcil import losses
from jcil.backbones.backbone import Backbone
from jcil.data.sampling import shuffled
from jcil.engine.phase import Batch, LossOutput, Phase, State, Task
from jcil.engine.teacher import Teacher
from jcil.errors import UserError
from jcil.heads.similarity import cosine
from jcil.heads.trained import grown_proxies
from jcil.memory import Herding
from jcil.methods.whole_network import Rehearsal
from jcil.optim.schedules import by_epoch
from jcil.options import Count, Fraction, Natural, NonNegative, Positive, later

_TEACHER = Teacher(copies=("backbone",))


@dataclass(frozen=True)
class Podnet(Rehearsal):
    """The classifier's rows for old classes rest.

    Attributes:
        proxies: the classifier's rows for each class.
        spatial_weight: the weight of the distance between pooled feature maps. Like the next, it grows with the old
            classes.
        flat_weight: the weight of the cosine distance between features.
        balancing_epochs: on equally many exemplars of each class, at the end of each later task.
        balancing_rate: the learning rate of those epochs.
    """

    base_milestones: tuple[Fraction, ...] | None = None
    weight_decay: NonNegative = 5e-4
    proxies: Count = 10
    spatial_weight: NonNegative = later(5.0)
    flat_weight: NonNegative = later(1.0)
    balancing_epochs: Natural = later(20)
    balancing_rate: Positive = later(0.005)

    trains = ("backbone", "new", "scale")

    @cached_property
    def backbone(self) -> Backbone:
        return replace(super().backbone, signed=True)

    def check(self, task: Task) -> None:
        self.backbone.require_stages("PODNet, which distils feature maps,")
        if len(self.backbone.shapes[0].shape) != 4:
            raise UserError("PODNet distils feature maps, so it needs a convolutional backbone. Try ucir.")

    def begin_task(self, state: State, task: Task) -> State:
        state = _TEACHER.keep(state, task) if task.index else self.with_backbone(state)
        shape = (task.num_classes - task.num_old, self.proxies, self.backbone.width)
        return state.updated(params=grown_proxies(state.params, self.rng(task, "classifier"), shape))

    def phases(self, state: State, task: Task) -> list[Phase]:
        (train,) = super().phases(state, task)
        if not task.index or not self.balancing_epochs:
            return [train]
        herding = Herding(task.num_classes * (self.memory_per_class or max(self.buffer_size // task.num_old, 1)))
        balance = replace(
            train,
            name="balance",
            epochs=self.balancing_epochs,
            learning_rate=by_epoch(optax.cosine_decay_schedule(self.balancing_rate, self.balancing_epochs)),
            sampler=shuffled(herding.count(state, task)),
            prepare=lambda state: state.updated(extras={"balanced": np.int32(herding.rows(self, state, task))}),
            among="balanced",
        )
        return [train, balance]

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        images, mask, maps_of = self.augment(key, batch), batch.mask, self.backbone.feature_maps
        features, maps, stats = maps_of(state.params["backbone"], state.stats["backbone"], images, mask, state.key)
        logits = self.scores(state, features)
        terms = {"classification": (loss := losses.nca_loss(logits, batch.labels, mask))}
        if teacher := _TEACHER.model(state):
            past, past_maps, _ = maps_of(teacher.params["backbone"], teacher.stats["backbone"], images)
            terms["spatial"] = losses.pooled_maps_loss(maps, past_maps, mask)
            terms["flat"] = losses.cosine_distance_loss(features, past, mask)
            growth = logits.shape[1] / max(len(state.params["new"]), 1)
            loss += growth**0.5 * (self.spatial_weight * terms["spatial"] + self.flat_weight * terms["flat"])
        return loss, state.updated(stats={"backbone": stats}), terms

    def scores(self, state: State, features: jax.Array) -> jax.Array:
        proxies = jnp.vstack([state.params["old"], state.params["new"]])
        cosines = cosine(features, proxies.reshape(-1, proxies.shape[2])).reshape(-1, *proxies.shape[:2])
        return state.params["scale"] * (jax.nn.softmax(cosines) * cosines).sum(axis=2)

    def end_task(self, state: State, task: Task) -> State:
        return super().end_task(_TEACHER.drop(state).without("balanced"), task)
