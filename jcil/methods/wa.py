"""Weight aligning: rehearse and distil, then scale the new classes' weights to the old (Zhao et al., CVPR 2020)."""

from dataclasses import dataclass

import jax

from jcil import losses
from jcil.engine.phase import Batch, LossOutput, State, Task
from jcil.engine.teacher import Teacher
from jcil.heads.trained import aligned_linear
from jcil.methods.whole_network import Rehearsal
from jcil.options import Fraction

_TEACHER = Teacher(temperature=2.0)


@dataclass(frozen=True)
class Wa(Rehearsal):
    milestones: tuple[Fraction, ...] | None = (60 / 170, 100 / 170, 140 / 170)

    def begin_task(self, state: State, task: Task) -> State:
        return super().begin_task(_TEACHER.keep(state, task), task)

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        features, state = self.forward(state, images := self.augment(key, batch), batch.mask)
        logits = self.scores(state, features)
        terms = {"classification": (loss := losses.cross_entropy_loss(logits, batch.labels, batch.mask))}
        if teacher := _TEACHER.model(state):
            taught = self.scores(teacher, self.infer(teacher, images))
            terms["distillation"] = _TEACHER.distillation_loss(state, logits, taught, batch.mask)
            # The old classes' share. A task without new ones must still learn from its labels.
            share = taught.shape[1] / logits.shape[1] if taught.shape != logits.shape else 0.5
            loss = (1 - share) * loss + share * terms["distillation"] / _TEACHER.temperature**2
        return loss, state, terms

    def end_task(self, state: State, task: Task) -> State:
        state = state.updated(params={"head": aligned_linear(state.params["head"], task.num_old)})
        return super().end_task(_TEACHER.drop(state), task)
