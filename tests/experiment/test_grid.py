import json
import re

import pytest

from jcil import load_config
from jcil.errors import UserError
from jcil.experiment.grid import plan_sweep


def names(*configs, **axes):
    return [run.name for run in plan_sweep(configs or ["fact_digits"], **axes)]


def test_every_combination_is_planned_once_and_options_go_to_the_methods_that_have_them():
    assert names("fact_digits", "co2l_digits", seeds=[0, 1], vary={"method.gamma": [0.5, "5e-1", 1]}) == [
        f"{name},seed={seed}"
        for seed in (0, 1)
        for name in ("fact_digits,method.gamma=0.5", "co2l_digits", "fact_digits,method.gamma=1.0")
    ]


def test_orders():
    runs = plan_sweep(["lo2ln_cch5000"], orders=["own", "fixed", 7, "2,0,1"])
    assert [(run.config.scenario.class_order, run.config.scenario.order_seed) for run in runs] == [
        ((2, 3, 0, 4, 5, 6, 7, 1), None),
        ("fixed", None),
        ("random", 7),
        ((2, 0, 1), None),
    ]
    assert runs[3].name == "lo2ln_cch5000,scenario.class_order=2+0+1,seed=1993"


def test_a_run_keeps_its_name_in_any_grid():
    gamma = load_config("fact_digits").method.gamma
    assert names() == names(seeds=[0], orders=["fixed"], vary={"method.gamma": [gamma]}, overrides={"data.dir": "d"})
    assert names(overrides={"method.gamma": "5e-1"}) == names(vary={"method.gamma": [0.5]}) != names()
    assert len(names(vary={"data.memory_budget": [0, None]})) == 2


def test_the_method_itself_can_vary():
    assert names(vary={"method.name": ["fact", "finetune"], "method.gamma": [0.5]}) == [
        "fact_digits,method.gamma=0.5,seed=0",
        "fact_digits,method.name=finetune,seed=0",
    ]


def test_names_are_safe_and_distinct():
    sources = ["../a b", "../a:b", "../A b", "x" * 300, "x" * 301]
    planned = set(names(vary={"data.source": sources}))
    assert len(planned) == len(sources)
    assert all(re.fullmatch(r"[a-z0-9_.,=+-]{1,160}", name) for name in planned)


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"vary": {"method.gama": [1]}}, "has the option method.gama. Did you mean method.gamma"),
        ({"vary": {"train.epoch": [1]}}, "Did you mean train.epochs"),
        ({"vary": {"train.epochs": [1, -1]}}, "fact_digits: train.epochs cannot be"),
        ({"vary": {"train.epochs": []}}, "at least one value"),
        ({"seeds": [0, 1], "overrides": {"seed": 2}}, "sets seed in two ways"),
    ],
)
def test_mistakes_are_found_before_anything_runs(axes, message):
    with pytest.raises(UserError, match=message):
        names(**axes)


def test_two_configs_of_one_name_are_refused(tmp_path):
    (other := tmp_path / "fact_digits.json").write_text(json.dumps({"train": {"epochs": 3}}))
    with pytest.raises(UserError, match="would share their folders"):
        names("fact_digits", other)


def test_a_long_name_keeps_its_seed():
    (run,) = plan_sweep(["fact_digits"], seeds=[7], overrides={"data.source": "a" * 200})
    assert ",seed=7-" in run.name and len(run.name) < 170
