"""Small configs and data that many tests share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import jax
import numpy as np
import pytest

from jcil import UserError, load_config
from jcil.backbones.pretrained import Checkpoint
from jcil.data.images.decode import decode
from tests import layouts

ROOT = Path(__file__).parent.parent
METHODS = ("fact", "lo2ln", "co2l")
# Set JCIL_THOROUGH=1 for the long form of the tests that have one.
THOROUGH = bool(os.environ.get("JCIL_THOROUGH"))
TINY = {"data.image_size": 8, "train.base_epochs": 4, "train.epochs": 4, "train.batch_size": 16}


def golden(function):
    """The reference cases of a function, computed by the authors' code in float64."""
    files = sorted((ROOT / "tests/golden").glob("*.json"))
    cases = [case for file in files for case in json.loads(file.read_text()) if case["function"] == function]
    assert cases
    return [({name: _array(value) for name, value in c["inputs"].items()}, c["expected"]) for c in cases]


def _array(value):
    return np.array(value) if isinstance(value, list) else value


def relative_error(actual, expected):
    return np.abs(np.asarray(actual) - expected).max() / np.abs(expected).max()


def tiny_config(method, **overrides):
    """Keys are written with `__` for the dot."""
    return load_config(f"{method}_digits", TINY | {key.replace("__", "."): v for key, v in overrides.items()})


def pictures(classes, count=10, first=0, side=8):
    """`count` easily told images of each class, and their labels."""
    rows = [(label, index) for label in classes for index in range(first, first + count)]
    return np.stack([layouts.pixels(*row, side) for row in rows]), np.array([label for label, _ in rows])


def assert_identical(tree, other):
    assert jax.tree.structure(tree) == jax.tree.structure(other)
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), tree, other)


def train_command(config, workdir, settings=(), *flags):
    keys = [f"--config.{key}={value}" for key, value in dict(settings).items()]
    return [sys.executable, "-m", "jcil.train", "--config", config, "--workdir", str(workdir), *keys, *flags]


def start(command, devices=1):
    flags = f"{os.environ['XLA_FLAGS']} --xla_force_host_platform_device_count={devices}"
    return subprocess.Popen(
        command, env=os.environ | {"XLA_FLAGS": flags}, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finish(process, status=0):
    """The process's standard output and error, once it has ended with that status."""
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err


# A frozen network needs no training, and so makes the quickest model. Random weights tell these images apart.
FROZEN = {"method.name": "frozen", "method.random_weights": True, "model.backbone": "resnet8", "data.image_size": 8}
PROBE = FROZEN | {"method.name": "probe", "data.image_size": 16}


def write_classes(folder, classes, count=5, first=0, suffix=".png"):
    """`classes` gives each name the number of its look."""
    for name, look in classes.items():
        for index in range(first, first + count):
            layouts.write_image(folder / name / f"{index}{suffix}", look, index)
    return folder


def snapshot(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def open_image(image, at_least=None):
    return decode(image, at_least).image


def require_weights(name):
    """Skips only where the hub gives no answer. If it answers that there is no such model, the test fails."""
    try:
        Checkpoint(name).commit()
    except UserError as error:
        is_unanswered = isinstance(error.__cause__, huggingface_hub.errors.LocalEntryNotFoundError)
        if not is_unanswered or isinstance(error.__cause__.__cause__, huggingface_hub.errors.HfHubHTTPError):
            raise
        pytest.skip("Hugging Face cannot be reached")
