"""Scoring a learner on the test images of the tasks so far, without doing any work twice."""

from collections.abc import Iterator, Sequence

import jax
import numpy as np

from jcil.data.scenario import Lesson
from jcil.engine import devices
from jcil.engine.feed import decode_all, decoded_bytes
from jcil.evaluation.metrics import Tally
from jcil.learner import Learner

_KEPT_FEATURE_BYTES = 2**28


class Examiner:
    def __init__(self, learner: Learner, lessons: Sequence[Lesson]) -> None:
        """Decodes the test images now, if they fit beside a task's, so that a bad file is found early."""
        self._learner, self._lessons = learner, lessons
        self._tests = [lesson.test for lesson in lessons]
        self._weights: list[np.ndarray] = []
        self._features: dict[int, list[np.ndarray]] = {}
        self._feature_bytes = 0

        data = learner.method.setup.data
        budget = devices.memory_budget(data.memory_budget)
        training = [decoded_bytes(lesson.train, data.training_view) for lesson in lessons]
        budget -= max((size for size in training if size <= budget), default=0)
        if sum(decoded_bytes(test, data.evaluation_view) for test in self._tests) <= budget:
            self._tests = [decode_all(test, data.evaluation_view) for test in self._tests]

    def tallies(self) -> list[Tally]:
        """One for each task that the learner has learned."""
        learner = self._learner
        weights = jax.tree.leaves([learner.state.params, learner.state.stats])
        # Features stay valid for as long as nothing trains, as in FACT's later tasks.
        if list(map(id, weights)) != list(map(id, self._weights)):
            self._weights, self._features, self._feature_bytes = weights, {}, 0
        position = {name: label for label, name in enumerate(learner.classes)}
        tallies = []
        for task, lesson in enumerate(self._lessons[: learner.catalogue.tasks]):
            logits = learner.logits(self._features.get(task) or self._embed(task))
            classes = np.array([position[name] for name in lesson.classes])
            tallies.append(Tally.of(logits, lesson.test.labels, classes, len(position)))
        return tallies

    def _embed(self, task: int) -> Iterator[np.ndarray]:
        kept = []
        for batch in self._learner.features(self._tests[task]):
            self._feature_bytes += batch.nbytes
            if self._feature_bytes <= _KEPT_FEATURE_BYTES:
                kept.append(batch)
            yield batch
        if self._feature_bytes <= _KEPT_FEATURE_BYTES:
            self._features[task] = kept
