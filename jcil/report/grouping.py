"""Which runs share a table, which of those are averaged into a row, and what each is called."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePath
from statistics import fmean
from typing import Any, NamedTuple

from jcil.options import FREE_KEYS
from jcil.report.runs import Run

# Runs that differ in these are repeats of one experiment.
DRAW_KEYS = ("seed", "scenario.class_order", "scenario.order_seed")
# Methods come with their own epochs and augmentation, but these make a comparison of methods unequal.
_NETWORK_KEYS = ("model.backbone", "model.weights", "data.image_size")

# What a run did before these keys existed.
_ADDED = {"scenario.task_sizes": None, "scenario.domains": None, "scenario.blur": 0.0, "scenario.recurring": 0.0}
_ADDED |= {"augment.brightness": 0.0}

# The name of the weights says enough of the first two.
_UNLABELLED_KEYS = ("model.architecture", "model.licence", "model.views")


class Spread(NamedTuple):
    """A mean, and the sample standard deviation if there are several values."""

    mean: float
    deviation: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        mean, freedom = fmean(values), len(values) - 1
        return cls(mean, math.sqrt(sum((value - mean) ** 2 for value in values) / freedom) if freedom else None)

    def __str__(self) -> str:
        return f"{self.mean:z.1f}" + ("" if self.deviation is None else f" ± {self.deviation:.1f}")


@dataclass(frozen=True)
class Row:
    """Repeats of one experiment."""

    label: str
    runs: list[Run]

    @property
    def settings(self) -> dict[str, Any]:
        return experiment_settings(self.runs[0])

    def score(self, key: str) -> Spread | None:
        """None for a figure of the new classes, if there are none."""
        values = [run.scores[key] for run in self.runs]
        return None if None in values else Spread.of(values)

    def curve(self) -> list[Spread]:
        """The accuracy after each task."""
        by_task = zip(*(run.results.tasks for run in self.runs), strict=True)
        return [Spread.of([task.accuracy for task in tasks]) for tasks in by_task]

    def recall(self, classes: Iterable[str]) -> list[float]:
        """After the last task; NaN for a class without test images."""
        recalls = [run.scores["recall"] for run in self.runs]
        return [fmean([each[name] for each in recalls if name in each] or [math.nan]) for name in classes]


@dataclass(frozen=True)
class Section:
    """The rows of one scenario on one data set, the most accurate first."""

    title: str
    rows: list[Row]

    @property
    def first_run(self) -> Run:
        """Its order of the classes is the one shown."""
        return self.rows[0].runs[0]


def experiment_settings(run: Run) -> dict[str, Any]:
    return {key: value for key, value in sorted((_ADDED | run.settings).items()) if key not in FREE_KEYS + DRAW_KEYS}


def sections_of(runs: Iterable[Run]) -> list[Section]:
    groups: dict[str, list[list[Run]]] = defaultdict(list)
    for run in runs:
        scenario = {key: value for key, value in experiment_settings(run).items() if key.startswith("scenario.")}
        candidates = groups[repr((scenario, _task_sizes(run), sorted(run.classes)))]
        if group := next((group for group in candidates if _has_same_data(run, group)), None):
            group.append(run)
        else:
            candidates.append([run])
    sections, used = [], Counter[str]()
    for group in (group for candidates in groups.values() for group in candidates):
        used[title := _title(group[0])] += 1
        suffix = f" (other data or scenario, {used[title]})" if used[title] > 1 else ""
        sections.append(Section(title + suffix, _rows(group)))
    return sections


def _has_same_data(run: Run, group: list[Run]) -> bool:
    """Fingerprints change with the seed and the order, so across those the data's place must vouch for it."""

    def share(other: Run, keys: Iterable[str]) -> bool:
        return all(run.settings[key] == other.settings[key] for key in keys)

    def undrawn(run: Run) -> list[Any]:
        first, *later = run.results.fingerprints
        return [first, *(test if run.settings["scenario.shots"] else (train, test) for train, test in later)]

    if any(share(other, DRAW_KEYS) and other.results.fingerprints != run.results.fingerprints for other in group):
        return False
    return any(share(other, ("data.source", "data.dir")) or undrawn(other) == undrawn(run) for other in group)


def _task_sizes(run: Run) -> list[int]:
    return [len(task.classes) for task in run.results.tasks]


def _title(run: Run) -> str:
    settings, source = run.settings, PurePath(run.settings["data.source"])
    repeats = [(size, len(list(same))) for size, same in groupby(_task_sizes(run))]
    tasks = " + ".join(f"{count} × {size}" if count > 1 else str(size) for size, count in repeats)
    rotations, shots, validation = (settings[f"scenario.{key}"] for key in ("rotations", "shots", "validation"))
    repeated = f"at {rotations} angles" if rotations else f"in {len(run.results.tasks)} domains"
    parts = [
        f"{len(run.classes)} classes {repeated}"
        if rotations or settings.get("scenario.domains")
        else f"{tasks} classes",
        *(f"{key} {share:g}" for key in ("blur", "recurring") if (share := settings.get(f"scenario.{key}"))),
        f"{shots}-shot" if shots else "",
        f"validation on {100 * validation:g}% of the training images" if validation else "",
    ]
    name = "/".join(source.parts[-2:]) if source.stem == "train" else source.name or source
    return f"{name}: {', '.join(filter(None, parts))}"


def _rows(runs: list[Run]) -> list[Row]:
    repeats: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        repeats[repr(experiment_settings(run))].append(run)
    everyone = [experiment_settings(group[0]) for group in repeats.values()]
    rows = [Row(_label(own, everyone), group) for own, group in zip(everyone, repeats.values(), strict=True)]
    return sorted(rows, key=lambda row: -row.curve()[-1].mean)


def _label(own: dict[str, Any], everyone: list[dict[str, Any]]) -> str:
    """The method, and each setting in which it departs from most of that method's rows."""
    kin = [other for other in everyone if other["method.name"] == own["method.name"]]

    def stands_out(key: str, rows: list[dict[str, Any]]) -> bool:
        return 2 * sum(other.get(key) == own[key] for other in rows) <= len(rows)

    keys = [key for key in own if stands_out(key, kin) or (key in _NETWORK_KEYS and stands_out(key, everyone))]
    notes = [f"{own['model.views']} test views"] if own["model.views"] > 1 else []
    notes += ["validation"] if own["scenario.validation"] is not None else []
    notes += [f"{key.partition('.')[2]}={setting_text(own[key])}" for key in keys if key not in _UNLABELLED_KEYS]
    return own["method.name"] + (f" ({', '.join(notes)})" if notes else "")


def setting_text(value: Any) -> str:
    """As it would be typed after `--config.KEY=`."""
    if isinstance(value, list):
        return ",".join(map(setting_text, value)) or "[]"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
