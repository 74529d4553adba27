"""scikit-learn's 1,797 handwritten digits, which need no download."""

from pathlib import Path

import numpy as np

from jcil.data.readers.splits import divide, draw_test_rows
from jcil.data.source import Source


def read_digits(directory: Path, seed: int) -> Source:
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = np.rint(digits.images * (255 / 16)).astype(np.uint8)
    labels = digits.target.astype(np.int32)
    return divide(map(str, digits.target_names), images, labels, draw_test_rows(labels, seed))
