"""Running commands side by side, one in each slot, and leaving none behind."""

import os
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from jcil.experiment.slots import Slot

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Job:
    name: str
    command: list[str]
    log: Path
    environment: dict[str, str] = field(default_factory=dict)


def run_jobs(jobs: Sequence[Job], slots: Sequence[Slot], say: Callable[[str], None]) -> dict[str, str]:
    """Runs them all, and returns the errors by name. After Ctrl-C or SIGTERM it waits for them to stop, and raises."""
    waiting, free, errors = list(jobs), list(slots), {}
    running: list[_Child] = []
    with _noting_signals() as signals:
        try:
            while (waiting or running) and not signals:
                if waiting and free:
                    running.append(child := _Child(waiting.pop(0), free.pop(0)))
                    say(f"[{len(jobs) - len(waiting)}/{len(jobs)}] {child.job.name}: started on {child.slot.name}")
                    continue
                for child in [child for child in running if child.process.poll() is not None and not signals]:
                    running.remove(child)
                    free.append(child.slot)
                    if child.process.returncode:
                        errors[child.job.name] = child.error()
                        say(f"{child.job.name}: failed: {errors[child.job.name]}")
                    else:
                        say(f"{child.job.name}: finished")
                time.sleep(_POLL_SECONDS)
            if signals:
                say("Stopping once the runs have saved; Ctrl-C again does not wait. The same command continues.")
        finally:
            _stop([child.process for child in running], signals)
    if signals:
        raise KeyboardInterrupt if signals[0] == signal.SIGINT else SystemExit(128 + signals[0])
    return errors


class _Child:
    """It stays in our process group, so that a hang-up, Ctrl-Z or a scheduler's kill reaches it too."""

    def __init__(self, job: Job, slot: Slot) -> None:
        self.job, self.slot = job, slot
        job.log.parent.mkdir(parents=True, exist_ok=True)
        with job.log.open("ab") as log, _on_cores(slot.cores):
            log.write(os.fsencode(f"$ {shlex.join(job.command)}\n"))
            log.flush()
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                job.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | job.environment | slot.environment,
            )

    def error(self) -> str:
        if (status := self.process.returncode) < 0:
            return f"ended by signal {-status} ({signal.strsignal(-status)})"
        output = "\n" + self.job.log.read_bytes()[self._log_start :].decode(errors="replace").strip()
        # jcil's own messages give the fix on a second line.
        _, is_own, message = output.rpartition("\njcil: ")
        return " ".join(message.splitlines()[:2]) if is_own else output.split("\n")[-1] or f"exit status {status}"


def _stop(processes: list[subprocess.Popen], signals: list[int]) -> None:
    # Never SIGINT: the terminal has sent them one already, and a second would stop them without saving.
    for process in processes:
        process.terminate()
    while any(process.poll() is None for process in processes) and signals.count(signal.SIGINT) < 2:
        time.sleep(_POLL_SECONDS)
    for process in processes:
        process.kill()
        process.wait()


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    signals: list[int] = []
    with ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                cleanup.callback(signal.signal, number, signal.signal(number, lambda sent, _: signals.append(sent)))
        yield signals


@contextmanager
def _on_cores(cores: tuple[int, ...]) -> Iterator[None]:
    """A child inherits the cores of the thread that starts it, and sizes its thread pools by them."""
    with ExitStack() as cleanup:
        if cores:
            cleanup.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            os.sched_setaffinity(0, cores)
        yield
