"""FACT: Forward Compatible Few-Shot Class-Incremental Learning (Zhou et al., CVPR 2022).

Task 0 trains with virtual prototypes that hold space for future classes. A later class is the mean of its features.
"""

from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jcil import losses
from jcil.backbones.layers import repeat_update
from jcil.data.augment.mixup import mixup
from jcil.engine.phase import Batch, LossOutput, Phase, State, Task
from jcil.heads import Head, MultilayerMeans
from jcil.heads.similarity import cosine
from jcil.heads.trained import init_orthogonal
from jcil.heads.virtual import VirtualPrototypes
from jcil.methods.base import Method
from jcil.optim.optimizers import decayed_sgd
from jcil.optim.schedules import by_epoch, step_decay
from jcil.options import Count, Fraction, NonNegative, Positive, changeable, later


@dataclass(frozen=True)
class Fact(Method):
    """The defaults are the paper's for CIFAR-100.

    Attributes:
        capacity: the real and the virtual classes together. By default it is the scenario's total, or else twice task
            0's. More may still be learned.
        learning_rate: SGD's rate, with Nesterov momentum.
        milestones: the shares of the epochs after which the rate falls. With none it follows a cosine.
        milestone_decay: the factor by which it falls.
        weight_decay: this share of each weight is added to the gradient.
        scale: the factor that multiplies the cosines.
        gamma: the weight of the three virtual terms. With 0 they are skipped.
        virtual_weight: a further factor for L2, as an ablation.
        mixed_virtual_weight: the same for L3.
        mixed_known_weight: the same for L4.
        alpha: the share of each image in a mix is drawn from Beta(alpha, alpha).
        virtual_start: the share of the epochs that pass before the virtual terms begin.
        eta: the weight of the virtual prototypes' vote in a prediction. With 0 the nearest class mean decides alone.
        top_k: how many virtual prototypes vote.
        head: "multilayer" puts that method's classifier on FACT's network, which is not in the paper.
    """

    capacity: Count | None = changeable(None)
    learning_rate: Positive = changeable(0.1)
    milestones: tuple[Fraction, ...] = ()
    milestone_decay: Positive = 0.25
    weight_decay: NonNegative = changeable(5e-4)
    scale: Positive = 16.0
    gamma: NonNegative = 0.001
    virtual_weight: NonNegative = 1.0
    mixed_virtual_weight: NonNegative = 1.0
    mixed_known_weight: NonNegative = 1.0
    alpha: Positive = 0.5
    virtual_start: Fraction = 0.0
    eta: Fraction = later(0.1)
    top_k: Count = later(40)
    head: Literal["means", "multilayer"] = "means"

    takes_any_head = True

    def default_head(self) -> Head:
        means = VirtualPrototypes(self.scale, self.eta, self.top_k, self.capacity)
        return MultilayerMeans() if self.head == "multilayer" else means

    def check(self, task: Task) -> None:
        self.backbone.require_stages("FACT, which mixes features within the network,")
        super().check(task)

    def begin_task(self, state: State, task: Task) -> State:
        if task.index:
            return state
        rng, known = self.rng(task, "classifier"), task.num_classes
        total = self.capacity if self.capacity and self.capacity > known else 2 * known
        weights = init_orthogonal(rng, total, self.backbone.width)
        # Three classes own each virtual prototype. Their clean images aim at a copy of it that never trains.
        allowed = (rng.random((known, total)).argsort(axis=0) < 3) & (np.arange(total) >= known)
        extras = {"fixed_virtual": weights[known:], "allowed": allowed}
        return self.with_backbone(state).updated(params={"classifier": weights}, extras=extras)

    def phases(self, state: State, task: Task) -> list[Phase]:
        if task.index:
            return []
        epochs, size, peak = self.epochs(task), self.setup.train.batch_size, self.learning_rate
        start = round(self.virtual_start * epochs) if self.gamma else epochs
        cosine_rate = by_epoch(optax.cosine_decay_schedule(peak, epochs))
        rate = step_decay(peak, epochs, self.milestones, self.milestone_decay) if self.milestones else cosine_rate
        trains = ("backbone", "classifier")
        loss_of = [self.loss if epoch >= start else self.base_loss for epoch in range(epochs)].__getitem__
        return [Phase("train", epochs, size, self.base_sampler(task), loss_of, self.optimizer, rate, trains)]

    def optimizer(self, rate: float) -> optax.GradientTransformation:
        return decayed_sgd(rate, self.weight_decay, nesterov=True)

    def base_loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        return self.loss(state, batch, key, virtual=False)

    def loss(self, state: State, batch: Batch, key: jax.Array, virtual: bool = True) -> LossOutput:
        (augment_key, mix_key), train = jax.random.split(key), self.backbone.train
        lower, upper = self.backbone.split(state.params["backbone"])
        lower_stats, upper_stats = self.backbone.split(state.stats["backbone"])
        weights, allowed = state.params["classifier"], state.extras["allowed"]
        labels, mask, known = batch.labels, batch.mask, len(allowed)

        hidden, lower_once = train(lower, lower_stats, self.augment(augment_key, batch), mask, state.key)
        features, upper_once = train(upper, upper_stats, hidden, mask, state.key)
        # The authors pass the clean batch through the network twice, and through its lower half again to mix it.
        stats = repeat_update(lower_stats, lower_once, 2 + virtual) | repeat_update(upper_stats, upper_once, 2)
        logits = self.scale * cosine(features, jnp.concatenate([weights[:known], state.extras["fixed_virtual"]]))
        terms = {"classification": (loss := losses.cross_entropy_loss(logits[:, :known], labels, mask))}
        if virtual:
            blend, partner = mixup(mix_key, hidden, mask, self.alpha)
            mixed, stats = train(upper, stats, blend, mask, state.key)
            terms["virtual"] = losses.virtual_class_loss(logits, labels, known, allowed, mask)
            terms["mixed_virtual"], terms["mixed_known"] = losses.mixup_virtual_terms(
                self.scale * cosine(mixed, weights), known, mask & (labels != labels[partner])
            )
            extra = self.virtual_weight * terms["virtual"] + self.mixed_virtual_weight * terms["mixed_virtual"]
            loss += self.gamma * (extra + self.mixed_known_weight * terms["mixed_known"])
        return loss, state.updated(stats={"backbone": stats}), terms

    def scores(self, state: State, features: jax.Array) -> jax.Array:
        if not isinstance(head := self.fitted_head, VirtualPrototypes):
            return super().scores(state, features)
        return head.voted_scores(
            state.extras["head"], features, state.params["classifier"], len(state.extras["allowed"])
        )
