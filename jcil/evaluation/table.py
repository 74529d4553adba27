"""The table that closes a run."""

from typing import Any

_COLUMNS = {
    "accuracy": "accuracy",
    "balanced": "balanced_accuracy",
    "task-IL": "task_il_accuracy",
    "base": "base_accuracy",
    "new": "new_accuracy",
    "harmonic": "harmonic_mean",
}


def closing_table(results: dict[str, Any]) -> str:
    """A row for each task. "newest" is the accuracy on the test images of that task alone."""
    rows = [["task", "classes", *_COLUMNS, "newest", "seconds"]]
    seen: set[str] = set()
    for task, accuracies in zip(results["tasks"], results["accuracy_matrix"], strict=True):
        seen.update(task["classes"])
        figures = [*(task[key] for key in _COLUMNS.values()), accuracies[-1], task["train_seconds"]]
        rows.append([str(task["task"]), str(len(seen)), *("-" if x is None else f"{x:.1f}" for x in figures)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)) for row in rows]
    footer = (
        "Last accuracy {last_accuracy:.1f}, average {average_accuracy:.1f}, forgetting {forgetting:.1f}, "
        "in {seconds:.0f} s."
    )
    return "\n".join([*lines, footer.format(**results["summary"])])
