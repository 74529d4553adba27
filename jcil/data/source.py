"""The one form in which every reader returns a data set."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Split:
    """Labelled images, not yet decoded.

    Attributes:
        images: uint8 [N, H, W] or [N, H, W, 3] pixels, or an [N] object array of file paths or `Record`s.
        labels: [N] positions in `Source.classes`.
        groups: [N] keys, such as patients, whose images must not be both trained and scored on.
        domains: [N] names of the conditions, such as cameras or sites, under which the images were taken.
    """

    images: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None = None
    domains: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> "Split":
        optional = (None if column is None else column[rows] for column in (self.groups, self.domains))
        return Split(self.images[rows], self.labels[rows], *optional)


@dataclass(frozen=True)
class Source:
    """A data set.

    Attributes:
        classes: distinct names, in the data set's own label order.
        standard_shots: for a few-shot benchmark, returns the rows of `train` that the field uses for
            the classes after task 0. It is a function because the lists may need a download.
        stand_in: what was read, if that is not the source that the config names.
    """

    classes: tuple[str, ...]
    train: Split
    test: Split
    standard_shots: Callable[[], np.ndarray] | None = None
    stand_in: str | None = None
