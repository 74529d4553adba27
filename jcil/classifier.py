"""`Classifier`: a learner that scikit-learn can use."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted, column_or_1d

from jcil.config import ConfigLike
from jcil.learner import Learner
from jcil.store.catalogue import Label


class Classifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn estimator of images. `X` is what `Learner` takes, or a table with one column of paths.

    Args:
        config: as for `Learner`. Dotted keys, as in `{"method.shrinkage": 0.3}`, suit a grid search.
        verbose: whether to show the progress of training on standard error.

    Attributes:
        classes_: sorted, as are the columns of `predict_proba`.
        learner_: the `Learner`, which can be saved or exported.
    """

    def __init__(self, config: ConfigLike | None = None, verbose: bool = False) -> None:
        self.config, self.verbose = config, verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Starts afresh."""
        return self._learn(Learner(self.config, verbose=self.verbose), X, y, [])

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learns one more task, which may bring new classes. Any others in `classes` get a probability of 0."""
        declared = [] if classes is None else [classes]
        if hasattr(self, "learner_"):
            return self._learn(self.learner_, X, y, [self.classes_, *declared])
        return self._learn(Learner(self.config, verbose=self.verbose), X, y, declared)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest of `classes_` for each image."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """[images, classes] probabilities."""
        check_is_fitted(self)
        columns = {_label(value): column for column, value in enumerate(self.classes_.tolist())}
        learned = self.learner_.predict_proba(_images(X))
        probabilities = np.zeros((len(learned), len(columns)), learned.dtype)
        probabilities[:, [columns[name] for name in self.learner_.classes]] = learned
        return probabilities

    def novelty(self, X: Any) -> np.ndarray:
        """For each image, from 0 to 1: the share of known images that look less strange."""
        check_is_fitted(self)
        return self.learner_.novelty(_images(X))

    def _learn(self, learner: Learner, X: Any, y: Any, known: list[Any]) -> Self:
        classes = unique_labels(y := column_or_1d(y), *known)
        learner.learn(_images(X), [*map(_label, y.tolist())], exact_names=True)
        self.learner_, self.classes_ = learner, classes
        return self


def _label(value: Any) -> Label:
    """scikit-learn also allows flags and whole floats."""
    return value if isinstance(value, str) else int(value)


def _images(X: Any) -> Any:
    is_column = getattr(X, "ndim", None) == 2 and X.shape[1] == 1
    return np.asarray(X)[:, 0] if is_column else X
