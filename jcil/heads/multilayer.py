"""Whitened means of the features of many layers, with corrections for classes of a few shots.

The last layer of a network has kept only what tells its base classes apart; earlier ones still hold what new
classes need.
"""

from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

import jax
import jax.numpy as jnp
import numpy as np
from msgspec import Meta

from jcil.backbones.backbone import Backbone
from jcil.backbones.convnet import ConvNet
from jcil.backbones.resnet import ResNet
from jcil.errors import UserError
from jcil.heads import calibration
from jcil.heads.base import Features, Head, Randomness
from jcil.heads.class_statistics import ClassStatistics, accumulate
from jcil.heads.new_class_bias import best_bias
from jcil.heads.similarity import borrowed, unit_rows
from jcil.heads.whitening import Classifier, Whitening, classifier_logits
from jcil.ops.rows import rows_by_class
from jcil.options import Count, NonNegative, Positive, later

Share = Annotated[float, Meta(ge=0, le=0.5)]
_VALIDATED_PER_CLASS, _SHARPNESS = 25, 8


class MultilayerState(TypedDict):
    """`validation` has the features and labels that choose the bias: of held-out base images, and of the shots."""

    statistics: dict[str, Any]
    validation: dict[str, np.ndarray]
    base: np.ndarray
    classifier: Classifier


@dataclass(frozen=True)
class MultilayerMeans(Head[MultilayerState]):
    """Whitened class means of many layers' activations, with two corrections for classes of few images.

    Attributes:
        pooled_stages: how many of the network's last stages give features.
        shrinkage: this many times the mean variance is added to the covariance in every direction.
        borrowing: how far a new class's mean moves towards the base classes that resemble it.
        held_out: the share of each base class, up to 25 images, that is not learned and serves to choose the bias.
        new_bias: a fixed bias for the new classes, in cosines. By default it is chosen after each task.
    """

    pooled_stages: Count = later(2, stored=True)
    shrinkage: Positive = later(0.3)
    borrowing: NonNegative = later(0.3)
    held_out: Share = 0.05
    new_bias: float | None = later(None)

    def check(self, backbone: Backbone) -> None:
        if not isinstance(backbone.module, ResNet | ConvNet):
            raise UserError(
                "The multilayer head pools the ReLUs of named stages, which a transformer, a ConvNeXt and your own "
                "backbone lack. Use a ResNet, or head.name=whitened."
            )

    def features(self, backbone: Backbone, params: Any, stats: Any, images: jax.Array) -> jax.Array:
        return jnp.sqrt(jnp.hstack(backbone.taps(params, stats, images, "activations", self.pooled_stages)))

    def untrained(self, labels: np.ndarray, rng: Randomness) -> np.ndarray:
        is_held_out, generator = np.zeros(len(labels), bool), rng("held out")
        for rows in rows_by_class(labels).values():
            count = min(int(np.ceil(self.held_out * len(rows))), _VALIDATED_PER_CLASS, len(rows) - 1)
            is_held_out[generator.choice(rows, count, replace=False)] = True
        return is_held_out

    def update(self, state: MultilayerState | None, task: Features) -> MultilayerState:
        labels, base = task.labels, int(state["base"]) if state else task.num_classes
        is_held_out = np.zeros(len(labels), bool) if state else self.untrained(labels, task.rng)
        is_kept = is_held_out.copy()
        for rows in (rows for label, rows in rows_by_class(labels).items() if label >= max(base, task.num_old)):
            is_kept[rows[:_VALIDATED_PER_CLASS]] = True
        before = state["statistics"] if state else None
        statistics, features = accumulate(before, task.batches, labels, is_kept, counted=~is_held_out)
        validation = {"features": features.astype(np.float16), "labels": labels[is_kept]}
        if state:
            validation = jax.tree.map(lambda *parts: np.concatenate(parts), state["validation"], validation)
        return self._fit(statistics, validation, base)

    def forget(self, state: MultilayerState, label: int) -> MultilayerState:
        validation = {
            name: column[state["validation"]["labels"] != label] for name, column in state["validation"].items()
        }
        statistics = ClassStatistics.from_tree(state["statistics"]).without_class(label)
        return self._fit(statistics, validation, int(state["base"]))

    def scores(self, state: MultilayerState, features: jax.Array) -> jax.Array:
        return classifier_logits(state["classifier"], features)

    def _fit(self, statistics: ClassStatistics, validation: dict[str, np.ndarray], base: int) -> MultilayerState:
        classifier = self._classifier(statistics, validation["features"].astype(float), validation["labels"], base)
        return MultilayerState(
            statistics=statistics.to_tree(), validation=validation, base=np.array(base, np.int32), classifier=classifier
        )

    def _classifier(
        self, statistics: ClassStatistics, features: np.ndarray, labels: np.ndarray, base: int
    ) -> Classifier:
        whitening, counts = Whitening.of(statistics, self.shrinkage), statistics.counts
        is_new, directions = np.arange(len(counts)) >= base, unit_rows(whitening(statistics.means))
        base_prototypes = directions[~is_new & (counts > 0)]

        def finished(directions: np.ndarray, is_new: np.ndarray) -> np.ndarray:
            moved = (
                borrowed(directions, base_prototypes, self.borrowing, _SHARPNESS)
                if len(base_prototypes)
                else directions
            )
            return np.where(is_new[:, None], moved, directions)

        prototypes = finished(directions, is_new)
        # A shot is scored against the mean of its class's other shots, so a lone one says nothing.
        rows = ~is_new[labels] | (counts[labels] > 1)
        features, labels = features[rows], labels[rows]
        others = (counts[labels, None] * statistics.means[labels] - features) / np.maximum(counts[labels, None] - 1, 1)
        own = np.where(is_new[labels, None], finished(unit_rows(whitening(others)), is_new[labels]), prototypes[labels])
        queries = unit_rows(whitening(features))
        scores = np.where(counts > 0, queries @ prototypes.T, -np.inf)
        scores[np.arange(len(labels)), labels] = (queries * own).sum(axis=1)

        bias = is_new * (best_bias(scores, labels, is_new) if self.new_bias is None else self.new_bias)
        scale = calibration.best_scale(calibration.evidence(scores + bias, labels, len(counts)))
        return whitening.classifier(prototypes, bias, scale)
