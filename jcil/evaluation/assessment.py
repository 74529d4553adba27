"""Scoring a model on labelled images of a user's own."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from jcil.data import delivery
from jcil.data.examples import Examples
from jcil.data.intake import cut, refuse_unreadable
from jcil.data.ledger import ABSENT, Ledger, digests_of
from jcil.errors import NothingToScoreError
from jcil.evaluation.evaluator import Evaluator
from jcil.store.catalogue import Catalogue, Label

_SCORED_AT_ONCE = 256


def assess(
    predict: Callable[[np.ndarray, list[int]], Iterable[np.ndarray | str]],
    images: np.ndarray,
    names: list[Label],
    catalogue: Catalogue,
    ledger: Ledger,
    skip_unreadable: bool,
) -> dict[str, Any]:
    """The fields of a task in a run's results, and a few more.

    Args:
        predict: given images and their digests, yields each one's probabilities or the reason why it is unreadable.
        names: spelt as in the catalogue.
    """
    positions = {name: position for position, name in enumerate(catalogue.labels)}
    tasks = np.array([slot.task for slot in catalogue.slots if slot.name is not None])
    rows = [row for row, name in enumerate(names) if name in positions]
    classes, groups = [str(name) for name in positions], np.unique([0, *tasks])
    evaluator, problems = Evaluator(classes, [np.flatnonzero(tasks == task) for task in groups]), []
    mistakes: list[dict[str, Any]] = []
    describe = partial(delivery.describe, Examples.of(images))
    started, digests = time.monotonic(), digests_of(known := images[rows])
    for chunk in cut(zip(rows, predict(known, digests.tolist()), strict=True), _SCORED_AT_ONCE):
        problems += [answer for _, answer in chunk if isinstance(answer, str)]
        scored = [(positions[names[row]], answer) for row, answer in chunk if not isinstance(answer, str)]
        mistakes += [
            {
                "image": describe(row),
                "label": str(names[row]),
                "predicted": classes[answer.argmax()],
                "confidence": float(answer.max()),
            }
            for row, answer in chunk
            if not isinstance(answer, str) and answer.argmax() != positions[names[row]]
        ]
        labels = np.array([label for label, _ in scored], int)
        logits = np.log(np.maximum([answer for _, answer in scored], np.finfo(np.float32).tiny))
        for task in np.unique(tasks[labels]):
            evaluator.add(int(groups.searchsorted(task)), logits[tasks[labels] == task], labels[tasks[labels] == task])
    seconds, count = time.monotonic() - started, len(rows) - len(problems)
    if not skip_unreadable:
        refuse_unreadable(problems)
    if not count:
        raise NothingToScoreError("No readable image is of a class that the model knows. See jcil classes.")
    return {
        "task": catalogue.tasks - 1,
        "classes": classes,
        **evaluator.scores(),
        "train_loss": None,
        "trainable_parameters": None,
        "train_seconds": None,
        "images_per_second": count / seconds,
        "images": count,
        "calibration_error": evaluator.calibration_error(),
        "not_learned": dict(Counter(str(name) for name in names if name not in positions)),
        "seen_in_training": int((ledger.labels_of(digests) != ABSENT).sum()),
        "unreadable": problems,
        "mistakes": sorted(mistakes, key=lambda mistake: -mistake["confidence"]),
    }
