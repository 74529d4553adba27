"""iCaRL: distil the past model's sigmoids, and predict by the means of kept images (Rebuffi et al., CVPR 2017)."""

from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jcil.data.examples import concatenate
from jcil.engine.phase import Batch, LossOutput, State, Task
from jcil.engine.teacher import Teacher
from jcil.errors import UserError
from jcil.heads import ClassMeans, Features, Head
from jcil.heads.similarity import unit_rows
from jcil.memory import Herding
from jcil.methods.base import Method
from jcil.methods.finetune import Finetune
from jcil.options import Count, later

_TEACHER = Teacher()


@dataclass(frozen=True)
class Icarl(Finetune):
    """The classifier that trains does not predict: the exemplars' means do.

    Attributes:
        buffer_size: the exemplars of all classes together, chosen by herding.
    """

    buffer_size: Count = later(200)

    def default_head(self) -> Head:
        return ClassMeans()

    def check(self, task: Task) -> None:
        if task.num_classes > self.buffer_size:
            raise UserError(f"iCaRL needs an image of each class. Raise method.buffer_size to {task.num_classes}.")

    def begin_task(self, state: State, task: Task) -> State:
        state = _TEACHER.keep(super().begin_task(state, task), task).without("head")
        return state.updated(extras={"seen": np.array(task.num_classes, np.int32)})

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        images = self.augment(key, batch)
        logits, state = self.logits(state, images, batch.mask)
        targets = jax.nn.one_hot(batch.labels, logits.shape[1])
        if teacher := _TEACHER.model(state):
            remembered = jax.nn.sigmoid(super().scores(teacher, self.infer(teacher, images)))
            targets = jnp.where(_TEACHER.knows(state, logits), remembered, targets)
        counted = batch.mask[:, None] & (jnp.arange(logits.shape[1]) < state.extras["seen"])
        return optax.sigmoid_binary_cross_entropy(logits, targets).mean(where=counted), state, {}

    def end_task(self, state: State, task: Task) -> State:
        """The means are taken afresh, from the exemplars and their mirrors."""
        state = Herding(self.buffer_size).update(self, _TEACHER.drop(state).without("seen"), task)
        assert state.memory
        mirrored = replace(state.memory, images=state.memory.images[:, :, ::-1]) if self.setup.augment.flip else None
        examples = concatenate([state.memory, mirrored])
        batches = map(unit_rows, self.embed(state, examples))
        features = Features(batches, examples.labels, 0, task.num_classes, partial(self.rng, task))
        return state.updated(extras={"head": self.default_head().update(None, features)})

    def scores(self, state: State, features: jax.Array) -> jax.Array:
        return Method.scores(self, state, features)
