"""Work directories whose results come from answers that a test chooses, with no training."""

import json
from functools import cache

import numpy as np

from jcil import load_config
from jcil.evaluation import metrics


@cache
def _config(name):
    return json.dumps(load_config(name).to_dict())


def write_run(folder, right=(8, 4), *, config="fact_digits", sizes=(2, 2), names=None, done=None, data="a", **settings):
    """A run with 10 test images a class. Returns its config and results.

    Args:
        right: how many are right in a class of task 0 and in a later one, or a function of task and label that
            gives a row of the confusion. Otherwise the wrong answers go to class 0, and its own to class 1.
        done: how many tasks it has finished.
        data: stands for the images, in the fingerprints.
        settings: keys of the config, with `__` for the dot.
    """
    saved = {"format": 1, **json.loads(_config(config))}
    for key, value in settings.items():
        section, _, field = key.rpartition("__")
        (saved[section] if section else saved)[field] = value
    names = names or [f"c{label}" for label in range(sum(sizes))]
    groups = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])

    def answers(task, label):
        if callable(right):
            return right(task, label)
        row, count = np.zeros(groups[task][-1] + 1, int), right[int(label >= sizes[0])]
        row[[label, int(label == 0)]] = count, 10 - count
        return row

    tasks, matrix = [], []
    for task, group in enumerate(groups[:done]):
        seen = names[: group[-1] + 1]
        tallies = [
            metrics.Tally(old, np.array([answers(task, label) for label in old]), 9 * len(old))
            for old in groups[: task + 1]
        ]
        costs = {"train_seconds": 1.5, "parameters": 271_824, "stored_bytes": 1_100_000}
        tasks.append({"task": task, "classes": seen[group[0] :], **metrics.task_metrics(tallies, seen), **costs})
        matrix.append([metrics.accuracy([tally]) for tally in tallies])
    results = {
        "format": 1,
        "devices": ["cpu"],
        "planned_tasks": len(sizes),
        "tasks": tasks,
        "accuracy_matrix": matrix,
        "confusion": metrics.confusion(tallies, seen),
        "summary": {**metrics.summary(tasks, matrix), "seconds": 5.0},
        "fingerprints": [[f"{data} train {task}", f"{data} test {task}"] for task in range(len(tasks))],
    }
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(saved))
    (folder / "results.json").write_text(json.dumps(results))
    return saved, results
