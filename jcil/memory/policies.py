"""Memories that are chosen once a task is trained."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from jcil.data.examples import Examples
from jcil.engine.phase import State, Task, column_with_memory
from jcil.memory import selection
from jcil.ops.rows import rows_by_class


class Owner(Protocol):
    """What a memory needs of its method."""

    def rng(self, task: Task, purpose: str) -> np.random.Generator: ...

    def embed(self, state: State, examples: Examples) -> Iterator[np.ndarray]: ...

    def remember(self, state: State, task: Task, rows: np.ndarray) -> State: ...


class Memory(ABC):
    def update(self, method: Owner, state: State, task: Task) -> State:
        return method.remember(state, task, self.rows(method, state, task))

    @abstractmethod
    def rows(self, method: Owner, state: State, task: Task) -> np.ndarray:
        """Those to keep, of the task's examples followed by the memory's."""


@dataclass(frozen=True)
class Everything(Memory):
    def rows(self, method: Owner, state: State, task: Task) -> np.ndarray:
        return np.arange(len(task.examples) + len(state.memory or ()))


@dataclass(frozen=True)
class Herding(Memory):
    """iCaRL's: an equal share of `size` for each class. A new one picks among `candidates` of its images."""

    size: int
    candidates: int | None = None

    def rows(self, method: Owner, state: State, task: Task) -> np.ndarray:
        share, rng = max(self.size // task.num_classes, 1), method.rng(task, "candidates")
        stored = rows_by_class(state.memory.labels) if state.memory else {}
        kept = [np.empty(0, int), *(len(task.examples) + rows[:share] for rows in stored.values())]
        for label, rows in rows_by_class(task.examples.labels).items():
            if self.size and label not in stored:
                rows = rng.permutation(rows)[: self.candidates]
                features = np.vstack([*method.embed(state, task.examples[rows])])
                kept.append(rows[selection.greedy_herding(features, share)])
        rows = np.concatenate(kept)
        # Where the classes outnumber the places, some get one image and the others none.
        return rows if len(rows) <= self.size else rng.choice(rows, self.size, replace=False)

    def count(self, state: State, task: Task) -> int:
        """How many `rows` there will be, which does not depend on the network."""
        sizes = {
            label: min(len(rows), self.candidates or len(rows))
            for label, rows in rows_by_class(task.examples.labels).items()
        }
        sizes |= (
            {label: len(rows) for label, rows in rows_by_class(state.memory.labels).items()} if state.memory else {}
        )
        return min(sum(min(size, max(self.size // task.num_classes, 1)) for size in sizes.values()), self.size)


@dataclass(frozen=True)
class HerdingPerClass(Memory):
    """LO2LN's: `count` exemplars of each class, chosen in its own task."""

    count: int

    def rows(self, method: Owner, state: State, task: Task) -> np.ndarray:
        kept = [len(task.examples) + np.arange(len(state.memory or ()))]
        for label, rows in rows_by_class(task.examples.labels).items():
            if label >= task.num_old and self.count:
                features = np.vstack([*method.embed(state, task.examples[rows])])
                kept.append(rows[selection.herding(features, self.count)])
        return np.concatenate(kept)


@dataclass(frozen=True)
class ClassBalanced(Memory):
    """Co2L's: an equal share of `size` for each class, drawn at random."""

    size: int

    def rows(self, method: Owner, state: State, task: Task) -> np.ndarray:
        labels, rng = column_with_memory("labels", state, task), method.rng(task, "buffer")
        return selection.class_balanced(rng, labels, task.num_old, task.num_classes, self.size)


@dataclass(frozen=True)
class Reservoir(Memory):
    """A uniform sample of all images so far, whose number is its state."""

    size: int

    def update(self, method: Owner, state: State, task: Task) -> State:
        offered = np.array(self._offered(state) + len(task.examples), np.int32)
        return super().update(method, state, task).updated(extras={"memory": {"offered": offered}})

    def rows(self, method: Owner, state: State, task: Task) -> np.ndarray:
        rng, stored = method.rng(task, "buffer"), len(state.memory or ())
        return selection.reservoir(rng, len(task.examples), stored, self._offered(state), self.size)

    def _offered(self, state: State) -> int:
        return int(state.extras.get("memory", {}).get("offered", 0))
