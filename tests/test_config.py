import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from jcil import Learner, UserError, default_config, load_config
from jcil.cli.overrides import add_overrides, parse
from jcil.config import DEFAULT_CONFIG, build_method, continued_config
from jcil.methods import Finetune
from jcil.options import flatten


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("augment.flip", "false", False),
        ("augment.flip", "True", True),
        ("augment.auto_augment", "None", None),
        ("augment.crop", "none", "none"),
        ("augment.area", "(0.5, 1)", (0.5, 1.0)),
        ("method.learning_rate", "1e-3", 0.001),
        ("method.scale", "8", 8.0),
        ("method.milestones", "0.5", (0.5,)),
        ("method.milestones", "()", ()),
        ("data.memory_budget", "2e9", 2_000_000_000),
        ("data.channels", "3", 3),
        ("data.source", "2024", "2024"),
        ("data.source", "my photos, sorted", "my photos, sorted"),
        ("scenario.shots", "none", None),
        ("scenario.class_order", "random", "random"),
        ("scenario.class_order", "2,0,1", (2, 0, 1)),
        ("scenario.class_order", "cat, dog", ("cat", "dog")),
        ("scenario.class_order", "['7', '3']", ("7", "3")),
    ],
)
def test_typed_text_is_read_by_the_keys_type(key, text, value):
    read = flatten(load_config("fact_cifar100", {key: text}))[key]
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("train.epoch", "3", "Did you mean train.epochs"),
        ("method.buffer_size", "3", "Unknown config key method.buffer_size"),
        ("train.epochs", "0", "train.epochs cannot be '0'. Expected `int` >= 1"),
        ("train.epochs", "2.5", "Expected `int`"),
        ("method.gamma", "nan", "method.gamma cannot be"),
        ("augment.flip", "maybe", "Expected `bool`"),
        ("augment.crop", "centre", "none, pad, random, resized"),
        ("augment.area", "1,0.5", "augment.area must"),
        ("data.mean", "1,2", "data.mean and data.std need"),
        ("model.backbone", "resnet-20", "Did you mean resnet20"),
        ("method.name", "FACT", "Unknown method.name FACT"),
    ],
)
def test_mistakes_are_named_in_one_line(key, text, message):
    with pytest.raises(UserError, match=message) as raised:
        load_config("fact_digits", {key: text})
    assert "\n" not in str(raised.value)


def test_command_line_spellings():
    arguments = ["--config.a=x=y", "--config.b", "false", "--config.c", "--config.d", "-1"]
    parser = argparse.ArgumentParser()
    add_overrides(parser)
    assert parse(parser, arguments).overrides == {"a": "x=y", "b": "false", "c": "true", "d": "-1"}


def test_a_config_is_copied_and_takes_paths_and_numpy_values():
    config = default_config("co2l")
    config.data.source, config.seed, config.scenario.class_order = Path("photos"), np.int64(3), np.arange(2)
    loaded = load_config(config, {"method.buffer_size": 500})
    assert (loaded.data.source, loaded.seed, loaded.scenario.class_order) == ("photos", 3, (0, 1))
    assert (config.method.buffer_size, loaded.method.buffer_size) == (200, 500)


def test_another_method_starts_from_its_own_defaults():
    config = load_config("fact_cub", {"method.name": "finetune"})
    assert (config.method, config.data.source) == (default_config("finetune").method, "cub200")


def test_a_typo_in_a_config_file_is_caught(tmp_path):
    (path := tmp_path / "mine.py").write_text("def get_config():\n    return {'train': {'batchsize': 8}}")
    with pytest.raises(UserError, match=r"Did you mean train\.batch_size"):
        load_config(path)
    with pytest.raises(UserError, match="Did you mean fact_cub"):
        load_config("configs/fact_cubs.py")


def test_a_saved_model_may_change_how_it_learns_but_not_what_it_stores():
    for method in ("finetune", "co2l", "lo2ln", "drift"):
        saved = default_config(method)
        assert continued_config(saved, {"method.learning_rate": "0.001"}).method.learning_rate == 0.001
    with pytest.raises(UserError, match="pooled_stages=2, which cannot change"):
        continued_config(default_config("multilayer"), {"method.pooled_stages": 3})


@dataclass(frozen=True)
class Penalty:
    weight: float = 1.0
    power: int = 2


@dataclass(frozen=True)
class Nested(Finetune):
    penalty: Penalty = Penalty(power=3)


def test_a_methods_nested_options_reach_it():
    config = load_config({"method": {"name": Nested}}, {"method.penalty.weight": "0.5"})
    assert build_method(load_config(config.to_dict())).penalty == Penalty(0.5, 3)
    with pytest.raises(UserError, match=r"Did you mean method\.penalty\.weight"):
        load_config(config, {"penalty.weight": 2})


def test_settings_without_a_method_or_backbone_change_the_default_learner():
    assert Learner({"seed": 1}).config == Learner(load_config(DEFAULT_CONFIG, {"seed": 1})).config
    assert Learner({"model": {"backbone": "resnet8"}}).config.method.name == "fact"
