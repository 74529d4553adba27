"""The scripts of launch/, run against stand-ins for gcloud, Slurm, pip and jcil."""

import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

LAUNCH = Path(__file__).parent.parent / "launch"
ARGUMENTS = ["--workdir", "gs://b/run", "two  words", 'it\'s "$HOME" `id` *;\\', "", "é\nx"]

# Each run of jcil takes the next line of `plan`: its exit status, and the state that the TPU is left in.
FAKES = {
    "jcil": r"""
        printf '%s\0' "$@" >~/arguments
        env >~/environment
        read -r status state <~/plan
        tail -n +2 ~/plan >~/rest && mv ~/rest ~/plan
        [[ -z $state ]] || echo "$state" >~/state
        trap 'echo saved >>~/log; exit 143' TERM
        echo train >>~/log
        if [[ $status == hang ]]; then for _ in {1..200}; do sleep 0.05; done; fi
        exit "$status"
    """,
    "pip": "echo install >>~/log",
    "gcloud": r"""
        case $4 in
          list) [[ ! -e ~/offline ]] && printf 'pod-2\tPREEMPTED\npod\t%s\n' "$(cat ~/state)" ;;
          create) echo create >>~/log; [[ ! -e ~/full ]] && echo READY >~/state ;;
          delete) echo delete >>~/log; : >~/state ;;
          scp) cp "$5" ~/vm/"${6#pod:}" ;;
          ssh) cd ~/vm
            # As over ssh, the command outlives an interrupt of the caller.
            for flag; do [[ $flag != --command=* ]] || remote=${flag#*=}; done
            setsid bash -c "$remote" & wait $! ;;
        esac
    """,
    "srun": 'while [[ $1 == --* ]]; do shift; done; exec "$@"',
    "scontrol": 'if [[ $1 == show ]]; then echo "JobState=$(cat ~/state)"; else echo "$*" >>~/log; fi',
}

pytestmark = pytest.mark.skipif(not shutil.which("flock"), reason="the workers' script needs Linux")


class Machine:
    def __init__(self, home):
        self.home = home
        (tools := home / "vm/jcil-run/.venv/bin").mkdir(parents=True)
        for name, body in FAKES.items():
            (tools / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
            (tools / name).chmod(0o755)
        for name in ("log", "state"):
            (home / name).touch()
        self.environment = {"HOME": str(home), "PATH": f"{tools}:{os.defpath}", "WAIT_SECONDS": "0"}
        self.environment |= {"TPU_NAME": "pod", "TPU_ZONE": "zone-a", "TPU_TYPE": "v6e-16", "MAX_WAITS": "3"}

    def start(self, script, *arguments, plan=("0",), **variables):
        (self.home / "plan").write_text("".join(f"{line}\n" for line in plan))
        return subprocess.Popen(
            [LAUNCH / script, *arguments],
            env=self.environment | variables,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def run(self, *arguments, **options):
        process = self.start(*arguments, **options)
        self.output, _ = process.communicate(timeout=30)
        return process.returncode

    def read(self, name):
        return (self.home / name).read_text()

    def log(self):
        return " ".join(self.read("log").split())

    def arguments(self):
        return self.read("arguments").split("\0")[:-1]

    def await_training(self):
        deadline = time.monotonic() + 20
        while "train" not in self.log():
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
def test_shellcheck():
    subprocess.run(["shellcheck", *LAUNCH.glob("*.sh")], check=True)


@pytest.mark.parametrize(
    ("plan", "status", "log"),
    [
        (["0"], 0, "train"),
        (["2"], 2, "train"),
        (["1"] * 4, 1, "train train train"),
        (["75"] * 4 + ["0"], 0, "train train train train train"),
        (["75"] * 21, 75, " ".join(["train"] * 20)),
        (["143"] * 4 + ["0"], 0, "train train train train train"),
        (["143 PREEMPTED", "0"], 0, "train delete create install train"),
        (["1", "1", "255 PREEMPTED", "1", "0"], 0, "train train train delete create install train train"),
        (["255 REPAIRING"], 1, "train"),
    ],
)
def test_a_tpu_run_restarts_only_where_that_can_help(machine, plan, status, log):
    assert machine.run("tpu.sh", "keep", *ARGUMENTS, plan=plan) == status
    assert machine.log() == f"create install {log}"
    assert machine.arguments() == ["train", *ARGUMENTS, "--distributed"]
    assert (machine.home / "vm/jcil-run/configs/fact_digits.py").exists()


@pytest.mark.parametrize(("trouble", "log"), [("full", "create create create create"), ("offline", "")])
def test_waiting_for_a_tpu_ends_and_deletes_nothing(machine, trouble, log):
    (machine.home / trouble).touch()
    assert machine.run("tpu.sh", "keep", *ARGUMENTS) == 1
    assert machine.log() == log


def test_ctrl_c_saves_and_does_not_restart(machine):
    process = machine.start("tpu.sh", "keep", *ARGUMENTS, plan=["hang"])
    machine.await_training()
    os.killpg(process.pid, signal.SIGINT)
    process.communicate(timeout=30)
    assert (process.returncode, machine.log()) == (130, "create install train saved")


def test_a_new_run_first_stops_the_one_that_holds_the_tpu(machine):
    assert machine.run("tpu.sh", "install") == 0
    first = machine.start("tpu.sh", "run", plan=["hang"])
    machine.await_training()
    assert machine.run("tpu.sh", "run") == 0
    first.communicate(timeout=30)
    assert (first.returncode, machine.log()) == (143, "install train saved train")


@pytest.mark.parametrize(
    ("arguments", "variables"),
    [
        (["tpu.sh", "keep", "--workdir", "runs/a"], {}),
        (["tpu.sh", "delete", "--dry-run"], {}),
        (["tpu.sh", "create"], {"TPU_TYPE": ""}),
        (["tpu.sh", "destroy"], {}),
        (["slurm.sh"], {}),
    ],
)
def test_mistakes_run_nothing(machine, arguments, variables):
    assert (machine.run(*arguments, **variables), machine.log()) == (2, "")


def test_dry_runs_print_commands_and_run_nothing(machine):
    def printed(script, *arguments):
        assert machine.run(script, "--dry-run", *arguments) == 0
        return [shlex.split(line, comments=True) for line in machine.output.splitlines()]

    create, *others = printed("tpu.sh", "keep", "--workdir=gs://b/run")
    assert " ".join(create) == (
        "gcloud compute tpus tpu-vm create pod --accelerator-type=v6e-16 --version=v2-alpha-tpuv6e --spot "
        "--zone=zone-a --quiet"
    )
    assert [command[4] for command in others + printed("tpu.sh", "delete")] == ["scp", "ssh", "ssh", "delete"]
    step, requeue = printed("slurm.sh", "a b")
    assert (step[0], step[-3:], requeue) == ("srun", ["jcil", "train", "a b"], ["scontrol", "requeue", "JOB"])
    assert printed("gpus.sh", "a b") == [["env", "JAX_PLATFORMS=cuda,cpu", "jcil", "train", "a b"]]
    assert machine.log() == ""


@pytest.mark.parametrize(
    ("outcome", "variables", "log"),
    [
        ("143 RUNNING", {}, "train requeue 7"),
        ("143 RUNNING", {"SLURM_ARRAY_JOB_ID": "5", "SLURM_ARRAY_TASK_ID": "2"}, "train requeue 5_2"),
        ("143 RUNNING", {"SLURM_RESTART_COUNT": "100"}, "train"),
        ("143 COMPLETING", {}, "train"),
        *((f"{status} RUNNING", {}, "train") for status in (0, 1, 2)),
    ],
)
def test_slurm_requeues_only_a_run_that_was_told_to_stop(machine, outcome, variables, log):
    status = machine.run("slurm.sh", *ARGUMENTS, plan=[outcome], SLURM_JOB_ID="7", **variables)
    assert (status, machine.log()) == (int(outcome.split()[0]), log)
    assert machine.arguments() == ["train", *ARGUMENTS]


@pytest.mark.parametrize(("plan", "status", "tries"), [(["75", "0"], 0, 2), (["75"] * 6, 75, 5)])
def test_slurm_tries_a_passing_fault_again(machine, plan, status, tries):
    assert machine.run("slurm.sh", plan=plan, SLURM_JOB_ID="7") == status
    assert machine.log().split() == ["train"] * tries
    assert "JAX_PLATFORMS=cuda,cpu" in machine.read("environment").splitlines()


def test_each_slurm_node_uses_all_its_gpus(machine):
    machine.run("slurm.sh", *ARGUMENTS, SLURM_JOB_ID="7", SLURM_JOB_NUM_NODES="2", SLURM_GPUS_ON_NODE="4")
    assert machine.arguments() == ["train", *ARGUMENTS, "--distributed"]
    assert "JAX_LOCAL_DEVICE_IDS=0,1,2,3" in machine.read("environment").splitlines()


def test_chosen_gpus(machine):
    assert machine.run("gpus.sh", *ARGUMENTS, plan=["143"], GPUS="2,3") == 143
    assert machine.arguments() == ["train", *ARGUMENTS]
    assert "CUDA_VISIBLE_DEVICES=2,3" in machine.read("environment").splitlines()
