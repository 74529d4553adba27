"""Finding runs, and reading what they recorded."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
from etils import epath

from jcil.errors import UserError
from jcil.evaluation.metrics import backward_transfer
from jcil.options import flatten
from jcil.store import formats, storage

RESTARTED = "restarted"
_RUN_FOLDERS = ("checkpoints", "events", "model", "models", RESTARTED)


class Task(msgspec.Struct):
    classes: list[str]
    accuracy: float
    balanced_accuracy: float
    task_il_accuracy: float
    base_accuracy: float
    new_accuracy: float | None
    harmonic_mean: float | None
    recall: dict[str, float]
    train_seconds: float
    parameters: int
    stored_bytes: int
    top5_accuracy: float | None = None
    trainable_parameters: int | None = None


class Results(msgspec.Struct):
    """What a report needs of results.json."""

    planned_tasks: int
    tasks: list[Task]
    accuracy_matrix: list[list[float]]
    confusion: dict[str, dict[str, int]]
    summary: dict[str, float]
    devices: list[str]
    fingerprints: list[tuple[str, str]]
    source_digest: str | None = None


_NO_RESULTS = Results(0, [], [], {}, {}, [], [])


@dataclass(frozen=True, eq=False)
class Run:
    """`settings` is its config by dotted key. Until task 0 ends, `results` holds no task."""

    folder: str
    settings: dict[str, Any]
    results: Results

    @property
    def is_finished(self) -> bool:
        return 0 < len(self.results.tasks) == self.results.planned_tasks

    @property
    def progress(self) -> str:
        return f"{len(self.results.tasks)} of {self.results.planned_tasks}" if self.results.tasks else "0"

    @cached_property
    def classes(self) -> list[str]:
        """In order of arrival. With blurry tasks, a run under way may answer with classes of the next."""
        answers = (name for row in self.results.confusion.values() for name in row)
        return list(dict.fromkeys([*(name for task in self.results.tasks for name in task.classes), *answers]))

    @cached_property
    def scores(self) -> dict[str, Any]:
        """The figures after the last task, and those of the whole run."""
        tasks = self.results.tasks
        trained = [task.trainable_parameters for task in tasks if task.trainable_parameters is not None]
        return {
            **msgspec.structs.asdict(tasks[-1]),
            **self.results.summary,
            "backward_transfer": backward_transfer(self.results.accuracy_matrix),
            "trainable_parameters": max(trained, default=None),
            "newest_accuracy": self.results.accuracy_matrix[-1][-1],
            "train_seconds": sum(task.train_seconds for task in tasks),
        }


def settings_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """A nested config by dotted key, with the values that config.json would hold."""
    return flatten(msgspec.json.decode(msgspec.json.encode(config)))


def find_runs(workdirs: Iterable[str | os.PathLike]) -> list[Run]:
    """The runs in these folders or at any depth below them, each once."""
    seen: set[str] = set()
    return [run for workdir in workdirs for run in _walk(storage.locate(workdir), seen)]


def _walk(folder: epath.Path, seen: set[str]) -> Iterator[Run]:
    if (place := storage.place(folder)) in seen:
        return
    seen.add(place)
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}. Give a run's work directory, or a folder above some.")
    if run := _read(folder):
        yield run
    for entry in sorted(folder.iterdir()):
        if (
            not (entry.name.startswith(".") or (run and entry.name.partition(".")[0] in _RUN_FOLDERS))
            and entry.is_dir()
        ):
            yield from _walk(entry, seen)


def _read(folder: epath.Path) -> Run | None:
    config_file, results_file = folder / "config.json", folder / "results.json"
    if not config_file.exists():
        return None
    has_results = results_file.exists()
    # Other programs write files of this name too.
    if not all(key in config_file.read_bytes() for key in (b'"format"', b'"method"', b'"scenario"')):
        if has_results and b'"accuracy_matrix"' in results_file.read_bytes():
            raise UserError(f"{config_file} is damaged. Restore it, or move the run out of the report's way.")
        return None
    settings = settings_of(storage.read_json(config_file, formats.CONFIG))
    results = storage.read_json(results_file, formats.RESULTS, Results) if has_results else _NO_RESULTS
    # Runs of other code are not repeats of one experiment.
    settings |= {"method.source": results.source_digest} if results.source_digest else {}
    return Run(os.fspath(folder), settings, results)
