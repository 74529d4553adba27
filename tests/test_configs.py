"""Every shipped config, on a small tree in its data set's real layout."""

import math
import re

import jax
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

from jcil.config import build_method, load_config, shipped_configs
from jcil.data.datasets import read_source
from jcil.data.examples import Examples
from jcil.engine import devices
from jcil.engine.phase import Batch, State
from jcil.engine.step import make_step, trained_params
from jcil.methods import Task
from tests import layouts
from tests.methods import rivals
from tests.support import THOROUGH

TASK_SIZES = {
    "cifar100": [60] + [5] * 8,
    "mini_imagenet": [60] + [5] * 8,
    "cub": [100] + [10] * 10,
    "imagenet100": [60] + [5] * 8,
    "imagenet1000": [600] + [50] * 8,
    "cch5000": [4, 1, 1, 1, 1],
    "ham10000": [3, 1, 1, 1, 1],
    "eyepacs": [3, 1, 1],
    "cifar10": [2] * 5,
    "tiny_imagenet": [20] * 10,
    "rmnist": [10] * 20,
    **dict.fromkeys(["cifar100_b0", "cifar100_vit"], (10,) * 10),
    **dict.fromkeys(["imagenet_r_vit", "imagenet_a_vit", "cub_vit"], (20,) * 10),
    "cifar100_b50": [50] + [10] * 5,
}


BENCHMARKS = [name for name in shipped_configs() if not name.startswith(("frozen", "probe"))]
# The rivals' steps are run for real in test_rivals.py.
TRAINED = [name for name in BENCHMARKS if not name.startswith(tuple(f"{method}_" for method in rivals.SETTINGS))]


@pytest.mark.parametrize("name", BENCHMARKS)
def test_the_scenario_is_the_papers(name, tmp_path_factory):
    setup = build_method(config := load_config(name)).setup
    source, sizes = setup.data.source, [*TASK_SIZES.get(name.removeprefix(f"{config.method.name}_"), [6, 2, 2])]
    options = {"processed": True} if source == "eyepacs" else {}
    if not (folder := tmp_path_factory.getbasetemp() / f"layout_{source}").exists():
        folder.mkdir()
        layouts.WRITERS[source](folder, train=8 if sum(sizes) < 10 else 5, test=2 if sum(sizes) < 10 else 1, **options)
    tasks = setup.scenario.tasks(read_source(source, folder, setup.seed), setup.seed)
    assert [len(task.classes) for task in tasks] == sizes
    assert tasks[-1].test.decode(setup.data.evaluation_view).images.shape[1] == setup.data.image_size


def abstract_steps(name, monkeypatch, sharding=None):
    """Each step that a config trains with in tasks 0 and 1, and its arguments, at full size."""

    def no_features(function, state, examples, view, is_mixed=False):
        images = jax.ShapeDtypeStruct((len(examples), *view.shape), np.uint8)
        yield np.ones(jax.eval_shape(function, state, images).shape, np.float32)

    monkeypatch.setattr("jcil.methods.base.map_images", no_features)
    method, state = build_method(load_config(name, {"model.weights": None})), State()
    shape = method.setup.data.training_view.shape
    for index in range(2):
        task = Task(
            index, Examples.of(np.zeros((2, *shape), np.uint8), [2 * index, 2 * index + 1]), 2 * index, 2 * index + 2
        )
        state = method.begin_task(state, task)
        for phase in method.training(state, task):
            state, rows = phase.prepare(state) if phase.prepare else state, phase.batch_size
            columns = [
                ((rows, *shape), "uint8"),
                *(((rows,), dtype) for dtype in ("int32", "int32", "float32", "bool", "bool")),
            ]
            batch = Batch(*(jax.ShapeDtypeStruct(*column) for column in columns))
            optimizer = jax.eval_shape(phase.optimizer(1.0).init, trained_params(state, phase.trains))
            for loss in {phase.loss(0), phase.loss(phase.epochs - 1)}:
                step = make_step(loss, phase.optimizer, phase.trains, sharding or devices.replicated())
                yield (step, (state.for_device(), optimizer, batch, jax.random.key(0), np.int32(0), np.float32(0.1)))
        state = method.end_task(state, task)


@pytest.mark.parametrize("name", TRAINED)
def test_every_step_returns_the_state_that_it_was_given(name, monkeypatch):
    steps = list(abstract_steps(name, monkeypatch))
    assert steps
    for step, arguments in steps:
        *states, terms = jax.eval_shape(step, *arguments)
        before, after = (jax.tree.map(lambda x: (x.shape, x.dtype), list(tree)) for tree in (arguments[:2], states))
        assert before == after
        assert terms.names[0] == "loss"


# Lowering takes seconds for each step, so CI keeps one config for each main method.
@pytest.mark.parametrize(
    "name", TRAINED if THOROUGH else ["fact_cifar100", "lo2ln_ham10000", "co2l_cifar10", "drift_cifar10"]
)
def test_every_step_lowers_for_eight_tpus(name, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    mesh = AbstractMesh((8,), ("data",), axis_types=(AxisType.Auto,))
    whole, by_rows = NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("data"))

    def placed(tree, sharding):
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree)

    for step, arguments in abstract_steps(name, monkeypatch, whole):
        placements = [by_rows if isinstance(argument, Batch) else whole for argument in arguments]
        exported = jax.export.export(step, platforms=["tpu"])(*map(placed, arguments, placements))
        assert (exported.platforms, exported.nr_devices) == (("tpu",), 8)
        assert "bf16" in exported.mlir_module()


@pytest.mark.parametrize("name", ["fact_cifar100", "fact_cub", "lo2ln_eyepacs"][: None if THOROUGH else 1])
def test_a_tpus_step_indexes_no_pixels(name, monkeypatch):
    """A TPU is slow at gathers and scatters. What remains picks each image's settings, or its partner for mixup."""
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    make_step.cache_clear()
    step, arguments = next(abstract_steps(name, monkeypatch))
    text = step.trace(*arguments).lower(lowering_platforms=("tpu",)).as_text()
    pattern = r'"stablehlo\.(?:gather|scatter)".*?: \(tensor<[^>]*>, tensor<((?:\d+x)*)\d+xi32>'
    accesses = sum(math.prod(map(int, shape.split("x")[:-1])) for shape in re.findall(pattern, text, re.DOTALL))
    print(f"{name}: {accesses:,} indexed accesses")
    assert 0 < accesses < 100 * len(arguments[2].labels)
