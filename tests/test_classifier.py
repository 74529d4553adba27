import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from jcil import Classifier
from tests.support import PROBE, pictures, write_classes


def test_cross_validation_of_a_pipeline():
    images, labels = pictures(range(3), 6, side=16)
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows.reshape(-1, 16, 16, 3)), Classifier(PROBE))
    assert cross_val_score(pipeline, images.reshape(18, -1), labels, cv=2).tolist() == [1, 1]


def test_a_grid_search_over_a_column_of_paths(tmp_path):
    files = sorted(write_classes(tmp_path, {"cat": 0, "dog": 1}, 6).rglob("*.png"))
    grid = {"config": [PROBE | {"method.shrinkage": value} for value in (0.1, 1.0)]}
    column, names = np.array(files, str)[:, None], [file.parent.name for file in files]
    search = GridSearchCV(Classifier(), grid, cv=2, scoring="roc_auc", error_score="raise").fit(column, names)
    assert search.predict(column).tolist() == names


def test_columns_are_sorted_whatever_the_order_of_arrival():
    classifier, (images, labels) = Classifier(PROBE), pictures(range(3), 6, side=16)
    with pytest.raises(NotFittedError):
        classifier.predict(images)
    classifier.partial_fit(images[6:], labels[6:], classes=[0, 1, 2, 3])
    assert not classifier.predict_proba(images)[:, [0, 3]].any()
    restored = pickle.loads(pickle.dumps(classifier.partial_fit(images[:6], labels[:6])))
    assert restored.classes_.tolist() == [0, 1, 2, 3]
    assert restored.predict_proba(images).argmax(axis=1).tolist() == labels.tolist()
    assert classifier.fit(images[6:], labels[6:]).classes_.tolist() == [1, 2]


def test_a_forked_worker_is_told_to_spawn(tmp_path):
    (tmp_path / "forks.py").write_text(f"""
import multiprocessing, numpy, jcil
images = numpy.random.default_rng(0).integers(256, size=(4, 16, 16, 3), dtype="u1")
classifier = jcil.Classifier({PROBE}).fit(images, [0, 0, 1, 1])
classifier.predict(images)
def predict():
    return classifier.predict(images)
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply_async(predict).get(60)
""")
    done = subprocess.run([sys.executable, tmp_path / "forks.py"], capture_output=True, text=True, timeout=120)
    assert "UserError: This process was forked after JAX had started" in done.stderr
