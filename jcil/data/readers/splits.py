"""Drawing a test set for data that comes without one."""

import hashlib
import os
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from jcil.data.source import Source, Split
from jcil.errors import UserError

TEST_SHARE = 0.2


def divide(classes: Iterable[str], images: np.ndarray, labels: np.ndarray, is_test: np.ndarray) -> Source:
    train, test = (Split(images[rows], labels[rows]) for rows in (~is_test, is_test))
    return Source(tuple(classes), train, test)


def draw_test_rows(labels: np.ndarray, seed: int, ties: Iterable[Sequence[Hashable]] = ()) -> np.ndarray:
    """Marks about a fifth of each class for testing, and leaves every class a training image.

    Args:
        labels: [N] classes.
        ties: each gives every row a key. Rows that share a key stay on one side.
    """
    groups = _groups(labels.tolist(), ties)
    order = np.random.default_rng(seed).permutation(len(groups)).tolist()
    sizes = np.bincount(labels).tolist()
    quotas = [max(1, round(size * TEST_SHARE)) for size in sizes]
    taken = [0] * len(sizes)
    is_test = np.zeros(len(labels), bool)

    def take(group: dict[int, list[int]]) -> None:
        if all(taken[label] + len(rows) < sizes[label] for label, rows in group.items()):
            for label, rows in group.items():
                taken[label] += len(rows)
                is_test[rows] = True

    def gain(label: int, count: int) -> float:
        """How much nearer `count` more test images bring a class to its quota."""
        missing = quotas[label] - taken[label]
        return (missing**2 - (missing - count) ** 2) / quotas[label]

    for index in order:
        if sum(gain(label, len(rows)) for label, rows in groups[index].items()) > 0:
            take(groups[index])
    # A class whose every group overshoots its quota is still better tested than not.
    untested = {label for label, count in enumerate(taken) if count == 0}
    candidates = [groups[index] for index in order if not untested.isdisjoint(groups[index])]
    for group in sorted(candidates, key=lambda group: sum(map(len, group.values()))):
        if any(taken[label] == 0 for label in group):
            take(group)
    if not is_test.any():
        raise UserError(
            "No test images can be set aside: some class needs two images that are neither copies of each "
            "other nor in one group. Add images, or give a test set of your own."
        )
    return is_test


def _groups(labels: list[int], ties: Iterable[Sequence[Hashable]]) -> list[dict[int, list[int]]]:
    """The sets of rows that any chain of shared keys joins, each as its rows by class."""
    leaders = list(range(len(labels)))

    def leader(row: int) -> int:
        while leaders[row] != row:
            leaders[row] = leaders[leaders[row]]
            row = leaders[row]
        return row

    for keys in ties:
        first_rows: dict[Hashable, int] = {}
        for row, key in enumerate(keys):
            if (first := first_rows.setdefault(key, row)) != row:
                leaders[leader(row)] = leader(first)
    groups: dict[int, dict[int, list[int]]] = {}
    for row, label in enumerate(labels):
        groups.setdefault(leader(row), {}).setdefault(label, []).append(row)
    return list(groups.values())


def same_file_ties(paths: np.ndarray, labels: np.ndarray) -> list[Sequence[Hashable]]:
    """Keys that join the names of one file, and byte-for-byte copies within a class."""
    files: list[Hashable] = []
    copies: list[Hashable] = []
    for path, label in zip(paths, labels.tolist(), strict=True):
        status = os.stat(path)
        files.append((status.st_dev, status.st_ino) if status.st_ino else path)
        copies.append((label, status.st_size) if status.st_size else path)
    # Only files that still look alike are read further: first their start, then all of them.
    for length in (8192, -1):
        counts = Counter(copies)
        for row, key in enumerate(copies):
            if counts[key] > 1:
                copies[row] = (key, _digest(paths[row], length))
    return [files, copies]


def _digest(path: str, length: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return hashlib.sha256(file.read(length)).digest()
