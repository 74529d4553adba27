"""Training one phase, from its start or from any step."""

import functools
import logging
import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import jax
import numpy as np
from flax import serialization

from jcil.data.randomness import generator
from jcil.engine import devices
from jcil.engine.allocator import keeping_freed_memory
from jcil.engine.feed import Feed, batches_of
from jcil.engine.phase import Loss, Phase, State
from jcil.engine.progress import Meter, Progress
from jcil.engine.step import Terms, initial_optimizer_state, make_step, trained_params
from jcil.errors import DivergenceError

_RATES_AT_ONCE = 1024


class Monitor:
    """Told of what happens in training. This one does nothing; a work directory's logs and saves."""

    def epoch_ended(self, phase: str, terms: dict[str, float], learning_rate: float, epoch: int) -> None:
        """`terms` are means over the epoch's images."""

    def wants_checkpoint(self) -> bool:
        """Asked between steps, on all hosts together; they must all give the same answer."""
        return False

    def checkpoint(self, state: State) -> None:
        """`state` is a copy, and matches the `Progress` that training was given."""

    def task_trained(self, state: State) -> None:
        """The last phase of a task is over, and `end_task` comes next."""


class PhaseRun:
    """Trains `phase` onwards from `progress`, which it keeps up to date."""

    def __init__(self, phase: Phase, task: int, seed: int, progress: Progress, monitor: Monitor, verbose: bool) -> None:
        self.phase, self.task, self.seed, self.progress, self.monitor = phase, task, seed, progress, monitor
        self.epoch_size = len(self._rows(0))
        self.batch_size = min(phase.batch_size, self.epoch_size)
        self.steps_per_epoch = math.ceil(self.epoch_size / self.batch_size)
        self.steps = phase.epochs * self.steps_per_epoch
        self._verbose = verbose
        self._unread: deque[Terms] = deque()
        self._rates = functools.lru_cache(2)(self._rates_of)

    def train(self, state: State, feed: Feed) -> State:
        """The state after the phase's last step. The one passed in is left as it was."""
        if self.progress.step == self.steps:
            return state
        if self.phase.prepare and self.progress.step == 0:
            state = self.phase.prepare(state)
        feed.load()
        seed = generator(self.seed, self.task, self.phase.name).integers(2**32, size=2, dtype=np.uint32)
        key = jax.random.wrap_key_data(devices.replicate(seed), impl="threefry2x32")
        live, optimizer = devices.replicate((state.for_device(), self._optimizer_state(state)))
        # The host runs a few steps ahead of an accelerator, so that reading a loss never leaves it idle.
        lead = 0 if jax.default_backend() == "cpu" else 8
        compiled: set[Loss] = set()
        title = f"task {self.task} {self.phase.name}"
        with (
            closing(Meter(title, self.phase.epochs, self.steps_per_epoch, self._verbose)) as meter,
            keeping_freed_memory(),
        ):
            self._clock = time.perf_counter()
            for number, batch in enumerate(feed.batches(self._remaining_epochs(state)), start=self.progress.step):
                loss = self.phase.loss(number // self.steps_per_epoch)
                step = make_step(
                    loss, self.phase.optimizer, self.phase.trains, devices.replicated(), self.phase.is_mixed
                )
                arguments = live, optimizer, batch, key, np.int32(number), np.float32(self._rate(number))
                if loss not in compiled and not jax.config.values["jax_disable_jit"]:
                    self._read_terms(meter)
                    step.lower(*arguments).compile()
                    compiled.add(loss)
                    self._clock = time.perf_counter()
                live, optimizer, terms = step(*arguments)
                terms.values.copy_to_host_async()
                self._unread.append(terms)
                self._read_terms(meter, leaving=lead)
                if number + 1 < self.steps and self.monitor.wants_checkpoint():
                    self._read_terms(meter)
                    self.monitor.checkpoint(self._to_host(state, live, optimizer))
            self._read_terms(meter)
        return self._to_host(state, live, optimizer)

    def _rows(self, epoch: int) -> np.ndarray:
        return self.phase.sampler(generator(self.seed, self.task, self.phase.name, epoch))

    def _rate(self, step: int) -> float:
        chunk, place = divmod(step, _RATES_AT_ONCE)
        return float(self._rates(chunk)[place])

    def _rates_of(self, chunk: int) -> np.ndarray:
        """An Optax schedule computes on the device, so it is asked for many steps at once."""
        steps = np.minimum(chunk * _RATES_AT_ONCE + np.arange(_RATES_AT_ONCE), self.steps - 1)
        epochs, schedule = steps / self.steps_per_epoch, self.phase.learning_rate
        with suppress(TypeError, ValueError):  # A function of plain Python takes one number at a time.
            return np.broadcast_to(schedule(epochs), epochs.shape)
        return np.array([schedule(epoch) for epoch in epochs.tolist()])

    def _remaining_epochs(self, state: State) -> Iterator[np.ndarray]:
        first, done = divmod(self.progress.step, self.steps_per_epoch)
        for epoch in range(first, self.phase.epochs):
            rows = state.extras[self.phase.among][self._rows(epoch)] if self.phase.among else self._rows(epoch)
            yield batches_of(rows, self.batch_size)[done if epoch == first else 0 :]

    def _optimizer_state(self, state: State) -> Any:
        fresh = initial_optimizer_state(self.phase.optimizer, trained_params(state, self.phase.trains))
        kept = state.optimizers.get(self.phase.name)
        if kept is not None and _shapes(kept) != _shapes(serialization.to_state_dict(fresh)):
            logging.getLogger(__name__).warning("The kept momentum does not fit what now trains, and starts afresh.")
            return fresh
        return fresh if kept is None else serialization.from_state_dict(fresh, kept)

    def _read_terms(self, meter: Meter, leaving: int = 0) -> None:
        while len(self._unread) > leaving:
            unread, number = self._unread.popleft(), self.progress.step
            terms = dict(zip(unread.names, np.asarray(unread.values).tolist(), strict=True))
            if broken := [f"{name} is {value}" for name, value in terms.items() if not math.isfinite(value)]:
                raise self._divergence(number, ", ".join(broken))
            epoch, place = divmod(number, self.steps_per_epoch)
            images = min(self.batch_size, self.epoch_size - place * self.batch_size)
            self.progress.add(terms, images, starts_epoch=place == 0)
            before, self._clock = self._clock, time.perf_counter()
            self.progress.seconds += self._clock - before
            meter.show(self.progress)
            if place + 1 == self.steps_per_epoch:
                self.monitor.epoch_ended(self.phase.name, self.progress.means, self._rate(number), epoch)

    def _to_host(self, state: State, live: State, optimizer: Any) -> State:
        optimizers = {name: kept for name, kept in state.optimizers.items() if name != self.phase.name}
        if self.phase.keeps_optimizer or self.progress.step < self.steps:
            optimizers[self.phase.name] = serialization.to_state_dict(optimizer)
        result = devices.to_host(live.replace(optimizers=optimizers))
        # The latest update can overflow although its loss did not.
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves([result.params, result.stats])):
            raise self._divergence(self.progress.step - 1, "the weights are not finite")
        return result.replace(memory=state.memory)

    def _divergence(self, step: int, symptom: str) -> DivergenceError:
        epoch, place = divmod(step, self.steps_per_epoch)
        return DivergenceError(
            f"Training diverged in task {self.task}, phase {self.phase.name}, epoch {epoch + 1}, "
            f"step {place + 1}: {symptom}. Try a lower learning rate. A label beyond a loss's logits also gives nan."
        )


def _shapes(tree: Any) -> dict[str, tuple[int, ...]]:
    return {jax.tree_util.keystr(path): np.shape(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}
