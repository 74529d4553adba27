"""The lower bound: cross-entropy on each task in turn, with nothing done about forgetting."""

from dataclasses import dataclass

import jax
import numpy as np
import optax

from jcil.data.sampling import shuffled
from jcil.engine.phase import Batch, LossOutput, Phase, State
from jcil.losses import cross_entropy_loss
from jcil.methods.base import Method, Task
from jcil.methods.schedules import cosine_decay
from jcil.models.heads import init_linear, linear
from jcil.options import NonNegative, Positive


@dataclass(frozen=True)
class Finetune(Method):
    learning_rate: Positive = 0.01
    weight_decay: NonNegative = 5e-4

    def begin_task(self, state: State, task: Task) -> State:
        head = init_linear(self.rng(task, "head"), self.backbone.width, task.num_classes)
        if task.index == 0:
            return self.initial_backbone().updated(params={"head": head})
        grown = jax.tree.map(
            lambda old, fresh: np.concatenate([old, fresh[..., task.num_old :]], axis=-1), state.params["head"], head
        )
        return state.updated(params={"head": grown})

    def phases(self, state: State, task: Task) -> list[Phase]:
        phase = Phase(
            "train",
            self.epochs(task),
            self.setup.train.batch_size,
            shuffled(len(task.examples)),
            loss=lambda epoch: self.loss,
            optimizer=self.optimizer,
            learning_rate=lambda epoch: self.learning_rate * cosine_decay(epoch / self.epochs(task)),
            trains=("backbone", "head"),
        )
        return [phase]

    def optimizer(self, rate: float) -> optax.GradientTransformation:
        return optax.chain(optax.add_decayed_weights(self.weight_decay), optax.sgd(rate, 0.9))

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        images = self.augment(key, batch)
        features, stats = self.backbone.train(state.params["backbone"], state.stats["backbone"], images, batch.mask)
        loss = cross_entropy_loss(self.scores(state, features), batch.labels, batch.mask)
        return loss, state.updated(stats={"backbone": stats}), {}

    def scores(self, state: State, features: jax.Array) -> jax.Array:
        return linear(state.params["head"], features)
