"""A few steps of each paper's method on this machine's devices, beside the same steps on a plain CPU.

Run as a module, it prints the plain CPU's losses.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from typing import NamedTuple

import jax
import numpy as np

from jcil import __version__
from jcil.config import load_config
from jcil.data.examples import Examples
from jcil.engine import devices
from jcil.engine.loop import Monitor
from jcil.engine.progress import Progress
from jcil.learner import Learner
from jcil.ops import processor
from jcil.ops.convolution import portable
from jcil.ops.cores import cores

_PAPERS = {"fact": "fact_cifar100", "lo2ln": "lo2ln_cch5000", "co2l": "co2l_cifar10"}
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "pillow")
_COMPARED_STEPS, _STEPS = 5, 30
# An accelerator computes in bfloat16.
_CPU_TOLERANCE, _TOLERANCE = 0.005, 0.05


class Finding(NamedTuple):
    """`difference` is the largest between the losses, as a share of the CPU's."""

    method: str
    difference: float
    config: str
    images_per_second: float

    @property
    def agrees(self) -> bool:
        return self.difference < (_CPU_TOLERANCE if jax.default_backend() == "cpu" else _TOLERANCE)

    def __str__(self) -> str:
        return (
            f"{self.method:6} {'ok' if self.agrees else 'WRONG':6} losses within {self.difference:.2%} of a plain "
            f"CPU's; {self.images_per_second:,.0f} images/s as in {self.config}"
        )


def machine() -> str:
    devices.prepare_process()
    kinds = ", ".join(f"{count} x {kind}" for kind, count in Counter(devices.describe()).items())
    lines = [
        f"jcil {__version__}, Python {platform.python_version()}, {platform.platform()}",
        ", ".join(f"{name} {metadata.version(name)}" for name in _LIBRARIES),
        f"Devices: {kinds}; {cores()} cores; bfloat16 is {'fast' if processor.has_fast_bfloat16() else 'not used'}",
    ]
    if jax.default_backend() == "cpu" and shutil.which("nvidia-smi"):
        lines.append("This machine has NVIDIA's driver, but JAX sees no GPU. Install jcil's cuda extra.")
    return "\n".join(lines)


def examine() -> Iterator[Finding]:
    """A CPU is timed on the small networks that are compared, and an accelerator on the papers' own."""
    command, environment = [sys.executable, "-m", __name__], os.environ | {"JAX_PLATFORMS": "cpu"}
    expected = json.loads(subprocess.check_output(command, env=environment))
    for method, paper in _PAPERS.items():
        losses, speed = _train(config := f"{method}_digits", _STEPS)
        difference = float(np.abs(np.divide(losses, expected[method]) - 1).max())
        if jax.default_backend() != "cpu":
            _, speed = _train(config := paper, _STEPS)
        yield Finding(method, difference, config, speed)


def _train(config: str, steps: int) -> tuple[list[float], float]:
    """The first losses of task 0's main phase on generated images, and its images a second."""
    # A low rate keeps rounding from growing.
    settings = {"model.weights": None, "train.base_epochs": _STEPS, "method.learning_rate": 0.002}
    learner = Learner(load_config(config, settings), verbose=False)
    setup, rng, losses = learner.method.setup, np.random.default_rng(0), list[float]()
    labels = np.arange(setup.train.batch_size) % 4
    images = rng.integers(128, size=(len(labels), *setup.data.training_view.shape)) + 40 * labels[:, None, None, None]

    class Watch(Monitor):
        def epoch_ended(self, phase: str, terms: dict[str, float], learning_rate: float, epoch: int) -> None:
            losses.append(terms["loss"])
            if len(losses) == _COMPARED_STEPS:  # The first steps are slower.
                progress[0].images, progress[0].seconds = 0, 0.0
            if len(losses) == steps:
                raise _Enough

    progress = list[Progress]()
    with suppress(_Enough):
        learner.learn_examples(Examples.of(images.astype(np.uint8), labels), range(4), Watch(), progress)
    return losses[:_COMPARED_STEPS], progress[0].images_per_second


class _Enough(Exception):
    pass


if __name__ == "__main__":
    with portable():
        print(json.dumps({method: _train(f"{method}_digits", _COMPARED_STEPS)[0] for method in _PAPERS}))
