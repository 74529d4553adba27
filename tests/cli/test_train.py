import json
import subprocess
import sys

import pytest

from jcil.cli import main
from tests.support import finish, start, train_command


def test_the_demo_learns_the_digits(tmp_path):
    out, _ = finish(start(train_command("fact_digits", tmp_path)))
    accuracy = json.loads((tmp_path / "results.json").read_text())["summary"]["last_accuracy"]
    assert accuracy >= 80
    assert f"Last accuracy {accuracy:.1f}" in out
    assert [line.split()[:2] for line in out.splitlines()[:4]] == [
        ["task", "classes"],
        ["0", "6"],
        ["1", "8"],
        ["2", "10"],
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: --config"),
        ("--config fact_digit", "Did you mean fact_digits?"),
        ("--config fact_digits --epochs 3", "Unknown argument --epochs"),
        ("--config fact_digits --config.train.bach_size=3", "Did you mean train.batch_size?"),
        ("--config fact_digits --config.data.source=no/such/folder", "not a known data set, a folder or a file"),
        ("--config fact_digits --config.scenario.shots=500", "scenario.shots is 500"),
        ("--config fact_digits --config.scenario.base_classes=1", "nothing to tell apart"),
        ("--config fact_cifar100 --config.data.source=digits", "base_classes is 60, but there are only 10"),
        ("--config lo2ln_digits --config.scenario.rotations=2", "this task brings none"),
        ("--config fact_mini_imagenet", "miniimagenet"),
        ("--config fact_digits --processes 2", "go together"),
    ],
)
def test_a_mistake_is_refused_in_a_line_or_two_before_anything_is_written(
    arguments, message, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert main(["train", *arguments.split()]) == 2
    err = capsys.readouterr().err
    assert message in err
    assert len(err.splitlines()) <= 2
    assert not list(tmp_path.iterdir())


def test_help_does_not_load_jax():
    command = [sys.executable, "-X", "importtime", "-m", "jcil.train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--init-from" in done.stdout
    assert " jax" not in done.stderr
