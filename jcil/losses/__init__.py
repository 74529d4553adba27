"""Losses as pure functions of arrays.

Each returns one float32 scalar and takes an optional [B] bool `mask` that is False on padded rows.
Padded rows may hold anything, NaN included. A batch with no valid row gives 0.
A wrong shape or type fails an assertion, and a label out of range gives NaN.
"""

from jcil.losses.classification import (
    class_balanced_focal_loss,
    cross_entropy_loss,
    distillation_loss,
    margin_ranking_loss,
    squared_error_loss,
)
from jcil.losses.contrastive import asymmetric_supcon_loss, ird_loss
from jcil.losses.features import cosine_distance_loss, nca_loss, pooled_maps_loss
from jcil.losses.virtual import mixup_virtual_loss, mixup_virtual_terms, virtual_class_loss

__all__ = [
    "asymmetric_supcon_loss",
    "class_balanced_focal_loss",
    "cosine_distance_loss",
    "cross_entropy_loss",
    "distillation_loss",
    "ird_loss",
    "margin_ranking_loss",
    "mixup_virtual_loss",
    "mixup_virtual_terms",
    "nca_loss",
    "pooled_maps_loss",
    "squared_error_loss",
    "virtual_class_loss",
]
