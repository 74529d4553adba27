"""Real processes: killed, signalled, short of disk, on several devices and on several hosts."""

import json
import signal
import socket
import sys
import time

import jax
import numpy as np
import pytest

from jcil import Learner, UserError, load_config, run_experiment
from jcil.engine.hosts import bind_address
from tests.support import METHODS, THOROUGH, assert_identical, finish, start, train_command

OFTEN = {"train.checkpoint_seconds": 0.001}
KILLS = 20 if THOROUGH else 2
KILLED_RUNS = (
    [(method, budget) for method in METHODS for budget in (None, 0)]
    if THOROUGH
    else [("fact", None), ("lo2ln", 0), ("co2l", None)]
)


@pytest.fixture(scope="module")
def settings(settings):
    # A high rate turns rounding into large differences within a few steps.
    return settings | {"method.learning_rate": 0.002}


@pytest.fixture(scope="module")
def unbroken(settings, tmp_path_factory):
    """The work directory of FACT's run on one device."""
    run_experiment(load_config("fact_digits", settings), workdir := tmp_path_factory.mktemp("unbroken"))
    return workdir


def state(workdir):
    return Learner.load(workdir / "model").state.to_tree()


def scores(workdir):
    tasks = json.loads((workdir / "results.json").read_text())["tasks"]
    return [(task["recall"], task["train_loss"]) for task in tasks]


def assert_close(workdir, other):
    """Loosely: rounding now and then tips a ReLU, and that changes a whole gradient by a percent."""
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-2),
        (state(workdir), scores(workdir)),
        (state(other), scores(other)),
    )


def newest_checkpoint(workdir):
    names = [path.name for path in workdir.glob("checkpoints/*")]
    return max((int(name) for name in names if name.isdecimal()), default=0)


def await_checkpoints(process, workdir, count):
    """Returns once `count` more have been written, which is usually within the next save."""
    wanted, deadline = newest_checkpoint(workdir) + count, time.monotonic() + 200
    while newest_checkpoint(workdir) < wanted:
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize(("method", "budget"), KILLED_RUNS)
def test_a_killed_run_ends_bit_for_bit_as_an_unbroken_one(method, budget, settings, tmp_path_factory, tmp_path):
    settings = settings | OFTEN | {"train.base_epochs": 2 * KILLS, "train.epochs": 2 * KILLS}
    run_experiment(load_config(f"{method}_digits", settings), expected := tmp_path_factory.mktemp("unbroken"))
    settings["data.memory_budget"] = budget
    rng, inside_a_save = np.random.default_rng(0), 0
    # One kill in each of equal stretches of the run, short of its very end.
    for number in (np.arange(KILLS) + rng.random(KILLS)) / KILLS * (newest_checkpoint(expected) - 4):
        process = start(train_command(f"{method}_digits", tmp_path, settings))
        await_checkpoints(process, tmp_path, max(number - newest_checkpoint(tmp_path), 1))
        time.sleep(rng.uniform(0, 0.05))
        process.kill()
        finish(process, -signal.SIGKILL)
        inside_a_save += any(tmp_path.glob("checkpoints/*tmp*"))
    print(f"{method}, budget {budget}: {inside_a_save} of {KILLS} kills fell inside a save")
    run_experiment(load_config(f"{method}_digits", settings), tmp_path)
    assert_identical(state(tmp_path), state(expected))
    assert scores(tmp_path) == scores(expected)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_a_second_process_is_kept_out(number, settings, tmp_path):
    endless = settings | {"train.base_epochs": 100_000}
    process = start(train_command("fact_digits", tmp_path, endless))
    try:
        while not (tmp_path / "events").exists():
            assert process.poll() is None
            time.sleep(0.1)
        with pytest.raises(UserError, match="Another process is using"):
            run_experiment(load_config("fact_digits", endless), tmp_path)
    finally:
        process.send_signal(number)
    assert "Saved" in finish(process, 128 + number)[1]
    assert (tmp_path / "checkpoints/1").exists()


def test_a_failed_write_leaves_the_last_checkpoint_whole(settings, unbroken, tmp_path):
    command = train_command("fact_digits", tmp_path, settings | OFTEN)
    await_checkpoints(process := start(command), tmp_path, 2)
    process.terminate()
    finish(process, 143)
    # A limit on the size of files fails writes as a full disk does.
    _, err = finish(start(["bash", "-c", 'ulimit -f 16; exec "$@"', "-", *command]), 2)
    assert "checkpoints: File too large" in err
    assert "Traceback" not in err
    _, err = finish(start(command))
    assert "Continuing from a checkpoint" in err
    assert "damaged" not in err
    assert_identical(state(tmp_path), state(unbroken))


def test_a_run_moves_from_four_devices_to_one_and_back(settings, unbroken, tmp_path):
    command = train_command("fact_digits", tmp_path, settings | OFTEN)
    for devices in (4, 1):
        await_checkpoints(process := start(command, devices), tmp_path, 2)
        process.terminate()
        finish(process, 143)
    finish(start(command, 4))
    assert json.loads((tmp_path / "results.json").read_text())["devices"] == ["cpu"] * 4
    assert_close(tmp_path, unbroken)


def test_one_step_on_four_devices_is_the_step_on_one(tmp_path):
    for devices in (1, 4):
        finish(start([sys.executable, "-m", "tests.one_step", str(tmp_path / str(devices))], devices))
    for method in METHODS:
        one, four = (Learner.load(tmp_path / count / method).state.to_tree() for count in "14")
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), one, four)


def start_hosts(command):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    return [start([*command, f"--coordinator={address}", "--processes=2", f"--process-id={i}"]) for i in range(2)]


@pytest.mark.parametrize(
    ("method", "budget"), [("co2l", None), ("fact", 0), ("lo2ln", None)][: None if THOROUGH else 2]
)
def test_two_hosts_resume_after_a_kill_to_the_results_of_one(method, budget, settings, tmp_path):
    finish(start(train_command(f"{method}_digits", alone := tmp_path / "alone", settings), devices=2))
    command = train_command(
        f"{method}_digits", both := tmp_path / "both", settings | OFTEN | {"data.memory_budget": budget}
    )
    first, second = start_hosts(command)
    try:
        await_checkpoints(first, both, 1)
    finally:
        for process in (second, first):
            process.kill()
            process.communicate()
    (table, err), (silence, _) = map(finish, start_hosts(command))
    assert "Continuing from a checkpoint" in err
    assert "Last accuracy" in table
    assert "Last accuracy" not in silence
    assert_close(both, alone)


# The command, stuck in one of jcil's functions, after it has said what the hosts have set up.
STUCK = """
import sys, time, jax
from unittest import mock
import jcil.cli, jcil.experiment.recorder

def stuck(*arguments):
    print("stuck", jax._src.xla_bridge.backends_are_initialized(), jax.config.jax_enable_compilation_cache, flush=True)
    while True:
        time.sleep(0.1)

jcil.experiment.recorder._GRACE_SECONDS = 0.5
with mock.patch(sys.argv[1], stuck):
    sys.exit(jcil.cli.main(["train", *sys.argv[2:]]))
"""


def test_hosts_meet_before_they_read_and_heed_sigterm_then(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    flags = ["jcil.experiment.run.read_source", "--config=fact_digits", f"--workdir={tmp_path}"]
    hosts = start_hosts([sys.executable, "-c", STUCK, *flags])
    try:
        assert [next(line for line in host.stdout if "stuck" in line) for host in hosts] == ["stuck True False\n"] * 2
    finally:
        for host in hosts:
            host.terminate()
    for host in hosts:
        finish(host, -signal.SIGTERM)


def test_a_signal_does_not_wait_for_a_long_test(settings, unbroken, tmp_path):
    command = train_command("fact_digits", tmp_path, settings)
    process = start([sys.executable, "-c", STUCK, "jcil.experiment.testing.TestSets.evaluate", *command[3:]])
    process.stdout.readline()
    process.terminate()
    assert "Run the same command" in finish(process, 143)[1]
    finish(start(command))
    assert_identical(state(tmp_path), state(unbroken))


def test_a_coordinator_that_is_named_listens_on_all_addresses():
    given = ["node7:99", "127.0.0.1:99", "localhost:99", "[::1]:99", None]
    assert [*map(bind_address, given)] == [None, *given[1:]]
