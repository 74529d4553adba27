"""Classifiers over features. `HEADS` are those that `head.name` can choose: they need no training."""

from jcil.heads.base import Features, Head
from jcil.heads.class_means import ClassMeans
from jcil.heads.mahalanobis import Mahalanobis
from jcil.heads.multilayer import MultilayerMeans
from jcil.heads.ridge import Ridge
from jcil.heads.whitened import WhitenedMeans

__all__ = ["HEADS", "ClassMeans", "Features", "Head", "Mahalanobis", "MultilayerMeans", "Ridge", "WhitenedMeans"]

HEADS: dict[str, type[Head]] = {
    "means": ClassMeans,
    "whitened": WhitenedMeans,
    "multilayer": MultilayerMeans,
    "ridge": Ridge,
    "mahalanobis": Mahalanobis,
}
