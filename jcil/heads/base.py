"""What a head is: options, and a few functions over a state of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jcil.backbones.backbone import Backbone

Randomness = Callable[[str], np.random.Generator]


class Features(NamedTuple):
    """A task as a head sees it.

    Attributes:
        batches: successive [B, D] features of its images, which can be read once.
        num_old: labels below this were learned before, and may recur.
        rng: a generator for each purpose.
    """

    batches: Iterable[np.ndarray]
    labels: np.ndarray
    num_old: int
    num_classes: int
    rng: Randomness


@dataclass(frozen=True)
class Head[HeadState](ABC):
    """A classifier that is fitted to the features of a network that no longer trains. Its fields are `head.*`."""

    def is_calibrated(self, state: HeadState) -> bool:
        """Whether the softmax of `scores` was fitted to enough images that the head had not learned."""
        return False

    def check(self, backbone: Backbone) -> None:  # noqa: B027
        """Raises a `UserError` if the head cannot read such a network."""

    def features(self, backbone: Backbone, params: Any, stats: Any, images: jax.Array) -> jax.Array:
        """[B, D]: what it reads of normalised images."""
        return backbone.infer(params, stats, images)

    def untrained(self, labels: np.ndarray, rng: Randomness) -> np.ndarray:
        """Marks the images of task 0 that the network must not train on."""
        return np.zeros(len(labels), bool)

    @abstractmethod
    def update(self, state: HeadState | None, task: Features) -> HeadState: ...

    @abstractmethod
    def forget(self, state: HeadState, label: int) -> HeadState: ...

    @abstractmethod
    def scores(self, state: HeadState, features: jax.Array) -> jax.Array:
        """[B, at least the classes seen] logits."""
