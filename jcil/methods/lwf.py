"""Learning without Forgetting: distil the past model on the new images (Li and Hoiem, ECCV 2016)."""

from dataclasses import dataclass

import jax

from jcil import losses
from jcil.engine.phase import Batch, LossOutput, State, Task
from jcil.engine.teacher import Teacher
from jcil.heads.similarity import only_among
from jcil.methods.whole_network import WholeNetwork
from jcil.options import Fraction, NonNegative, later

_TEACHER = Teacher(temperature=2.0)


@dataclass(frozen=True)
class Lwf(WholeNetwork):
    """It keeps no images.

    Attributes:
        distillation_weight: the weight of the cross-entropy with the past model's softened predictions.
    """

    base_milestones: tuple[Fraction, ...] | None = (60 / 200, 120 / 200, 160 / 200)
    milestones: tuple[Fraction, ...] | None = (60 / 250, 120 / 250, 180 / 250, 220 / 250)
    distillation_weight: NonNegative = later(3.0)

    def begin_task(self, state: State, task: Task) -> State:
        return super().begin_task(_TEACHER.keep(state, task), task).updated(extras={"present": task.present})

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        features, state = self.forward(state, images := self.augment(key, batch), batch.mask)
        logits = self.scores(state, features)
        loss = losses.cross_entropy_loss(only_among(logits, state.extras["present"]), batch.labels, batch.mask)
        terms = {"classification": loss}
        if teacher := _TEACHER.model(state):
            taught = self.scores(teacher, self.infer(teacher, images))
            terms["distillation"] = _TEACHER.distillation_loss(state, logits, taught, batch.mask)
            loss += self.distillation_weight * terms["distillation"] / _TEACHER.temperature**2
        return loss, state, terms

    def end_task(self, state: State, task: Task) -> State:
        return _TEACHER.drop(state).without("present")
