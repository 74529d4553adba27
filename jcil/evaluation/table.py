"""Tables for a terminal."""

from collections.abc import Sequence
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
    rows: list[list[Any]] = [["task", "classes", *_COLUMNS, "newest", "seconds"]]
    seen: set[str] = set()
    for task, accuracies in zip(results["tasks"], results["accuracy_matrix"], strict=True):
        seen.update(task["classes"])
        figures = [*(task[key] for key in _COLUMNS.values()), accuracies[-1], task["train_seconds"]]
        rows.append([task["task"], len(seen), *figures])
    footer = (
        "Last accuracy {last_accuracy:.1f}, average {average_accuracy:.1f}, forgetting {forgetting:.1f}, "
        "in {seconds:.0f} s."
    )
    notes = [f"Each test image was seen in {results['views']} views."] if results["views"] > 1 else []
    notes += ["These are validation scores, on held-out training images."] if results["validation"] else []
    return "\n".join([aligned(rows), footer.format(**results["summary"]), *notes])


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """Names on the left, figures on the right, and a dash for None."""
    cells = [["-" if x is None else f"{x:.1f}" if isinstance(x, float) else str(x) for x in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]).rstrip() for name, *rest in cells)
