"""SimpleCIL: the nearest class mean, on a pretrained network that never trains (Zhou et al., IJCV 2024)."""

from dataclasses import dataclass

from jcil.engine.phase import State, Task
from jcil.heads import ClassMeans, Head
from jcil.methods.base import Method
from jcil.methods.frozen import require_weights


@dataclass(frozen=True)
class Simplecil(Method):
    takes_any_head = True

    def default_head(self) -> Head:
        return ClassMeans()

    def check(self, task: Task) -> None:
        super().check(task)
        require_weights(self)

    def begin_task(self, state: State, task: Task) -> State:
        return state if task.index else self.with_backbone(state)
