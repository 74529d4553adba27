"""The few-shot baseline: train a cosine classifier in task 0, then freeze the network and use class means."""

from dataclasses import dataclass

import jax
import optax

from jcil.engine.phase import Batch, LossOutput, Phase, State, Task
from jcil.heads import ClassMeans, Head
from jcil.heads.similarity import cosine
from jcil.heads.trained import init_cosine
from jcil.losses import cross_entropy_loss
from jcil.methods.base import Method
from jcil.optim.optimizers import decayed_sgd
from jcil.optim.schedules import by_epoch
from jcil.options import NonNegative, Positive, changeable, later


@dataclass(frozen=True)
class Prototype(Method):
    """The classifier that trains is dropped after task 0.

    Attributes:
        learning_rate: SGD's rate, with Nesterov momentum, at the start of a cosine.
        weight_decay: this share of each weight is added to the gradient.
        scale: the factor that multiplies the cosines.
        borrowing: how far a new class's mean moves towards similar base classes. For TEEN's weight ρ, set it to ρ / (1
            − ρ).
    """

    learning_rate: Positive = changeable(0.1)
    weight_decay: NonNegative = changeable(5e-4)
    scale: Positive = 16.0
    borrowing: NonNegative = later(0.0)

    takes_any_head = True

    def default_head(self) -> Head:
        return ClassMeans(self.scale, self.borrowing)

    def begin_task(self, state: State, task: Task) -> State:
        if task.index:
            return state
        weights = init_cosine(self.rng(task, "classifier"), task.num_classes, self.backbone.width)
        return self.with_backbone(state).updated(params={"classifier": weights})

    def phases(self, state: State, task: Task) -> list[Phase]:
        if task.index:
            return []
        epochs, size, trains = self.epochs(task), self.setup.train.batch_size, ("backbone", "classifier")
        rate = by_epoch(optax.cosine_decay_schedule(self.learning_rate, epochs))
        return [
            Phase("train", epochs, size, self.base_sampler(task), lambda _: self.loss, self.optimizer, rate, trains)
        ]

    def optimizer(self, rate: float) -> optax.GradientTransformation:
        return decayed_sgd(rate, self.weight_decay, nesterov=True)

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        features, state = self.forward(state, self.augment(key, batch), batch.mask)
        logits = self.scale * cosine(features, state.params["classifier"])
        return cross_entropy_loss(logits, batch.labels, batch.mask), state, {}
