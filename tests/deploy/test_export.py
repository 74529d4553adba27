import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

from jcil import Learner, UserError
from jcil.data.images.resize import resize
from jcil.data.images.view import View
from tests import layouts
from tests.support import FROZEN, pictures


@pytest.fixture(scope="module")
def learner():
    learner = Learner(FROZEN | {"model.views": 2, "data.crop_fraction": 0.8, "data.keep_aspect": True})
    images, labels = pictures(range(4), side=20)
    learner.learn(images, np.array(["cat", "gone", "émeu", "007"])[labels])
    learner.remove("gone")
    return learner


def test_an_export_runs_without_jcil(learner, tmp_path):
    learner.export(tmp_path / "deploy")
    packages = tmp_path / "packages"
    packages.mkdir()
    for name in ("jax", "jaxlib", "numpy", "scipy", "ml_dtypes", "opt_einsum", "flatbuffers", "PIL", "pillow"):
        for entry in Path(np.__file__).parent.parent.glob(f"{name}*"):
            (packages / entry.name).exists() or (packages / entry.name).symlink_to(entry)
    files = [layouts.write_image(tmp_path / f"{look}.png", look, 50, side) for look, side in ((2, 33), (3, 8))]

    def run(*arguments):
        environment = {"PYTHONPATH": str(packages), "JAX_PLATFORMS": "cpu", "PYTHONUTF8": "1"}
        return subprocess.run([sys.executable, "-S", *arguments], env=environment, cwd=tmp_path, capture_output=True)

    assert b"No module named 'jcil'" in run("-c", "import jcil").stderr
    rows = [line.split("\t") for line in run("deploy/predict.py", *files).stdout.decode().splitlines()]
    assert [row[1] for row in rows] == ["émeu", "007"]
    np.testing.assert_allclose([float(row[2]) for row in rows], learner.predict_proba(files).max(axis=1), atol=5e-3)

    exported = jax.export.deserialize(bytearray((tmp_path / "deploy/model.stablehlo").read_bytes()))
    assert {"cpu", "cuda", "tpu"} <= set(exported.platforms)
    assert exported.call(np.zeros((5, 9, 30, 3), np.uint8)).shape == (5, 3)
    assert json.loads((tmp_path / "deploy/export.json").read_bytes())["classes"] == learner.classes


@pytest.mark.parametrize("seed", range(8))
def test_resizing_is_pillows(seed):
    rng = np.random.default_rng(seed)
    view = View(int(rng.integers(4, 30)), int(rng.choice([1, 3])), rng.choice([1, 0.875, 0.6]), bool(seed % 2))
    view = replace(view, interpolation=("bilinear", "bicubic", "lanczos")[seed % 3])
    image = rng.integers(64, 192, size=(*rng.integers(5, 90, 2), 3), dtype=np.uint8)
    difference = jax.jit(resize, static_argnums=1)(image[None], view)[0] - view(image)[0].astype(int)
    assert np.abs(difference).max() <= 1
    assert abs(difference.mean()) < 0.1


def test_a_wrong_export_or_a_folder_of_other_files_is_refused(learner, tmp_path, monkeypatch):
    (tmp_path / "predict.py").write_text("mine")
    with pytest.raises(UserError, match="holds other files"):
        learner.export(tmp_path)
    monkeypatch.setattr("jcil.model.resize", lambda *arguments: resize(*arguments)[..., ::-1])
    with pytest.raises(UserError, match="differ from the model's"):
        learner.export(tmp_path / "deploy")
    assert not (tmp_path / "deploy").exists()
