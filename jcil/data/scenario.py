"""Cutting a data set into a sequence of tasks."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from jcil.data.examples import Examples
from jcil.data.overlap import dealt
from jcil.data.randomness import generator
from jcil.data.source import Source, Split
from jcil.data.validation import hold_out
from jcil.errors import UserError, suggest
from jcil.ops.rows import rows_by_class
from jcil.options import Count, Fraction, Natural
from jcil.store.catalogue import name_key

_STANDARD_SHOTS = 5


@dataclass(frozen=True)
class ScenarioTask:
    """One task of a scenario. Labels are positions in the scenario's class order."""

    classes: tuple[str, ...]
    new_classes: tuple[str, ...]
    train: Examples
    test: Examples

    def fingerprints(self) -> tuple[str, str]:
        """Digests of the training and of the test data."""
        return self.train.fingerprint(self.classes), self.test.fingerprint(self.classes)


@dataclass(frozen=True)
class Scenario:
    """The `scenario.*` keys of a config.

    Attributes:
        base_classes: the classes in task 0; by default 60% of all.
        classes_per_task: the classes in each later task, of which the last takes what is left. By default it is an
            eighth of the rest, and at least 2.
        shots: the training images of each class after task 0; by default all.
        standard_shots: whether five shots are the field's own, where the data set has a list of them.
        class_order: "fixed" is the data set's own, and "pycil" the field's, from NumPy's legacy seed 1993. A list of
            names or numbers may leave classes out.
        rotations: makes so many tasks of all the classes, each turned by a random angle.
        order_seed: draws the random order, so that orders can vary apart from seeds; by default it is `seed`.
        validation: the share of the training images that is held out, and scored in place of the test set.
        task_sizes: the classes in each task, where they are uneven.
        recurring: the share of each class's training images that is spread over the later tasks.
        blur: the share that comes one task early or one task late, half each. A class is learned from its first image.
        domains: makes a task of all the classes from each of these domains, or from "all" in alphabetical order.
    """

    base_classes: Count | None = None
    classes_per_task: Count | None = None
    shots: Count | None = None
    standard_shots: bool = True
    class_order: Literal["fixed", "random", "pycil"] | tuple[int | str, ...] = "fixed"
    rotations: Count | None = None
    order_seed: Natural | None = None
    validation: Annotated[float, Meta(gt=0, lt=1)] | None = None
    task_sizes: Annotated[tuple[Count, ...], Meta(min_length=1)] | None = None
    recurring: Fraction = 0.0
    blur: Fraction = 0.0
    domains: Literal["all"] | Annotated[tuple[str | int, ...], Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        given = [name for name in ("rotations", "domains", "task_sizes", "blur", "recurring") if getattr(self, name)]
        if len(given) > 1 and (self.rotations or self.domains):
            raise UserError(f"scenario.{given[0]} and scenario.{given[1]} do not go together. Leave one out.")

    def tasks(self, source: Source, seed: int) -> list[ScenarioTask]:
        """The tasks, or a `UserError` if this data cannot supply them."""
        order = self._order(source.classes, seed if self.order_seed is None else self.order_seed)
        if self.validation:
            source = hold_out(source, self.validation, seed, needed=order, keep_shots=self._wants_standard_shots)
        domains = self._domains(source)
        groups = [order] * (self.rotations or len(domains)) or self._groups(order)
        angles = generator(seed, "angles").uniform(0, 180, len(groups)) * bool(self.rotations)
        position = np.zeros(len(source.classes), np.int32)
        position[order] = np.arange(len(order))

        def examples(split: Split, rows: np.ndarray, index: int) -> Examples:
            # Rotated tasks share one array of images rather than copy it for each angle.
            whole = self.rotations and len(rows) == len(split.labels)
            images, labels = (split.images, split.labels) if whole else (split.images[rows], split.labels[rows])
            return Examples.of(images, position[labels], index if self.rotations or domains else 0, angles[index])

        tasks, known, tested = [], 0, _rows_in_tasks(source.test, len(groups), domains)
        for index, (group, rows) in enumerate(zip(groups, self._training_rows(source, groups, seed), strict=True)):
            names = tuple(source.classes[label] for label in group)
            if not (test := [tested[index][label] for label in group if label in tested[index]]):
                raise UserError(f"Task {index} has no test images. Add some for {', '.join(names[:3])}.")
            train = examples(source.train, rows, index)
            arrived = order[known : (known := max(known, train.labels.max() + 1))]
            new_classes = tuple(source.classes[label] for label in arrived)
            tasks.append(ScenarioTask(names, new_classes, train, examples(source.test, np.concatenate(test), index)))
        return tasks

    def _training_rows(self, source: Source, groups: list[list[int]], seed: int) -> list[np.ndarray]:
        standard, parts = self._standard_rows(source, groups), [list[np.ndarray]() for _ in groups]
        available = _rows_in_tasks(source.train, len(groups), self._domains(source))
        for index, label in ((index, label) for index, group in enumerate(groups) for label in group):
            if self.domains and index and label not in available[index]:
                continue
            rows, rng = available[index].get(label, np.empty(0, int)), generator(seed, "shots", index, label)
            rows = standard[label] if index and standard else self._draw(rows, source.classes[label], index, rng)
            if not (self.blur or self.recurring):
                parts[index].append(rows)
                continue
            shares = dealt(rng.permutation(rows), index, len(groups), self.blur, self.recurring)
            for part, share in zip(parts, shares, strict=True):
                part.append(np.sort(share))
        for index in (index for index, part in enumerate(parts) if not part):
            raise UserError(f"Task {index} has no training images. Add some, or leave its domain out.")
        return [np.concatenate(part) for part in parts]

    def _domains(self, source: Source) -> list[str]:
        if not self.domains:
            return []
        if source.train.domains is None or source.test.domains is None:
            raise UserError(
                "scenario.domains needs each image's domain. Give data.domain_column for a table, or\n"
                "data.class_level=2 for folders laid out as DOMAIN/CLASS."
            )
        known = sorted(set(source.train.domains.tolist()))
        wanted = known if self.domains == "all" else [*map(name_key, self.domains)]
        for name in (name for name in wanted if name not in known):
            raise UserError(f"scenario.domains lists {name}, which is no domain. {suggest(name, known)}")
        return wanted

    @property
    def _wants_standard_shots(self) -> bool:
        return self.standard_shots and self.shots == _STANDARD_SHOTS and not (self.rotations or self.domains)

    def _order(self, classes: tuple[str, ...], seed: int) -> list[int]:
        if self.class_order == "fixed":
            return list(range(len(classes)))
        if self.class_order == "random":
            return generator(seed, "class order").permutation(len(classes)).tolist()
        if self.class_order == "pycil":
            return np.random.RandomState(1993).permutation(len(classes)).tolist()
        order = [_label(entry, classes) for entry in self.class_order]
        if repeated := [label for label, count in Counter(order).items() if count > 1]:
            raise UserError(f"scenario.class_order lists {classes[repeated[0]]} twice. List each class once.")
        return order

    def _groups(self, order: list[int]) -> list[list[int]]:
        if len(order) < 2:
            raise UserError(f"There is nothing to tell apart in {len(order)} class. Give at least two.")
        if self.task_sizes:
            if sum(self.task_sizes) != len(order):
                raise UserError(f"scenario.task_sizes adds up to {sum(self.task_sizes)}, not the {len(order)} classes.")
            return [part.tolist() for part in np.split(np.array(order), np.cumsum(self.task_sizes)[:-1])]
        base = self.base_classes or max(round(0.6 * len(order)), 2)
        if base > len(order):
            raise UserError(f"scenario.base_classes is {base}, but there are only {len(order)} classes. Lower it.")
        later = len(order) - base
        step = self.classes_per_task or max(math.ceil(later / 8), 2)
        if self.classes_per_task and step > later > 0:
            raise UserError(
                f"scenario.classes_per_task is {step}, but only {later} classes follow task 0. Lower one of the two."
            )
        return [order[:base], *(order[start : start + step] for start in range(base, len(order), step))]

    def _standard_rows(self, source: Source, groups: list[list[int]]) -> dict[int, np.ndarray]:
        """The field's shots of each later class; empty unless they cover this scenario."""
        wanted = self._wants_standard_shots and self.class_order not in ("random", "pycil")
        if not wanted or len(groups) == 1 or source.standard_shots is None:
            return {}
        rows = source.standard_shots()
        listed = {label: rows[places] for label, places in rows_by_class(source.train.labels[rows]).items()}
        covered = all(len(listed.get(label, ())) == self.shots for group in groups[1:] for label in group)
        return listed if covered else {}

    def _draw(self, rows: np.ndarray, name: str, task: int, rng: np.random.Generator) -> np.ndarray:
        if not len(rows):
            where = " in the first domain" if self.domains else ""
            raise UserError(
                f"Class {name} has no training images{where}. Add some, or leave it out of the class order."
            )
        if task == 0 or self.shots is None:
            return rows
        if self.shots > len(rows):
            left = " left by scenario.validation" if self.validation else ""
            raise UserError(
                f"scenario.shots is {self.shots}, but class {name} has only {len(rows)} training images{left}. "
                "Lower it, or set it to None to use them all."
            )
        return np.sort(rng.choice(rows, self.shots, replace=False))


def _rows_in_tasks(split: Split, tasks: int, domains: list[str]) -> list[dict[int, np.ndarray]]:
    """For each task, the rows of each class that it may draw on."""
    if not domains:
        return [rows_by_class(split.labels)] * tasks
    within = (np.flatnonzero(split.domains == domain) for domain in domains)
    return [{label: rows[at] for label, at in rows_by_class(split.labels[rows]).items()} for rows in within]


def _label(entry: int | str, classes: tuple[str, ...]) -> int:
    """A string is a class's name; an integer is its place in the data set's own order."""
    if isinstance(entry, str):
        if entry not in classes:
            raise UserError(f"scenario.class_order lists {entry}, which is no class. {suggest(entry, classes)}")
        return classes.index(entry)
    if not 0 <= entry < len(classes):
        raise UserError(f"scenario.class_order lists {entry}, but the classes run from 0 to {len(classes) - 1}.")
    return entry
