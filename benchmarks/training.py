"""Each method's training, with its feed and augmentation, beside a bare PyTorch step of the same mathematics."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from statistics import harmonic_mean, median

import jax
import numpy as np
import torch

from benchmarks import torch_methods as theirs
from benchmarks.measuring import Row, best_seconds, write_photos
from benchmarks.torch_methods import CLASSES, OLD
from benchmarks.torch_step import timed_steps
from jcil import Learner, load_config
from jcil.data.examples import Examples, concatenate
from jcil.data.sampling import shuffled
from jcil.engine import devices
from jcil.engine.feed import Feed
from jcil.engine.loop import Monitor, PhaseRun
from jcil.engine.phase import Batch, State
from jcil.engine.progress import Progress
from jcil.methods import Task

# The config, the task to time, its batch on a CPU, and PyTorch's loss in each epoch of a cycle.
CASES = [
    ("fact_cifar100", 0, 256, [theirs.Fact]),
    ("fact_cub", 0, 16, [theirs.Fact]),
    ("lo2ln_ham10000", 1, 16, [theirs.Lo2ln, theirs.RestingLo2ln]),
    ("co2l_cifar10", 1, 32, [theirs.Co2l]),
    ("multilayer_cifar100", 0, 128, [theirs.Multilayer]),
    ("prototype_cifar100", 0, 256, [theirs.Prototype]),
    ("drift_cifar10", 1, 64, [theirs.Drift]),
    ("aper_digits", 0, 16, [theirs.Adapters]),
    ("finetune_cifar10", 0, 32, [theirs.Finetune]),
    ("er_cifar10", 0, 32, [theirs.Er]),
    ("derpp_cifar10", 0, 32, [theirs.Derpp]),
    ("icarl_cifar10", 1, 32, [theirs.Icarl]),
]
ADAPTED = {"data.image_size": 168, "model.precision": "mixed"}
ROUNDS, WARM_UP_EPOCHS = 5, 2


class AfterWarmUp(Monitor):
    """Leaves out the first epochs. The first step faults its memory in, and the second sometimes does so again."""

    def __init__(self, progress):
        self.progress, self.images, self.seconds = progress, 0, 0.0

    def epoch_ended(self, phase, terms, learning_rate, epoch):
        if epoch < WARM_UP_EPOCHS:
            self.images, self.seconds = self.progress.images, self.progress.seconds


def measure(scratch, *names):
    on_cpu = jax.default_backend() == "cpu"
    assert on_cpu != torch.cuda.is_available(), "JAX and PyTorch must both have the GPU, or neither."
    # PyTorch has a process of its own, so that neither side's threads or heap affect the other's.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as torch_process:
        for name, index, cpu_batch, losses in (case for case in CASES if not names or case[0] in names):
            method = Learner(
                load_config(name, {"model.weights": None} | (ADAPTED if name == "aper_digits" else {}))
            ).method
            size, steps = (cpu_batch, 1) if on_cpu else (method.setup.train.batch_size, 40)
            train = _our_training(method, index, size, steps, len(losses), scratch / name)
            shape = method.setup.model.backbone, size, method.setup.data.image_size
            steps_of = [partial(timed_steps, steps, loss, *shape) for loss in losses]
            ours, reference, ratio = _in_turns(train, steps_of, torch_process)
            yield Row(f"`{name}`, task {index}, batch {size}", f"{ours:,.0f} images/s", f"{reference:,.0f}", ratio)
            if name in ("fact_cifar100", "fact_cub", "co2l_cifar10"):
                spent, step = losses[0].views * _augmentation_seconds(method, size), size / ours
                yield Row("… its augmentation", f"{1e3 * spent:.1f} ms", f"the step {1e3 * step:.0f} ms", spent / step)


def _in_turns(train, torch_steps, torch_process):
    """Medians of both speeds and of their ratio. Taking turns cancels changes in the machine's speed."""
    rounds = []
    for _ in range(ROUNDS):
        reference = harmonic_mean([torch_process.submit(step).result() for step in torch_steps])
        rounds.append((ours := train(), reference, ours / reference))
    return map(median, zip(*rounds, strict=True))


def _our_training(method, index, size, steps, epochs, folder):
    """A function that trains through the engine, and returns the images a second."""
    view, rng, state = method.setup.data.training_view, np.random.default_rng(0), State()

    def task(number, count):
        classes = range(OLD, CLASSES) if number else range(OLD if index else CLASSES)
        images = rng.integers(256, size=(count, *view.shape), dtype=np.uint8)
        return Task(number, Examples.of(images, np.resize(classes, count)), classes.start, classes.stop)

    if index:
        state = method.end_task(method.begin_task(state, first := task(0, OLD)), first)
    current = task(index, size * steps)
    if view.size > 128:  # From JPEG files, decoded once as in a run.
        files = sorted(write_photos(folder, [0], size * steps, (500, 375)).rglob("*.jpg"))
        current = replace(current, examples=Examples.of(files, current.examples.labels))
    state = method.begin_task(state, current)
    phase = method.training(state, current)[0]
    phase = replace(phase, epochs=WARM_UP_EPOCHS + epochs, batch_size=size, sampler=shuffled(size * steps))
    feed = Feed(concatenate([current.examples, state.memory]), size * steps, view, None)

    def train():
        PhaseRun(phase, index, 0, progress := Progress(), watch := AfterWarmUp(progress), False).train(state, feed)
        return (progress.images - watch.images) / (progress.seconds - watch.seconds)

    return train


def _augmentation_seconds(method, size):
    images = np.random.default_rng(0).integers(256, size=(size, *method.setup.data.training_view.shape), dtype=np.uint8)
    batch = jax.device_put(Batch(images, None, None, np.ones(size, np.float32), None, None))
    augment = partial(jax.jit(method.augment, compiler_options=devices.compiler_options()), jax.random.key(0))
    return best_seconds(lambda: augment(batch).block_until_ready(), rounds=6)
