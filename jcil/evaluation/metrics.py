"""Metrics from confusion counts. Counts are summed first and divided once."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, harmonic_mean
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Tally:
    """The answers on one task's test images.

    Attributes:
        classes: [K] the task's labels.
        confusion: [K, classes seen] images by true and by predicted class.
        right_within_task: how many are right when only the task's own classes compete.
    """

    classes: np.ndarray
    confusion: np.ndarray
    right_within_task: int

    @classmethod
    def count(
        cls, classes: np.ndarray, seen: int, labels: np.ndarray, predicted: np.ndarray, within_task: np.ndarray
    ) -> "Tally":
        confusion = np.zeros((len(classes), seen), int)
        np.add.at(confusion, (np.searchsorted(classes, labels), predicted), 1)
        return cls(classes, confusion, int((within_task == labels).sum()))

    @property
    def right(self) -> np.ndarray:
        return self.confusion[np.arange(len(self.classes)), self.classes]

    @property
    def total(self) -> np.ndarray:
        return self.confusion.sum(axis=1)


def accuracy(tallies: Sequence[Tally]) -> float:
    return float(100 * sum(tally.right.sum() for tally in tallies) / sum(tally.total.sum() for tally in tallies))


def task_metrics(tallies: Sequence[Tally], names: Sequence[str]) -> dict[str, Any]:
    """The scores after a task, from a tally for each task so far. Task 0's images are the base."""
    right, total = np.zeros((2, len(names)), int)
    for tally in tallies:
        right[tally.classes] += tally.right
        total[tally.classes] += tally.total
    recall = {name: float(100 * right[label] / total[label]) for label, name in enumerate(names) if total[label]}
    base, new = (
        accuracy(part) if any(tally.total.any() for tally in part) else None for part in (tallies[:1], tallies[1:])
    )
    return {
        "accuracy": accuracy(tallies),
        "balanced_accuracy": fmean(recall.values()),
        "task_il_accuracy": float(100 * sum(tally.right_within_task for tally in tallies) / total.sum()),
        "base_accuracy": base,
        "new_accuracy": new,
        "harmonic_mean": None if base is None or new is None else float(harmonic_mean([base, new])),
        "recall": recall,
    }


def confusion(tallies: Sequence[Tally], names: Sequence[str]) -> dict[str, dict[str, int]]:
    """Images by true and then by predicted class, without the zeros."""
    counts = np.zeros((len(names), len(names)), int)
    for tally in tallies:
        counts[tally.classes] += tally.confusion
    return {
        name: {names[predicted]: int(row[predicted]) for predicted in np.flatnonzero(row).tolist()}
        for name, row in zip(names, counts, strict=True)
        if row.any()
    }


def forgetting(matrix: Sequence[Sequence[float]]) -> float:
    """The mean fall of earlier tasks from their best. Row t holds tasks 0 to t after task t."""
    *earlier, last = matrix
    falls = [max(row[task] for row in earlier[task:]) - last[task] for task in range(len(earlier))]
    return fmean(falls) if falls else 0.0


def backward_transfer(matrix: Sequence[Sequence[float]]) -> float:
    """The mean change of earlier tasks since each was learned (Lopez-Paz and Ranzato, 2017)."""
    *earlier, last = matrix
    return fmean([last[task] - row[task] for task, row in enumerate(earlier)] or [0.0])


def summary(tasks: Sequence[dict[str, Any]], matrix: Sequence[Sequence[float]]) -> dict[str, float]:
    # LO2LN's paper measures forgetting by each task's mean class recall, and averages it over the run.
    recalls = [
        [fmean(now["recall"][name] for name in task["classes"] if name in now["recall"]) for task in tasks[: index + 1]]
        for index, now in enumerate(tasks)
    ]
    return {
        "last_accuracy": tasks[-1]["accuracy"],
        "average_accuracy": fmean(task["accuracy"] for task in tasks),
        "forgetting": forgetting(matrix),
        "average_forgetting": fmean(forgetting(recalls[: index + 1]) for index in range(len(tasks))),
        "backward_transfer": backward_transfer(matrix),
        "performance_drop": tasks[0]["accuracy"] - tasks[-1]["accuracy"],
    }
