"""Tasks that overlap: some of each class's training images come in other tasks than its own."""

import math

import numpy as np

from jcil.errors import UserError


def dealt(rows: np.ndarray, task: int, tasks: int, blur: float, recurring: float) -> list[np.ndarray]:
    """For each task, its share of the shuffled rows of a class that belongs to `task`."""
    counts = np.zeros(tasks, int)
    neighbours = [each for each in (task - 1, task + 1) if 0 <= each < tasks]
    counts[neighbours] = math.ceil(blur * len(rows) / 2)
    if later := tasks - task - 1:
        counts[task + 1 :] += [len(part) for part in np.array_split(range(round(recurring * len(rows))), later)]
    counts[task] = len(rows) - counts.sum()
    if counts[task] < 1:
        raise UserError(
            f"A class of {len(rows)} training images would keep none in its own task. "
            "Lower scenario.blur or scenario.recurring."
        )
    return np.split(rows, counts.cumsum()[:-1])
