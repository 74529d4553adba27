import numpy as np
import pytest

from jcil import Learner
from jcil.methods import base
from tests.support import FROZEN, pictures


@pytest.fixture
def embedded(monkeypatch, tmp_path):
    """The numbers of images that have gone through a network."""
    counts, map_images = [], base.map_images

    def counting(function, weights, examples, **options):
        counts.append(len(examples))
        return map_images(function, weights, examples, **options)

    monkeypatch.setattr(base, "map_images", counting)
    monkeypatch.setenv("JCIL_FEATURE_CACHE", str(tmp_path))
    return counts


def learned(settings, count=10):
    (learner := Learner(FROZEN | settings)).learn(*pictures(range(3), count))
    return learner


def test_heads_on_one_network_embed_each_image_once(embedded, monkeypatch):
    learned({})
    shared = learned({"method.shrinkage": 0.9}, count=12)
    assert embedded == [30, 6]
    monkeypatch.delenv("JCIL_FEATURE_CACHE")
    images = pictures(range(3), 2, first=50)[0]
    alone = learned({"method.shrinkage": 0.9}, count=12)
    np.testing.assert_allclose(shared.predict_proba(images), alone.predict_proba(images), atol=1e-5)


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"data.mean": [0.1] * 3}, {"model.views": 2}, {"data.crop_fraction": 0.5}]
)
def test_whatever_changes_the_features_starts_afresh(embedded, change):
    learned({})
    learned(change)
    assert embedded == [30, 30]
