"""Slots and the processes in them. A script stands in for nvidia-smi."""

import os
import signal
import sys

import psutil
import pytest

from jcil.errors import UserError
from jcil.experiment.pool import Job, run_jobs
from jcil.experiment.slots import Slot, free_slots

# GPU 1 has a process, and GPU 2 a process that a container cannot see.
DRIVER = """#!/bin/sh
case $1 in
--query-gpu=*) printf '%s\\n' '0, GPU-aa, 4, 100' '1, GPU-bb, 4, 100' '2, GPU-cc, 75, 100' '3, GPU-dd, [N/A], [N/A]';;
*) echo GPU-bb;;
esac
"""


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(DRIVER)
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("JAX_PLATFORMS", "cuda")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def run(folder, programs, slots):
    """Each program's output, and the errors."""
    jobs = [Job(str(i), [sys.executable, "-c", code], folder / f"{i}.log") for i, code in enumerate(programs)]
    errors = run_jobs(jobs, slots, say=print)
    return [job.log.read_text().splitlines()[-1] for job in jobs], errors


@pytest.mark.parametrize(
    ("visible", "jobs", "expected"),
    [
        (None, None, "GPU-aa GPU-dd"),
        (None, 1, "GPU-aa"),
        ("3,1,0", 8, "GPU-dd GPU-aa"),
        ("0,-1,3", None, "GPU-aa"),
        ("GPU-b,GPU-d,MIG-ee", None, "GPU-dd MIG-ee"),
        ("1", None, "GPU-bb"),
    ],
)
def test_runs_get_the_gpus_that_are_visible_and_free(gpus, monkeypatch, visible, jobs, expected):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [slot.environment["CUDA_VISIBLE_DEVICES"] for slot in free_slots(jobs)] == expected.split()


def test_without_a_free_gpu(gpus, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2")
    with pytest.raises(UserError, match="Every GPU is in use"):
        free_slots()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert free_slots() == [Slot("the host")]
    monkeypatch.setenv("JAX_PLATFORMS", "tpu")
    assert free_slots(4) == [Slot("tpu")]


def test_a_gpu_goes_to_the_next_run_only_once_it_is_free(gpus, tmp_path):
    show = "import os; print(os.environ['CUDA_VISIBLE_DEVICES'])"
    wait = f"import os, time\nwhile not os.path.exists({str(tmp_path / '2.log')!r}): time.sleep(0.01)\n"
    assert run(tmp_path, [wait + show, show, show], free_slots()) == (["GPU-aa", "GPU-dd", "GPU-dd"], {})


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_runs_on_a_cpu_divide_its_cores(tmp_path):
    cores = sorted(os.sched_getaffinity(0))
    outputs, _ = run(tmp_path, ["import os; print(*os.sched_getaffinity(0))"] * 2, free_slots(2))
    assert sorted(map(int, " ".join(outputs).split())) == cores == sorted(os.sched_getaffinity(0))
    with pytest.raises(UserError, match=f"only {len(cores)} cores"):
        free_slots(len(cores) + 1)


def test_failures_are_named_and_stop_no_other_run(tmp_path):
    (tmp_path / "3.log").write_text("jcil: from an earlier start\n")
    programs = [
        "1 / 0",
        r"exit('noise\njcil: Cause.\nFix.')",
        "import os; os.kill(os.getpid(), 9)",
        "exit(3)",
        "print(7)",
    ]
    outputs, errors = run(tmp_path, programs, free_slots())
    assert outputs[-1] == "7"
    assert errors == {
        "0": "ZeroDivisionError: division by zero",
        "1": "Cause. Fix.",
        "2": f"ended by signal 9 ({signal.strsignal(9)})",
        "3": "exit status 3",
    }


def test_a_second_ctrl_c_does_not_wait(tmp_path):
    stubborn = """import os, signal, time
def interrupt(*_): os.kill(os.getppid(), signal.SIGINT)
signal.signal(signal.SIGTERM, interrupt)
print(os.getpid(), flush=True)
interrupt()
time.sleep(60)
print("waited for")"""
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, [stubborn, "pass"], free_slots())
    assert not psutil.pid_exists(int((tmp_path / "0.log").read_text().splitlines()[-1]))
    assert not (tmp_path / "1.log").exists()
