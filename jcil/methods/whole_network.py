"""What LwF, EWC, WA, DER, UCIR and PODNet share: the whole network trains in every task, by PyCIL's recipe."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import jax
import numpy as np
import optax

from jcil.backbones.initializers import Initializer
from jcil.data.sampling import equal_new_classes, shuffled
from jcil.engine.phase import Batch, LossOutput, Phase, State, Task, Tree, column_with_memory
from jcil.heads.trained import grown_linear, linear
from jcil.memory import Herding
from jcil.methods.base import Method
from jcil.optim.optimizers import ClippedSgd
from jcil.optim.schedules import by_epoch, step_decay
from jcil.options import Count, Fraction, NonNegative, Positive, changeable, later


@dataclass(frozen=True)
class WholeNetwork(Method):
    """The classifier has a column for each class so far.

    Attributes:
        learning_rate: SGD's rate, with a momentum of 0.9.
        backbone_share: the backbone's rate, as a share of that. A pretrained one wants less.
        base_milestones: the shares of task 0's epochs after which the rate falls tenfold. None is a cosine.
        milestones: the same for later tasks.
        base_weight_decay: this share of each weight is added to the gradient in task 0.
        weight_decay: the same in later tasks.
        balanced_sampling: whether the new classes are resampled to equal sizes.
    """

    learning_rate: Positive = changeable(0.1)
    backbone_share: Positive = changeable(1.0)
    base_milestones: tuple[Fraction, ...] | None = (60 / 200, 120 / 200, 170 / 200)
    milestones: tuple[Fraction, ...] | None = later(None)
    base_weight_decay: NonNegative = 5e-4
    weight_decay: NonNegative = later(2e-4)
    balanced_sampling: bool = False

    trains: ClassVar[tuple[str, ...]] = ("backbone", "head")
    gradient_bound: ClassVar[float] = math.inf
    milestone_delay: ClassVar[int] = 0

    @abstractmethod
    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput: ...

    def begin_task(self, state: State, task: Task) -> State:
        state, head = state if task.index else self.with_backbone(state), self.new_linear(task, task.num_classes)
        return state.updated(params={"head": grown_linear(state.params.get("head", head), head)})

    def phases(self, state: State, task: Task) -> list[Phase]:
        labels, epochs, size = column_with_memory("labels", state, task), self.epochs(task), self.setup.train.batch_size
        is_balanced = self.balanced_sampling and task.num_classes > task.num_old
        sampler = equal_new_classes(labels, task.num_old, size) if is_balanced else shuffled(len(labels))
        if (milestones := self.milestones if task.index else self.base_milestones) is None:
            rate = by_epoch(optax.cosine_decay_schedule(self.learning_rate, epochs))
        else:
            rate = step_decay(self.learning_rate, epochs, milestones, 0.1, self.milestone_delay)
        decay, shares = (
            self.weight_decay if task.index else self.base_weight_decay,
            (("backbone", self.backbone_share),),
        )
        optimizer = ClippedSgd(decay, shares, self.gradient_bound)
        trains = tuple(name for name in self.trains if name in state.params)
        return [
            Phase("train", epochs, size, sampler, lambda _: self.loss, optimizer, rate, trains, relative_rates=shares)
        ]

    def scores(self, state: State, features: jax.Array) -> jax.Array:
        return linear(state.params["head"], features)

    def new_linear(self, task: Task, outputs: int, backbones: int = 1) -> Tree:
        inputs = backbones * self.backbone.width
        kernel = Initializer("uniform", (3 / inputs) ** 0.5).draw(self.rng(task, f"head {inputs}"), (inputs, outputs))
        return {"kernel": kernel, "bias": np.zeros(outputs, np.float32)}


@dataclass(frozen=True)
class Rehearsal(WholeNetwork):
    """It keeps exemplars by herding, and trains on them with the task's images.

    Attributes:
        buffer_size: the exemplars of all classes together.
        memory_per_class: keeps so many of each class instead.
    """

    buffer_size: Count = later(2000)
    memory_per_class: Count | None = later(None)

    def end_task(self, state: State, task: Task) -> State:
        size = self.memory_per_class * task.num_classes if self.memory_per_class else self.buffer_size
        return Herding(size).update(self, state, task)
