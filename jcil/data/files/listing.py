"""Labelled files, as any layout gives them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jcil.data.files.paths import File
from jcil.options import Count


@dataclass(frozen=True)
class ReadingOptions:
    """How to read a user's folder or table, where jcil cannot tell.

    Attributes:
        path_column: the column of a table that names the files. By default it is found by its header.
        label_column: the same for the classes.
        split_column: the same for the column that says train, val or test.
        group_column: the same for a key, such as the patient, whose images must stay on one side of a split.
        class_level: the class folders lie this many levels down, not counting train/ or test/. Tables are then ignored.
        exact_names: whether class names that differ only in case, spacing or Unicode form are kept apart.
        domain_column: the column of a table that `scenario.domains` goes by.
    """

    path_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    class_level: Count | None = None
    exact_names: bool = False
    domain_column: str | None = None


@dataclass(frozen=True)
class Listing:
    """Columns of equal length.

    Attributes:
        origin: the table or folder that they are from.
        groups: keys, such as patients, whose images a drawn split keeps together; "" ties a row to no other.
        splits: "train", "val" or "test".
        missing: the files that are not there, each with the name that the table gave it.
        empty: class folders without images.
        domains: from a table's column, or the names of the folders that hold the class folders.
    """

    origin: Path
    files: list[File]
    names: list[str]
    groups: list[str] | None = None
    splits: list[str] | None = None
    missing: dict[File, str] = field(default_factory=dict)
    empty: tuple[str, ...] = ()
    domains: list[str] | None = None

    def __len__(self) -> int:
        return len(self.files)

    def take(self, rows: Iterable[int]) -> "Listing":
        rows = list(rows)

        def taken(column: Any) -> Any:
            return column and [column[row] for row in rows]

        columns = {name: taken(getattr(self, name)) for name in ("files", "names", "groups", "splits", "domains")}
        return replace(self, **columns)

    def of_split(self, split: str) -> "Listing":
        return self.take(row for row, own in enumerate(self.splits or ["train"] * len(self)) if own == split)
