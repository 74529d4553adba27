"""Watching over training for a run: checkpoints by the clock and on a signal, and TensorBoard events."""

import os
import signal
import sys
import threading
import time
from contextlib import ExitStack
from types import FrameType
from typing import Any

import jax
import numpy as np

from jcil.engine import hosts
from jcil.engine.loop import Monitor
from jcil.engine.phase import State
from jcil.experiment.events import Events
from jcil.experiment.record import Record
from jcil.experiment.workdir import FIRST_TASK, Workdir

# Asking the other hosts makes the devices wait, so it is not done after every step.
_STEPS_BETWEEN_POLLS = 20
# After a signal, so long may pass without a step before the run leaves with the checkpoint that it has.
_GRACE_SECONDS = 45.0


class Recorder(Monitor):
    def __init__(self, workdir: Workdir, record: Record, interval: float, cleanup: ExitStack) -> None:
        self._workdir, self._record, self._interval = workdir, record, interval
        self._ticked = self._saved = time.monotonic()
        self._steps = self._signal = self._agreed_signal = 0
        self._events = Events(workdir.path / "events", cleanup) if hosts.is_primary() else None
        self._watchdog = threading.Timer(_GRACE_SECONDS, self._leave)
        self._watchdog.daemon = True
        cleanup.callback(self._watchdog.cancel)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                cleanup.callback(signal.signal, number, signal.signal(number, self._note_signal))

    def tick(self) -> float:
        """Brings the record's clock up to date, and returns it."""
        before, self._ticked = self._ticked, time.monotonic()
        self._record.seconds += self._ticked - before
        return self._record.seconds

    def epoch_ended(self, phase: str, terms: dict[str, float], learning_rate: float, epoch: int) -> None:
        self._log(f"task{len(self._record.tasks)}/{phase}", {**terms, "learning_rate": learning_rate}, epoch)

    def wants_checkpoint(self) -> bool:
        self._steps += 1
        return (jax.process_count() == 1 or self._steps % _STEPS_BETWEEN_POLLS == 0) and self._poll()

    def checkpoint(self, state: State) -> None:
        if self._agreed_signal:
            self._watchdog.cancel()
        self._save(state)
        self._saved = time.monotonic()
        if self._agreed_signal:
            self._workdir.checkpoints.wait()
            if hosts.is_primary():
                print("Saved. Run the same command to continue.", file=sys.stderr)
            raise (KeyboardInterrupt if self._agreed_signal == signal.SIGINT else SystemExit(128 + self._agreed_signal))

    def task_trained(self, state: State) -> None:
        if not self._record.tasks:
            self._save(state, FIRST_TASK)
        if self._poll():
            self.checkpoint(state)

    def task_ended(self, state: State) -> None:
        entry = self._record.tasks[-1]
        self._log("test", {key: entry[key] for key in entry if "accuracy" in key or "mean" in key}, entry["task"])
        self._poll()
        self.checkpoint(state)

    def _poll(self) -> bool:
        """Whether any host is due a checkpoint or was told to stop."""
        mine = np.array([[time.monotonic() - self._saved > self._interval, self._signal]], np.int32)
        is_due, self._agreed_signal = hosts.from_all(mine).max(axis=0).tolist()
        return bool(is_due or self._agreed_signal)

    def _save(self, state: State, name: str | None = None) -> None:
        self.tick()
        hosts.from_primary(self._workdir.checkpoints.wait)  # If the last save failed, all hosts stop.
        if hosts.is_primary():
            self._workdir.checkpoints.save(state.to_tree(), self._record, name)
        if self._events:
            self._events.flush()

    def _log(self, group: str, scalars: dict[str, Any], step: int) -> None:
        if self._events:
            self._events.add(group, scalars, step)

    def _note_signal(self, number: int, frame: FrameType | None) -> None:
        # Schedulers may send SIGTERM more than once; only a second Ctrl-C means "do not wait".
        if self._signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        if not self._signal:
            self._watchdog.start()
        self._signal = number

    def _leave(self) -> None:
        """Decoding, fitting a head or testing can outlast a scheduler's warning, and cannot be saved half done."""
        print("Stopped. Run the same command to continue from the last checkpoint.", file=sys.stderr, flush=True)
        os._exit(128 + self._signal)
