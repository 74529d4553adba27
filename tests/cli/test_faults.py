"""What the command says, and its exit status, when something other than jcil fails."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import jax.numpy as jnp
import pytest
from gcsfs.retry import HttpError

from jcil.methods import Frozen
from jcil.store import lock
from tests.support import FROZEN, finish, start, train_command


@pytest.fixture
def train(jcil):
    Path("frozen.json").write_text(json.dumps(FROZEN))
    return lambda *flags, status: jcil("train", "--config=frozen.json", *flags, status=status)


@pytest.mark.parametrize("name", ["config.json", "checkpoints"])
@pytest.mark.parametrize(
    ("error", "status", "advice"),
    [
        (HttpError({"code": 503, "message": "Backend Error"}), 75, "same command"),
        (HttpError({"code": 429, "message": "Rate limit"}), 75, "same command"),
        (aiohttp.ServerDisconnectedError(), 75, "same command"),
        (HttpError({"code": 401, "message": "Anonymous caller"}), 2, "Anonymous caller"),
    ],
)
def test_a_bucket_that_fails(train, bucket, monkeypatch, name, error, status, advice):
    def failing(self, path, mode="rb", **options):
        if name in path and "w" in mode:
            raise error
        return opened(self, path, mode, **options)

    opened = type(bucket)._open
    monkeypatch.setattr(lock, "_HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(type(bucket), "_open", failing)
    assert advice in train("--workdir=gs://b/run", status=status)


@dataclass(frozen=True)
class Greedy(Frozen):
    def features(self, state, images):
        return jnp.sort(jnp.arange(2**45) * images.mean())[: len(images), None]


def test_running_out_of_memory_names_the_keys(train):
    said = train(f"--config.method.name={__file__}:Greedy", "--config.method.random_weights=true", status=2)
    assert "Out of memory" in said and "train.batch_size" in said


def test_a_missing_accelerator_is_no_crash(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "rocm,cpu")
    _, err = finish(start(train_command("fact_digits", tmp_path)), 2)
    assert "Check the driver" in err and "Traceback" not in err


def test_tfds_without_array_record_as_on_windows(jcil, train, monkeypatch):
    monkeypatch.setitem(sys.modules, "array_record", None)
    assert "no build for Windows" in train("--config.data.source=tfds:mine", status=2)
    assert "no build for Windows" in jcil("pack", "digits", "mine", status=2)
