import json
import subprocess
import sys

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from jcil import Learner, UserError, load_config
from jcil.methods import METHODS
from tests import checkpoints
from tests.methods import rivals
from tests.support import FROZEN, PROBE, THOROUGH, TINY, pictures


def learned(config, side=8):
    learner = Learner(config)
    learner.learn(*pictures(range(3), side=side))
    return learner


def outputs(folder, images):
    return onnxruntime.InferenceSession(folder / "model.onnx").run(None, {"images": images})


def assert_agrees(learner, folder, side, tolerance=2e-3, **options):
    """At the network's own size, where nothing is resized."""
    learner.export(folder, "onnx", **options)
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    seen = pictures(range(3), 2, first=50, side=side)[0]
    images = np.concatenate([seen, seen // 2 + seen[::-1] // 2])  # Blends leave the model in doubt.
    wanted = learner.model.in_float32().predict_proba(images)
    np.testing.assert_allclose(outputs(folder, images)[0], wanted, atol=tolerance)
    np.testing.assert_allclose(outputs(folder, images[:1])[0], wanted[:1], atol=tolerance)


TRAINED = sorted(METHODS.keys() - rivals.SETTINGS.keys() - {"probe", "frozen"})  # test_rivals.py exports the rivals.


@pytest.mark.parametrize("name", TRAINED if THOROUGH else ["fact", "lo2ln", "drift", "multilayer"])
def test_every_method_that_trains(name, tmp_path):
    settings = (
        TINY | {"train.base_epochs": 1, "train.epochs": 1} | ({"method.probe_epochs": 2} if name == "co2l" else {})
    )
    learner = learned(load_config(f"{name}_digits", settings))
    learner.learn(*pictures([3]))
    assert_agrees(learner, tmp_path, 8)


@pytest.mark.parametrize("family", checkpoints.families())
def test_every_family_of_backbones(family, tmp_path):
    weights = checkpoints.write_checkpoint(tmp_path / "weights", family)
    settings = {"method.name": "frozen", "model.weights": str(weights), "data.image_size": 32, "data.crop_fraction": 1}
    assert_agrees(learned(settings, 32), tmp_path / "out", 32)


@pytest.mark.parametrize(
    "settings",
    [
        {"model.views": 8, "data.keep_aspect": True},
        {"data.crop_fraction": 0.8, "data.interpolation": "bicubic"},
        {"data.interpolation": "lanczos", "data.channels": 1, "data.mean": [0.5], "data.std": [0.2]},
        {"model.backbone": "tests/backbones/own_backbone.py:Small"},
        {"model.backbone": "mnist_convnet", "data.image_size": 28},
    ],
)
def test_images_of_any_size(settings, tmp_path):
    (learner := learned(FROZEN | settings, 20)).export(tmp_path, "onnx")
    for height, width in [(5, 9), (41, 17), (300, 400)]:
        images = np.stack([Image.fromarray(each).resize((width, height)) for each in pictures(range(3), 1, 50)[0]])
        np.testing.assert_allclose(outputs(tmp_path, images)[0], learner.predict_proba(images), atol=0.03)


def test_the_file_holds_the_classes_and_the_novelty(tmp_path):
    learner, (images, labels) = Learner(PROBE), pictures(range(4), side=16)
    learner.learn(images, np.array(["cat", "gone", "émeu", "007"])[labels])
    learner.remove("gone")
    learner.export(tmp_path, "onnx")
    session, unseen = onnxruntime.InferenceSession(tmp_path / "model.onnx"), pictures(range(6), 2, 50, 16)[0]
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["cat", "émeu", "007"]
    probabilities, novelty = session.run(["probabilities", "novelty"], {"images": unseen})
    np.testing.assert_allclose(probabilities, learner.predict_proba(unseen), atol=2e-3)
    np.testing.assert_allclose(novelty, learner.novelty(unseen), atol=0.02)


@pytest.mark.parametrize("family", ["dinov2", "resnet"])
def test_int8_is_smaller_and_nearly_the_same(family, tmp_path):
    family = next(name for name in checkpoints.families() if family in name)
    weights = checkpoints.write_checkpoint(tmp_path / "weights", family)
    settings = {"method.name": "frozen", "model.weights": str(weights), "data.image_size": 32, "data.crop_fraction": 1}
    assert_agrees(learner := learned(settings, 32), tmp_path / "int8", 32, 0.1, int8=True)
    learner.export(tmp_path / "float", "onnx")
    assert (tmp_path / "int8/model.onnx").stat().st_size < (tmp_path / "float/model.onnx").stat().st_size
    assert json.loads((tmp_path / "int8/export.json").read_bytes())["precision"] == "int8"


@pytest.mark.parametrize("format", ["onnx", "stablehlo"])
def test_the_example_agrees_on_large_jpeg_files(format, tmp_path):
    (learner := learned(PROBE, 16)).export(tmp_path / "out", format)
    seen, files = pictures(range(3), 1, 50, 16)[0], [tmp_path / f"{index}.jpg" for index in range(3)]
    for blend, file in zip(seen // 2 + np.roll(seen, 1, 0) // 2, files, strict=True):
        grain = np.random.default_rng(0).integers(-60, 60, (1500, 2000, 1))
        Image.fromarray((Image.fromarray(blend).resize((2000, 1500)) + grain).clip(0, 255).astype("u1")).save(file)
    printed = subprocess.check_output([sys.executable, tmp_path / "out/predict.py", *files], text=True)
    rows = [line.split("\t") for line in printed.splitlines()]
    assert [int(row[1]) for row in rows] == learner.predict(files).tolist()
    np.testing.assert_allclose([float(row[2]) for row in rows], learner.predict_proba(files).max(axis=1), atol=2e-3)
    needs = json.loads((tmp_path / "out/export.json").read_bytes())["needs"]
    assert ">=" in needs[0] and f"dependencies = {json.dumps(needs)}" in (tmp_path / "out/predict.py").read_text()


class Spectral(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        return nn.Dense(8)(jnp.fft.fft(x).real.reshape(x.shape[0], -1))


def test_refusals_write_nothing(tmp_path, monkeypatch):
    with pytest.raises(UserError, match=r"which jcil cannot write in ONNX\. Export it as StableHLO"):
        learned(FROZEN | {"model.backbone": f"{__file__}:Spectral"}).export(tmp_path / "out", "onnx")
    learner = learned(FROZEN)
    with pytest.raises(UserError, match="Only ONNX can be written in int8"):
        learner.export(tmp_path / "out", int8=True)
    with monkeypatch.context() as without, pytest.raises(UserError, match="the onnx extra"):
        without.setitem(sys.modules, "onnx", None)
        without.delitem(sys.modules, "jcil.deploy.onnx.program")
        learner.export(tmp_path / "out", "onnx")
    assert not (tmp_path / "out").exists()
    learner.export(tmp_path / "out", "onnx")
    with pytest.raises(UserError, match="another format"):
        learner.export(tmp_path / "out")
