"""The tables of a report."""

import csv
import io
import math
from collections.abc import Sequence
from typing import NamedTuple

from jcil.evaluation.published import SCORE_NAMES, figure_for
from jcil.report.grouping import DRAW_KEYS, Row, Section, Spread, setting_text
from jcil.report.markup import Table, printable
from jcil.report.runs import Run
from jcil.store import storage

_ACCURACIES = {
    "accuracy": "Last",
    "average_accuracy": "Average",
    "balanced_accuracy": "Balanced",
    "base_accuracy": "Base",
    "new_accuracy": "New",
    "harmonic_mean": "Harmonic",
    "forgetting": "Forgetting",
}
_CSV_SCORES = (*_ACCURACIES, "task_il_accuracy", "train_seconds", "seconds", "parameters", "stored_bytes")
_LATER_CSV_SCORES = ("top5_accuracy", "backward_transfer", "trainable_parameters")
_CSV_START = ["benchmark", "label", "method", "runs", "test_views", "validation"]
CSV_OPENING = ",".join(_CSV_START)
_NONE = "–"
# With more classes or tasks than this, a column for each cannot be read.
MOST_COLUMNS = 21


def main_table(section: Section) -> Table:
    """Every accuracy, with what it cost."""
    header = ["Method", "Runs", *_ACCURACIES.values(), "Training", "Parameters", "Stored"]
    rows = [
        [row.label, str(len(row.runs)), *(str(row.score(key) or _NONE) for key in _ACCURACIES), *_costs(row)]
        for row in section.rows
    ]
    figures = list(map(_published, section.rows))
    if any(figures):
        header.append("Published")
        for cells, figure in zip(rows, figures, strict=True):
            cells.append(f"{figure.value:.1f} ({figure.method})" if figure else _NONE)
    meanings = dict.fromkeys(f"{figure.method}'s is its {figure.meaning}" for figure in figures if figure)
    notes = [f"Published figures: {'; '.join(meanings)}."] if meanings else []
    return Table(section.title, header, rows, _notes(section) + notes)


def _costs(row: Row) -> list[str]:
    seconds, parameters, stored = (
        Spread.of([run.scores[key] for run in row.runs]).mean for key in ("train_seconds", "parameters", "stored_bytes")
    )
    size, unit = (3600, "h") if seconds >= 7200 else (60, "min") if seconds >= 120 else (1, "s")
    return [f"{seconds / size:.1f} {unit}", _in_thousands(parameters).rstrip(), f"{_in_thousands(stored)}B"]


def _in_thousands(count: float) -> str:
    rounded = float(f"{count:.3g}")
    power = min(int(math.log10(max(rounded, 1))) // 3, 4)
    return f"{rounded / 1000**power:g} {['', 'k', 'M', 'G', 'T'][power]}"


class _Headline(NamedTuple):
    value: float
    method: str
    meaning: str


def _published(row: Row) -> _Headline | None:
    settings = [run.settings for run in row.runs]
    if not (figure := figure_for(settings)):
        return None
    key, value = next(iter(figure.scores_for(settings).items()))
    meaning = SCORE_NAMES[key] + ("" if value == figure.scores[key] else " in the same class orders")
    return _Headline(value, figure.method, meaning + (" (another method, for comparison)" if figure.is_rival else ""))


def _notes(section: Section) -> list[str]:
    rows, first = section.rows, section.first_run
    machines = sorted({machine(run) for row in rows for run in row.runs})
    notes = {
        f"Unfinished: these are the scores after {first.progress} tasks.": not first.is_finished,
        "Validation: the scores are on held-out training images, not on the test set.": (
            first.settings["scenario.validation"] is not None
        ),
        "Rows with test views score several views of each image; the others and the papers use one.": any(
            row.settings["model.views"] > 1 for row in rows
        ),
        "Mean ± standard deviation over the runs of a row, which differ in seed or class order.": any(
            len(row.runs) > 1 for row in rows
        ),
        "Some runs of a row repeat a seed and class order, which understates the spread.": any(
            len({repr([run.settings[key] for key in DRAW_KEYS]) for run in row.runs}) < len(row.runs) for row in rows
        ),
        f"The times are from different devices: {'; '.join(machines)}.": len(machines) > 1,
    }
    return [note for note, applies in notes.items() if applies]


def machine(run: Run) -> str:
    devices = run.results.devices
    return ", ".join(f"{devices.count(kind)} × {kind}" for kind in sorted(set(devices)))


def comparison_table(sections: Sequence[Section], key: str) -> Table:
    """Methods by benchmarks, with the best of each column in bold."""
    columns = [{row.label: row.score(key) for row in section.rows} for section in sections]
    labels, bold = list(dict.fromkeys(label for column in columns for label in column)), set()
    for place, column in enumerate(columns, start=1):
        shown = {label: round(score.mean, 1) for label, score in column.items() if score}
        bold |= {(labels.index(label), place) for label, mean in shown.items() if mean == max(shown.values())}
    rows = [[label, *(str(column.get(label) or _NONE) for column in columns)] for label in labels]
    header = ["Method", *(section.title for section in sections)]
    return Table(f"{SCORE_NAMES[key].capitalize()} by benchmark", header, rows, bold=frozenset(bold))


def further_table(section: Section) -> Table:
    """Runs from before these figures were recorded have dashes."""
    rows = []
    for row in section.rows:
        scores = (str(row.score(key) or _NONE) for key in ("top5_accuracy", "task_il_accuracy", "backward_transfer"))
        trained = row.score("trainable_parameters")
        rows.append([row.label, *scores, _in_thousands(trained.mean).rstrip() if trained else _NONE])
    header = ["Method", "Top-5", "Task-IL", "Backward transfer", "Most trained in a task"]
    return Table(f"{section.title}: further figures", header, rows)


def task_table(section: Section) -> Table:
    header = ["Method", *(f"Task {task}" for task in range(len(section.first_run.results.tasks)))]
    rows = [[row.label, *map(str, row.curve())] for row in section.rows]
    return Table(f"{section.title}: accuracy by task", header, rows)


def recall_table(section: Section) -> Table:
    """A column for each class if they are few, and otherwise a line for each."""
    classes = section.first_run.classes
    is_wide = len(classes) <= MOST_COLUMNS
    lines = [["Method" if is_wide else "Class", *classes]]
    for row in section.rows:
        lines.append([row.label, *(_NONE if math.isnan(value) else f"{value:.1f}" for value in row.recall(classes))])
    header, *rows = lines if is_wide else map(list, zip(*lines, strict=True))
    return Table(f"{section.title}: recall by class", header, rows)


def settings_table(section: Section) -> Table:
    """The shared settings that differ between the rows, which a label gives only within a method."""
    settings = [row.settings for row in section.rows]
    shared = [key for key in settings[0] if not key.startswith("method.")]
    keys = [key for key in shared if any(other.get(key) != settings[0][key] for other in settings)]
    rows = [
        [row.label, *(setting_text(own.get(key)) for key in keys)]
        for row, own in zip(section.rows, settings, strict=True)
    ]
    return Table("Settings that differ", ["Method", *keys], rows if keys else [])


def unfinished_table(runs: Sequence[Run]) -> Table:
    rows = [[run.folder, run.settings["method.name"], run.progress] for run in runs]
    notes = ["These are in no other table and in no mean. Run their commands again to finish them."]
    return Table("Unfinished runs", ["Folder", "Method", "Tasks done"], rows, notes, text_columns=2)


def spreadsheet(sections: Sequence[Section]) -> str:
    """The main tables as CSV, with plain numbers: seconds, counts and bytes."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    early, late = ([name for key in keys for name in (key, f"{key}_std")] for keys in (_CSV_SCORES, _LATER_CSV_SCORES))
    writer.writerow([*_CSV_START, *early, "published", "published_method", "published_score", *late])
    for section in sections:
        for row in section.rows:
            name, views, validation = map(row.settings.get, ("method.name", "model.views", "scenario.validation"))
            cells = [section.title, row.label, name, len(row.runs), views, validation]
            cells += [value for key in _CSV_SCORES for value in row.score(key) or (None, None)]
            cells += _published(row) or [None] * 3
            cells += [value for key in _LATER_CSV_SCORES for value in row.score(key) or (None, None)]
            writer.writerow(map(_csv_cell, cells))
    return text.getvalue()


def _csv_cell(value: object) -> object:
    if isinstance(value, str):
        return storage.spreadsheet_text(printable(value))
    return f"{value:z.4f}".rstrip("0").rstrip(".") if isinstance(value, float) else value
