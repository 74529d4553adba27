"""EASE: an adapter for each task, and class means in the features of all of them (Zhou et al., CVPR 2024)."""

from dataclasses import dataclass

from jcil.engine.phase import Task
from jcil.errors import UserError
from jcil.heads import Head
from jcil.heads.subspaces import SubspaceMeans
from jcil.methods.adapter_tuning import AdapterTuning
from jcil.options import NonNegative, Positive, changeable, later


@dataclass(frozen=True)
class Ease(AdapterTuning):
    """An image passes through the network once for each task so far.

    Attributes:
        alpha: the weight, in a class's score, of all the other tasks' adapters together.
    """

    learning_rate: Positive = changeable(0.025)
    alpha: NonNegative = later(0.1)

    def default_head(self) -> Head:
        return SubspaceMeans(self.alpha, scale=16.0)

    def trains_in(self, task: Task) -> bool:
        return True

    def check(self, task: Task) -> None:
        super().check(task)
        if task.num_classes == task.num_old:
            raise UserError("EASE grows an adapter for new classes, and this task brings none. Try ranpac.")
