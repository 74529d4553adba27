"""Few-shot learning from the features of many layers: a cosine classifier in task 0, then the multilayer head."""

from dataclasses import dataclass, replace

import jax
import optax

from jcil import losses
from jcil.engine.phase import Batch, LossOutput, Phase, State, Task
from jcil.heads import Head, MultilayerMeans
from jcil.heads.multilayer import Share
from jcil.heads.similarity import cosine
from jcil.methods.prototype import Prototype
from jcil.optim.schedules import by_epoch
from jcil.options import Count, Fraction, NonNegative, Positive, later


@dataclass(frozen=True)
class Multilayer(Prototype):
    """Task 0 trains as in `Prototype`.

    Attributes:
        consistency: above 0, a batch holds two views of each image, and each is distilled from the other at temperature
            4 with this weight.
        polish: this share of the epochs is added, at a tenth of the rate and with only geometric augmentation.
        pooled_stages: how many of the network's last stages give features.
        shrinkage: this many times the mean variance is added to the covariance in every direction.
        borrowing: how far a new class's mean moves towards the base classes that resemble it.
        held_out: the share of each base class, up to 25 images, that is not learned and serves to choose the bias.
        new_bias: a fixed bias for the new classes, in cosines. By default it is chosen after each task.
    """

    scale: Positive = 10.0
    consistency: NonNegative = 0.0
    polish: Fraction = 0.0
    pooled_stages: Count = later(MultilayerMeans.pooled_stages, stored=True)
    shrinkage: Positive = later(MultilayerMeans.shrinkage)
    borrowing: NonNegative = later(MultilayerMeans.borrowing)
    held_out: Share = MultilayerMeans.held_out
    new_bias: float | None = later(None)

    def default_head(self) -> Head:
        return MultilayerMeans(self.pooled_stages, self.shrinkage, self.borrowing, self.held_out, self.new_bias)

    def phases(self, state: State, task: Task) -> list[Phase]:
        phases = super().phases(state, task)
        if not phases or not (epochs := round(self.polish * phases[0].epochs)):
            return phases
        plain = replace(self.setup.augment, auto_augment=None, jitter=0.0, grey=0.0, blur=0.0, cutout=0.0)
        gentle = replace(self, setup=replace(self.setup, augment=plain))
        rate = by_epoch(optax.cosine_decay_schedule(self.learning_rate / 10, epochs))
        return [
            *phases,
            replace(phases[0], name="polish", epochs=epochs, loss=lambda _: gentle.loss, learning_rate=rate),
        ]

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        """With `consistency`, each of an image's two views is also taught the other's answer."""
        if not self.consistency:
            return super().loss(state, batch, key)
        pairs = batch.doubled()
        features, state = self.forward(state, self.augment(key, pairs), pairs.mask)
        logits = self.scale * cosine(features, state.params["classifier"])
        other = logits.reshape(-1, 2, logits.shape[1])[:, ::-1].reshape(logits.shape)
        terms = {
            "classification": losses.cross_entropy_loss(logits, pairs.labels, pairs.mask),
            "consistency": losses.distillation_loss(logits, other, 4.0, pairs.mask),
        }
        return terms["classification"] + self.consistency * terms["consistency"], state, terms
