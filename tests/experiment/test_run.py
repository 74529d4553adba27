import json
import shutil
import struct

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

from jcil import DivergenceError, Learner, UserError, load_config, run_experiment
from jcil.engine.loop import PhaseRun
from jcil.store.model_folder import without_paths
from tests import layouts
from tests.support import assert_identical


@pytest.fixture(scope="module")
def config(settings):
    return load_config("co2l_digits", settings | {"method.buffer_size": 6, "method.probe_epochs": 3})


@pytest.fixture(scope="module")
def finished(config, tmp_path_factory):
    run_experiment(config, workdir := tmp_path_factory.mktemp("finished"))
    return workdir


def read_results(workdir):
    return json.loads((workdir / "results.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def test_results_have_the_documented_form_and_the_saved_model_scores_them(finished, photos):
    results = read_results(finished)
    assert (results["format"], results["devices"]) == (1, ["cpu"])
    assert [len(row) for row in results["accuracy_matrix"]] == [1, 2]
    last = results["tasks"][1]
    assert " ".join(last) == (
        "task classes accuracy balanced_accuracy task_il_accuracy base_accuracy new_accuracy harmonic_mean "
        "recall top5_accuracy train_loss train_seconds images_per_second parameters trainable_parameters stored_bytes"
    )
    assert last["classes"] == ["class2", "class3"]
    model, paths = Learner.load(finished / "model"), sorted((photos / "test").glob("*/*.png"))
    right = model.predict(paths) == [path.parent.name for path in paths]
    assert results["summary"]["last_accuracy"] == pytest.approx(100 * right.mean())
    assert last["recall"] == pytest.approx(dict(zip(model.classes, 100 * right.reshape(4, 3).mean(1), strict=True)))
    assert last["stored_bytes"] == model.stored_bytes
    assert without_paths(load_config(finished / "config.json").to_dict()) == model.config.to_dict()


def test_events_hold_every_term_the_rate_and_the_accuracies(finished):
    (path,) = (finished / "events").iterdir()
    records, scalars = path.read_bytes(), {}
    while records:
        (length,) = struct.unpack("<Q", records[:8])
        for value in Event.FromString(records[12 : 12 + length]).summary.value:
            scalars.setdefault(value.tag, []).append(value.simple_value)
        records = records[16 + length :]
    tasks = read_results(finished)["tasks"]
    assert [len(scalars[f"task1/contrast/{name}"]) for name in ("supcon", "ird", "learning_rate")] == [4] * 3
    assert scalars["task1/contrast/loss"][-1] == pytest.approx(tasks[1]["train_loss"])
    assert scalars["test/accuracy"] == pytest.approx([task["accuracy"] for task in tasks])


def test_a_finished_run_is_only_read(config, finished):
    before = contents(finished)
    assert run_experiment(load_config(config, {"data.memory_budget": 0}), finished) == read_results(finished)
    assert contents(finished) == before


def test_another_config_or_other_data_is_refused_with_the_difference(config, finished, photos, tmp_path):
    before = contents(finished)
    with pytest.raises(UserError, match=r"train\.epochs is 4 there, 5 here"):
        run_experiment(load_config(config, {"train.epochs": 5}), finished)

    moved = load_config(config, {"data.source": shutil.copytree(photos, tmp_path / "moved")})
    assert run_experiment(moved, finished) == read_results(finished)
    layouts.write_image(tmp_path / "moved/train/class3/0.png", 3, 99)
    with pytest.raises(UserError, match="training images or classes of task 1 differ"):
        run_experiment(moved, finished)
    assert contents(finished) == before


def test_a_finished_run_does_not_take_on_a_task_that_its_model_would_lack(settings, tmp_path):
    layouts.write_folders(data := tmp_path / "data", classes=2, train=9, test=3)
    config = load_config("fact_digits", settings | {"data.source": data, "method.capacity": 4})
    run_experiment(config, tmp_path / "run")
    layouts.write_folders(data, classes=4, train=9, test=3)
    with pytest.raises(UserError, match="ended after task 0, and this data goes on to task 1"):
        run_experiment(config, tmp_path / "run")


@pytest.mark.parametrize("name", ["results.json", "model/mine.txt"])
def test_a_folder_of_other_files_is_left_alone(config, tmp_path, name):
    layouts.write_lines(tmp_path / name, ["{}"])
    with pytest.raises(UserError, match="another"):
        run_experiment(config, tmp_path)
    assert contents(tmp_path) == {tmp_path / name: b"{}\n"}


def test_init_from_skips_task_0_and_gives_the_same_run(config, finished, tmp_path, capsys):
    other = load_config(config, {"method.buffer_size": 4, "method.ird_weight": 0, "train.epochs": 2})
    run_experiment(other, tmp_path / "reused", init_from=finished)
    assert "task 0 contrast" not in capsys.readouterr().err
    run_experiment(other, tmp_path / "whole")
    assert_identical(*(Learner.load(tmp_path / name / "model").state.to_tree() for name in ("reused", "whole")))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method.temperature": 0.3}, "temperature is 0.2 there, 0.3 here"),
        ({"scenario.base_classes": 3}, "other images"),
    ],
)
def test_init_from_refuses_another_task_0(config, finished, tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        run_experiment(load_config(config, change), tmp_path, init_from=finished)


def test_divergence_stops_at_once_and_keeps_the_last_good_checkpoint(config, finished, tmp_path, monkeypatch):
    rate = PhaseRun._rate
    monkeypatch.setattr(PhaseRun, "_rate", lambda run, step: np.inf if (run.task, step) == (1, 5) else rate(run, step))
    with pytest.raises(DivergenceError, match="task 1, phase contrast, epoch 2, step 2"):
        run_experiment(load_config(config, {"train.checkpoint_seconds": 1e-9}), tmp_path)
    assert len(read_results(tmp_path)["tasks"]) == 1

    monkeypatch.undo()
    run_experiment(config, tmp_path)
    assert_identical(*(Learner.load(folder / "model").state.to_tree() for folder in (tmp_path, finished)))


def test_a_run_in_a_bucket_resumes(config, finished, bucket, monkeypatch, capsys):
    monkeypatch.setattr("jcil.store.lock._HEARTBEAT_SECONDS", 0.1)
    rate = PhaseRun._rate
    with monkeypatch.context() as patch, pytest.raises(DivergenceError):
        patch.setattr(PhaseRun, "_rate", lambda run, step: np.inf if run.task else rate(run, step))
        run_experiment(config, "gs://runs/first")
    run_experiment(config, "gs://runs/first")
    assert "Continuing from a checkpoint: task 1, step 0" in capsys.readouterr().err
    assert_identical(*(Learner.load(f"{folder}/model").state.to_tree() for folder in ("gs://runs/first", finished)))
    assert sorted(bucket.ls("runs/first/checkpoints", detail=False)) == [
        f"runs/first/checkpoints/{name}" for name in ("1", "2", "task0")
    ]
    assert bucket.du("runs/first/events") > 1000
    assert not bucket.exists("runs/first/.lock")


def test_rotated_domains_are_all_tested(photos, tmp_path):
    small = {"data.source": photos, "data.image_size": 16, "scenario.rotations": 3, "method.buffer_size": 30}
    short = {"train.base_epochs": 1, "train.epochs": 1, "method.probe_epochs": 1}
    results = run_experiment(load_config("co2l_rmnist", small | short), tmp_path)
    assert results["summary"]["last_accuracy"] == pytest.approx(np.mean(results["accuracy_matrix"][2]))
    model = Learner.load(tmp_path / "model")
    assert (len(model.classes), set(model.state.memory.domains)) == (4, {0, 1, 2})
