"""From an image's probabilities to the label that is reported, by one rule for the command and the server."""

import numpy as np

from jcil.model import Model
from jcil.store.catalogue import Label


class Verdict:
    def __init__(self, model: Model, top: int, min_confidence: float, max_novelty: float) -> None:
        if max_novelty < 1:
            model.require_novelty()
        self._classes, self._min_confidence, self._max_novelty = model.classes, min_confidence, max_novelty
        self.top = min(top, len(self._classes))

    def __call__(self, probabilities: np.ndarray, novelty: float) -> tuple[Label | None, list[tuple[Label, float]]]:
        """The label, or None if the model is too unsure or the image too novel, and the `top` classes."""
        places = (-probabilities).argsort(kind="stable")[: self.top]
        ranked = [(self._classes[place], float(probabilities[place])) for place in places]
        is_withheld = ranked[0][1] < self._min_confidence or novelty > self._max_novelty
        return None if is_withheld else ranked[0][0], ranked
