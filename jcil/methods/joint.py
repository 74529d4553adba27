"""The upper bound: keep every image, and train on them all from the start after each task."""

from dataclasses import dataclass

import numpy as np

from jcil.engine.phase import State
from jcil.methods.base import Task
from jcil.methods.finetune import Finetune


@dataclass(frozen=True)
class Joint(Finetune):
    def begin_task(self, state: State, task: Task) -> State:
        return super().begin_task(State(), task).replace(memory=state.memory)

    def end_task(self, state: State, task: Task) -> State:
        return self.remember(state, task, np.arange(len(task.examples) + len(state.memory or ())))
