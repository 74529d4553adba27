"""Elastic weight consolidation: hold each weight in place as firmly as it mattered (Kirkpatrick et al., PNAS 2017)."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

from jcil import losses
from jcil.engine.phase import Batch, LossOutput, Phase, State, Task
from jcil.engine.teacher import Teacher
from jcil.heads.similarity import only_among
from jcil.methods.whole_network import WholeNetwork
from jcil.options import Fraction, NonNegative, Positive, later

_TEACHER = Teacher()


@dataclass(frozen=True)
class Ewc(WholeNetwork):
    """`extras["fisher"]` is each weight's importance. A last epoch, which moves no weight, measures it.

    Attributes:
        penalty_weight: the weight of half the squared distance from the past weights, by their importance.
        largest_importance: the most that one task can give a weight.
    """

    milestones: tuple[Fraction, ...] | None = (70 / 180, 120 / 180, 150 / 180)
    penalty_weight: NonNegative = later(1000.0)
    largest_importance: Positive = later(1e-4)

    def begin_task(self, state: State, task: Task) -> State:
        return super().begin_task(_TEACHER.keep(state, task), task).updated(extras={"present": task.present})

    def phases(self, state: State, task: Task) -> list[Phase]:
        def start(state: State) -> State:
            squares = jax.tree.map(np.zeros_like, state.params)
            return state.updated(extras={"squares": squares, "batches": np.zeros((), np.float32)})

        (train,) = super().phases(state, task)
        return [train, replace(train, name="fisher", epochs=1, loss=lambda _: self.measure, trains=(), prepare=start)]

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        features, state = self.forward(state, self.augment(key, batch), batch.mask)
        logits = only_among(self.scores(state, features), state.extras["present"])
        terms = {"classification": (loss := losses.cross_entropy_loss(logits, batch.labels, batch.mask))}
        if teacher := _TEACHER.model(state):
            penalties = jax.tree.map(_penalty, state.params, teacher.params, state.extras["fisher"])
            terms["penalty"] = jax.tree.reduce(jnp.add, penalties)
            loss += self.penalty_weight * terms["penalty"]
        return loss, state, terms

    def measure(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        """As in PyCIL, it squares each batch's gradient, not each image's."""

        def loss(params: dict) -> tuple[jax.Array, State]:
            features, after = self.forward(state.replace(params=params), self.augment(key, batch), batch.mask)
            return losses.cross_entropy_loss(self.scores(after, features), batch.labels, batch.mask), after

        (value, state), gradients = jax.value_and_grad(loss, has_aux=True)(state.params)
        squares = jax.tree.map(lambda total, gradient: total + gradient**2, state.extras["squares"], gradients)
        return value, state.updated(extras={"squares": squares, "batches": state.extras["batches"] + 1}), {}

    def end_task(self, state: State, task: Task) -> State:
        def importance(squares: np.ndarray, old: np.ndarray | None = None) -> np.ndarray:
            new = np.minimum(squares / state.extras["batches"], self.largest_importance)
            if old is not None:
                new[..., : old.shape[-1]] += task.num_old / task.num_classes * (old - new[..., : old.shape[-1]])
            return new

        fisher = jax.tree.map(
            importance, *(state.extras[name] for name in ("squares", "fisher") if name in state.extras)
        )
        return _TEACHER.drop(state).without("squares", "batches", "present").updated(extras={"fisher": fisher})


def _penalty(weights: jax.Array, past: jax.Array, importance: jax.Array) -> jax.Array:
    """The classifier has grown along its last axis."""
    return (importance * jnp.square(weights[..., : past.shape[-1]] - past)).sum() / 2
