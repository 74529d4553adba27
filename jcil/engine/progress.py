"""How far a phase has come: the record that a checkpoint keeps, and its display."""

import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 10


@dataclass
class Progress:
    """Counts of one phase. `seconds` omits compilation; `totals` sum each term over the epoch's images."""

    step: int = 0
    images: int = 0
    seconds: float = 0.0
    epoch_images: int = 0
    totals: dict[str, float] = field(default_factory=dict)

    def add(self, terms: dict[str, float], images: int, starts_epoch: bool) -> None:
        if starts_epoch:
            self.epoch_images, self.totals = 0, {}
        self.step += 1
        self.images += images
        self.epoch_images += images
        self.totals = {name: self.totals.get(name, 0) + value * images for name, value in terms.items()}

    @property
    def means(self) -> dict[str, float]:
        return {name: total / self.epoch_images for name, total in self.totals.items()}

    @property
    def images_per_second(self) -> float:
        return self.images / self.seconds if self.seconds else 0.0


def shown(batches: Iterable[np.ndarray], total: int, visible: bool) -> Iterator[np.ndarray]:
    """Passes batches on, with a bar on a terminal if they take a while."""
    with tqdm(total=total, unit=" images", delay=2, leave=False, disable=None if visible else True) as bar:
        for batch in batches:
            bar.update(len(batch))
            yield batch


class Meter:
    """Shows a phase's progress on standard error: a bar on a terminal, and plain lines elsewhere."""

    def __init__(self, title: str, epochs: int, steps_per_epoch: int, visible: bool) -> None:
        self._title, self._epochs, self._steps = title, epochs, epochs * steps_per_epoch
        self._prints_lines = visible and not sys.stderr.isatty()
        self._last_line = time.monotonic()
        self._bar = tqdm(
            total=self._steps,
            desc=f"{title}: compiling",
            bar_format="{percentage:3.0f}%|{bar:20}| {desc}",
            disable=not visible or self._prints_lines,
            dynamic_ncols=True,
            miniters=1,
        )

    def show(self, progress: Progress) -> None:
        if not self._bar.disable:
            self._bar.set_description_str(self._text(progress), refresh=False)
            self._bar.update(progress.step - self._bar.n)
        is_due = progress.step == self._steps or time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES
        if self._prints_lines and is_due:
            print(self._text(progress), file=sys.stderr, flush=True)
            self._last_line = time.monotonic()

    def close(self) -> None:
        self._bar.close()

    def _text(self, progress: Progress) -> str:
        epoch = -(-progress.step * self._epochs // self._steps)
        left = tqdm.format_interval(progress.seconds * (self._steps / progress.step - 1))
        return (
            f"{self._title}: epoch {epoch}/{self._epochs}, loss {progress.means['loss']:.3f}, "
            f"{progress.images_per_second:,.0f} images/s, {left} left"
        )
