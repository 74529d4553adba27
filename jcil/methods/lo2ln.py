"""LO2LN: a growing network that learns new classes of medical images (Chee et al., AAAI 2023).

A shared trunk feeds one branch for each task; earlier branches are frozen. Epochs alternate between
learning the new classes and rebalancing against the old.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from msgspec import Meta

from jcil import losses
from jcil.backbones import growth
from jcil.backbones.backbone import Backbone
from jcil.data.sampling import equal_new_classes, shuffled
from jcil.engine.phase import Batch, LossOutput, Phase, State, Task, column_with_memory
from jcil.engine.teacher import Teacher
from jcil.errors import UserError
from jcil.heads.similarity import cosine, unit_rows
from jcil.memory import HerdingPerClass
from jcil.methods.base import Method
from jcil.ops.rows import running_means
from jcil.optim.optimizers import ClippedSgd
from jcil.optim.schedules import step_decay
from jcil.options import Count, Fraction, Natural, NonNegative, Positive, changeable, later

Focal = tuple[Annotated[float, Meta(ge=0, lt=1)], NonNegative]  # β and γ of the class-balanced focal loss.
_TEACHER = Teacher(copies=("scale",))  # All the rest of the past model is still here, frozen.


@dataclass(frozen=True)
class Lo2ln(Method):
    """The defaults are the paper's for HAM10000.

    Attributes:
        memory_per_class: the exemplars kept of each class, chosen by herding.
        learning_rate: the rate of the classifier and its scale. The optimiser is SGD, with gradients clipped at 5.
        base_backbone_rate: the network's rate in task 0.
        branch_rate: the rate of a later task's branch.
        base_milestones: the shares of task 0's epochs, one epoch after which the rates fall tenfold.
        milestones: the same for later tasks.
        weight_decay: this share of each weight is added to the gradient.
        balanced_sampling: whether the new classes are resampled to their mean size.
        new_focal: β and γ of the class-balanced focal loss in L_new.
        old_focal: the same in L_old.
        auxiliary_focal: the same for the classifier on the new branch alone.
        alternate: whether L_new and L_old take turns. If not, every epoch uses L_new.
        auxiliary_weight: the weight of the classifier on the new branch alone. With 0 the term is left out, as an
            ablation.
        distillation_weight: the same for the distillation.
        margin_weight: the same for the ranking loss.
        temperature: the temperature of the distillation.
        margin: the lead that an old image's class should have over the nearest new ones.
        top_k: how many of those count.
    """

    memory_per_class: Natural = later(20)
    learning_rate: Positive = changeable(0.1)
    base_backbone_rate: Positive = 0.001
    branch_rate: Positive = later(0.01)
    base_milestones: tuple[Fraction, ...] = (0.4, 0.8)
    milestones: tuple[Fraction, ...] = later((0.1, 0.4, 0.8))
    weight_decay: NonNegative = changeable(5e-4)
    balanced_sampling: bool = True
    new_focal: Focal = later((0.9, 1.0))
    old_focal: Focal = later((0.999, 0.5))
    auxiliary_focal: Focal = later((0.0, 0.0))
    alternate: bool = later(True)
    auxiliary_weight: NonNegative = later(1.0)
    distillation_weight: NonNegative = later(1.0)
    margin_weight: NonNegative = later(10.0)
    temperature: Positive = later(2.0)
    margin: NonNegative = later(0.4)
    top_k: Count = later(2)

    @cached_property
    def backbone(self) -> Backbone:
        return replace(super().backbone, signed=True)

    def check(self, task: Task) -> None:
        self.backbone.require_stages("LO2LN, which grows a branch within the network,")
        if task.num_classes == task.num_old:
            raise UserError("LO2LN grows a branch for new classes, and this task brings none. Try co2l or fact.")

    def begin_task(self, state: State, task: Task) -> State:
        u = growth.initial_u(self.rng(task, "classifier"), task.num_classes, self.backbone.width, task.index + 1)
        if task.index == 0:
            whole = self.initial_backbone()
            params, stats = (growth.trunk_and_branch(self.backbone, x["backbone"]) for x in (whole.params, whole.stats))
            return state.updated(params={**params, "u": u, "scale": np.ones((), np.float32)}, stats=stats)
        state = state.replace(params=growth.add_branch(state.params), stats=growth.add_branch(state.stats))
        features = map(unit_rows, self.embed(state, task.examples))
        means, _ = running_means(None, None, features, task.examples.labels, task.num_classes)
        blocks = growth.imprinted(state.params, u[: task.num_old], unit_rows(means[task.num_old :]))
        counts = np.bincount(column_with_memory("labels", state, task)).astype(np.int32)
        return _TEACHER.keep(state.updated(params=blocks, extras={"class_counts": counts}), task)

    def phases(self, state: State, task: Task) -> list[Phase]:
        labels, epochs, size = column_with_memory("labels", state, task), self.epochs(task), self.setup.train.batch_size
        sampler = equal_new_classes(labels, task.num_old, size) if self.balanced_sampling else shuffled(len(labels))
        cycle = [self.new_loss, self.old_loss][: 1 + self.alternate] if task.index else [self.base_loss]
        own_rate, milestones = (
            (self.branch_rate, self.milestones) if task.index else (self.base_backbone_rate, self.base_milestones)
        )
        rate = step_decay(self.learning_rate, epochs, milestones, 0.1, delay=1)  # As late as in the authors' code.
        relative = tuple((group, own_rate / self.learning_rate) for group in ("trunk", "branch"))
        optimizer, trains = (
            ClippedSgd(self.weight_decay, relative),
            ("branch", "u", "scale", "v" if task.index else "trunk"),
        )
        phase = Phase("train", epochs, size, sampler, lambda epoch: cycle[epoch % len(cycle)], optimizer, rate, trains)
        return [replace(phase, relative_rates=relative)]

    def base_loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        x, stats = self.augment(key, batch), {}
        for part in ("trunk", "branch"):
            x, stats[part] = self.backbone.train(state.params[part], state.stats[part], x, batch.mask, state.key)
        return (
            losses.cross_entropy_loss(self.scores(state, x), batch.labels, batch.mask),
            state.updated(stats=stats),
            {},
        )

    def new_loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        return self._later_loss(state, batch, key, self.new_focal, self.auxiliary_weight)

    def old_loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        # Their gradient is zero, but momentum and weight decay still move them, as in the authors' code.
        resting = jax.lax.stop_gradient({group: state.params[group] for group in ("branch", "u")})
        return self._later_loss(state.updated(params=resting), batch, key, self.old_focal, 0.0)

    def _later_loss(self, state: State, batch: Batch, key: jax.Array, focal: Focal, auxiliary: float) -> LossOutput:
        params, counts, labels, mask = state.params, state.extras["class_counts"], batch.labels, batch.mask
        hidden, frozen = growth.frozen_features(self.backbone, params, state.stats, self.augment(key, batch))
        current, stats = self.backbone.train(params["branch"], state.stats["branch"], hidden, mask, state.key)
        cosines = cosine(jnp.hstack([*frozen, current]), growth.classifier_matrix(params))
        logits, num_old = params["scale"] * cosines, len(params["old"])
        taught = state.extras["teacher"]["params"]["scale"] * cosine(jnp.hstack(frozen), params["old"])
        terms = {
            "classification": losses.class_balanced_focal_loss(logits, labels, counts, *focal, mask),
            "distillation": losses.distillation_loss(logits[:, :num_old], taught, self.temperature, mask),
            "margin": losses.margin_ranking_loss(cosines, labels, num_old, self.margin, self.top_k, mask),
        }
        loss = terms["classification"] + self.distillation_weight * terms["distillation"]
        loss += self.margin_weight * terms["margin"]
        if auxiliary:
            alone = cosine(current, params["u"])
            terms["auxiliary"] = losses.class_balanced_focal_loss(alone, labels, counts, *self.auxiliary_focal, mask)
            loss += auxiliary * terms["auxiliary"]
        return loss, state.updated(stats={"branch": stats}), terms

    def features(self, state: State, images: jax.Array) -> jax.Array:
        hidden, frozen = growth.frozen_features(self.backbone, state.params, state.stats, self.normalise(images))
        return jnp.hstack([*frozen, self.backbone.infer(state.params["branch"], state.stats["branch"], hidden)])

    def scores(self, state: State, features: jax.Array) -> jax.Array:
        return state.params["scale"] * cosine(features, growth.classifier_matrix(state.params))

    def end_task(self, state: State, task: Task) -> State:
        return HerdingPerClass(self.memory_per_class).update(self, _TEACHER.drop(state), task)
