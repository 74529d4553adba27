"""`jcil learn` with a five-image class, start-up included, on large models of the default learner.

    python -m benchmarks.probe_scaling

The models' feature vectors are drawn at random around their classes' means, so that no large set must be embedded.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from jcil import Learner, load_config
from jcil.methods import Probe


@dataclass(frozen=True)
class Drawn(Probe):
    def embed(self, state, examples, features=None):
        rng = np.random.default_rng(len(examples))
        means = rng.standard_normal((examples.labels.max() + 1, 2688), np.float32) / 12
        for start in range(0, len(examples), 1024):
            labels = examples.labels[start : start + 1024]
            yield (means[labels] + rng.standard_normal((len(labels), 2688), np.float32)) / 20


def build(folder, images, classes):
    rng, learner = np.random.default_rng(0), Learner(load_config("probe_dinov2", {"data.memory_budget": 0}))
    learner.method = Drawn(learner.method.setup)
    learner.configure = lambda config: None
    learner.learn(rng.integers(256, size=(images, 4, 4, 3), dtype=np.uint8), np.arange(images) % classes)
    learner.save(folder)


def add_a_class(folder):
    """Its seconds and its peak memory in GB."""
    started = time.monotonic()
    command = [Path(sys.executable).with_name("jcil"), "learn", folder / "model", folder / "data"]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0)
    assert not status
    return time.monotonic() - started, usage.ru_maxrss / 1e6


if __name__ == "__main__" and sys.argv[1:]:  # In a process of its own, whose memory is not inherited.
    build(sys.argv[1], *map(int, sys.argv[2:]))
elif __name__ == "__main__":
    for images, classes in ((100, 10), (10_000, 10), (100_000, 100), (50_000, 10_000)):
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(name)).joinpath("data/new").mkdir(parents=True)
            for index in range(5):
                Image.effect_noise((200, 200), 40).save(folder / f"data/new/{index}.jpg")
            subprocess.run(
                [sys.executable, "-m", __spec__.name, folder / "model", str(images), str(classes)], check=True
            )
            print(
                f"{images:,} images in {classes:,} classes:",
                "{:.1f} s, {:.1f} GB".format(*add_a_class(folder)),
                flush=True,
            )
