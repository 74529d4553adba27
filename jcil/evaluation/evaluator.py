"""The one evaluator: from a model's scores on test images to the figures of a benchmark or of `jcil evaluate`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from jcil.evaluation import metrics

_CONFIDENCE_BINS = 15


class Evaluator:
    """Keeps five numbers of each image, by the task that it belongs to. Labels are positions in `names`."""

    def __init__(self, names: Sequence[str], tasks: Sequence[np.ndarray]) -> None:
        """`tasks` are the ascending labels of each. The first is the base."""
        self._names, self._tasks = names, tasks
        self._answers: list[list[np.ndarray]] = [[] for _ in tasks]

    def add(self, task: int, logits: np.ndarray, labels: np.ndarray) -> None:
        """[B, classes] scores of some of a task's images."""
        classes = self._tasks[task]
        within_task, confidence = classes[logits[:, classes].argmax(axis=1)], softmax(logits, axis=1).max(axis=1)
        rank = (logits >= np.take_along_axis(logits, labels[:, None], axis=1)).sum(axis=1)
        self._answers[task].append(
            np.stack([labels, logits.argmax(axis=1), within_task, confidence, rank], dtype=float)
        )

    def tallies(self) -> list[metrics.Tally]:
        columns = (np.hstack([np.empty((5, 0)), *answers])[:3].astype(int) for answers in self._answers)
        return [
            metrics.Tally.count(classes, len(self._names), *each)
            for classes, each in zip(self._tasks, columns, strict=True)
        ]

    def scores(self) -> dict[str, Any]:
        tallies = self.tallies()
        return {
            **metrics.task_metrics(tallies, self._names),
            "top5_accuracy": float(100 * np.mean(self._all()[4] <= 5)),
            "confusion": metrics.confusion(tallies, self._names),
        }

    def calibration_error(self) -> float:
        labels, predicted, _, confidence, _ = self._all()
        return calibration_error(confidence, predicted == labels)

    def _all(self) -> np.ndarray:
        return np.hstack([batch for answers in self._answers for batch in answers])


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, in points, over bins of equal width."""
    bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
    return float(100 * np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins))
