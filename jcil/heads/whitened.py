"""Class means under one shared covariance. It keeps no single image's features, and ignores their order."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypedDict

import jax
import jax.numpy as jnp
import numpy as np

from jcil.backbones.backbone import Backbone
from jcil.heads import calibration
from jcil.heads.base import Features, Head
from jcil.heads.class_statistics import ClassStatistics, accumulate
from jcil.heads.similarity import unit
from jcil.heads.whitening import Classifier, Whitening, classifier_logits, cosines, denoised_prototypes
from jcil.ops.rows import pad_rows, regrouped, rows_by_class, zero_row
from jcil.options import Count, Positive, later

_FOLDS = 5
# Images that cross-validation scores, of each class and, beyond five of each, in all.
_VALIDATED_PER_CLASS, _VALIDATED = 200, 5000


class WhitenedState(TypedDict):
    statistics: dict[str, Any]
    evidence: np.ndarray
    classifier: Classifier


@dataclass(frozen=True)
class WhitenedMeans(Head[WhitenedState]):
    """The cosine to each class's mean, once the spread within the classes is evened out.

    Attributes:
        pooled_stages: how many of the network's last stages give features.
        shrinkage: this many times the mean variance is added to the covariance in every direction.
    """

    pooled_stages: Count = later(3, stored=True)
    shrinkage: Positive = later(1.0)

    def is_calibrated(self, state: WhitenedState) -> bool:
        return calibration.is_enough(state["evidence"][state["statistics"]["counts"] > 0, 0])

    def features(self, backbone: Backbone, params: Any, stats: Any, images: jax.Array) -> jax.Array:
        return jnp.hstack(
            [unit(output) for output in backbone.taps(params, stats, images, "outputs", self.pooled_stages)]
        )

    def update(self, state: WhitenedState | None, task: Features) -> WhitenedState:
        folds = _folds(task)
        statistics, features = accumulate(state["statistics"] if state else None, task.batches, task.labels, folds >= 0)
        labels, folds = task.labels[folds >= 0], folds[folds >= 0]
        evidence = pad_rows(state["evidence"] if state else calibration.no_evidence(0), task.num_classes)
        for fold in np.unique(folds):
            evidence += self._cross_validate(statistics, features[folds == fold], labels[folds == fold])
        return self._fit(statistics, evidence)

    def forget(self, state: WhitenedState, label: int) -> WhitenedState:
        statistics = ClassStatistics.from_tree(state["statistics"]).without_class(label)
        return self._fit(statistics, zero_row(state["evidence"], label))

    def subtracted(self, state: WhitenedState, batches: Iterable[np.ndarray], labels: np.ndarray) -> WhitenedState:
        """Without images that it has learned. What they said of its confidence stays."""
        statistics, start = ClassStatistics.from_tree(state["statistics"]), 0
        for chunk in regrouped(batches):
            statistics = statistics.plus(chunk, labels[start : (start := start + len(chunk))], sign=-1)
        return self._fit(statistics, state["evidence"] * (statistics.counts > 0)[:, None])

    def merged(self, state: WhitenedState, label: int, into: int) -> WhitenedState:
        statistics = ClassStatistics.from_tree(state["statistics"]).merged(label, into)
        return self._fit(statistics, zero_row(state["evidence"], label))

    def scores(self, state: WhitenedState, features: jax.Array) -> jax.Array:
        return classifier_logits(state["classifier"], features)

    def _fit(self, statistics: ClassStatistics, evidence: np.ndarray) -> WhitenedState:
        whitening, scale = Whitening.of(statistics, self.shrinkage), calibration.best_scale(evidence)
        classifier = whitening.classifier(denoised_prototypes(statistics, whitening), np.zeros(len(evidence)), scale)
        return WhitenedState(statistics=statistics.to_tree(), evidence=evidence, classifier=classifier)

    def _cross_validate(self, statistics: ClassStatistics, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        rest = statistics.plus(features, labels, sign=-1)
        is_known = rest.counts > 0
        if is_known.sum() < 2 or not (rows := is_known[labels]).any():
            return calibration.no_evidence(len(is_known))
        whitening = Whitening.of(rest, self.shrinkage)
        scores = cosines(features[rows], whitening, denoised_prototypes(rest, whitening))
        return calibration.evidence(np.where(is_known, scores, -np.inf), labels[rows], len(is_known))


def _folds(task: Features) -> np.ndarray:
    """Each image's fold, or -1. A class is dealt evenly, so that every fold leaves most of it."""
    by_class, folds = rows_by_class(task.labels), np.full(len(task.labels), -1)
    rng, count = task.rng("folds"), np.clip(_VALIDATED // len(by_class), _FOLDS, _VALIDATED_PER_CLASS)
    for rows in by_class.values():
        chosen = rng.permutation(rows)[:count]
        folds[chosen] = np.arange(len(chosen)) % _FOLDS
    return folds
