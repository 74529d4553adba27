"""A table of images and their labels, with optional split and group columns."""

import os
import re
from contextlib import suppress
from pathlib import Path

import msgspec

from jcil.data.files.listing import Listing, ReadingOptions
from jcil.data.files.names import SPLIT_WORDS, split_named, tidy
from jcil.data.files.notes import Notes
from jcil.data.files.paths import File, find_listed
from jcil.data.files.tables import Column, HeaderError, Sheet, read_sheet
from jcil.errors import UserError

_COLUMNS = {
    "path": (
        "file|file name|file path|image|image path|image file|image name|img|img path",
        "image id|img id|isic id|id code|image url",
        "id",
    ),
    "label": (
        "labels|class|class name|category|target|diagnosis",
        "choice|dx|breed|species|label name|class id|label id|category id",
    ),
    "split": ("set|subset|partition",),
    "group": ("group id|patient|patient id|lesion|lesion id|subject|subject id",),
}
_FLAGS = {"0": False, "1": True, "false": False, "true": True, "": False}


def read_label_table(path: Path, options: ReadingOptions, notes: Notes) -> Listing:
    """A file that is not found keeps the name that the table gives it, and is listed as missing."""
    path_column, label_column, split_column, group_column = (_column(name, options) for name in _COLUMNS)
    try:
        sheet = read_sheet(path, [path_column, label_column])
    except HeaderError:
        if options.label_column or not (one_hot := _from_one_hot(path, options, notes)):
            raise
        sheet = one_hot
    optional = {column: getattr(options, f"{column.name}_column") for column in (split_column, group_column)}
    required = [path_column, label_column]
    if options.domain_column:
        required.append(_column("domain", options))
        optional[required[-1]] = options.domain_column
    for column in (column for column, chosen in optional.items() if chosen and sheet.position(column) is None):
        raise UserError(f"{path} has no column named {optional[column]}. It has {', '.join(sheet.header)}.")
    table = sheet.columns(required, list(optional))
    names, count = {cell: _class_name(cell, path) for cell in set(table["label"])}, len(table["label"])
    splits = [_split(cell, path) for cell in table["split"]] if "split" in table else None
    found = find_listed(table["path"], path, splits or [split_named(path.stem)] * count, notes)
    files = [file or _as_given(name, path) for file, name in zip(found, table["path"], strict=True)]
    missing: dict[File, str] = {
        _as_given(name, path): name for file, name in zip(found, table["path"], strict=True) if not file
    }
    groups = [tidy(group).casefold() for group in table["group"]] if "group" in table else None
    domains = [*map(tidy, table["domain"])] if "domain" in table else None
    return Listing(path, files, [names[cell] for cell in table["label"]], groups, splits, missing, domains=domains)


def read_paths(path: Path, options: ReadingOptions, notes: Notes) -> list[File]:
    """The column of paths alone, whether or not the files are there."""
    column = _column("path", options)
    names = read_sheet(path, [column]).columns([column])["path"]
    found = find_listed(names, path, [split_named(path.stem)] * len(names), notes)
    return [file or _as_given(name, path) for file, name in zip(found, names, strict=True)]


def _as_given(name: str, table: Path) -> str:
    return os.path.join(table.parent, name.replace("\\", "/"))


def _column(name: str, options: ReadingOptions) -> Column:
    chosen = getattr(options, f"{name}_column")
    headers = ((chosen,),) if chosen else ((name,), *(tuple(rank.split("|")) for rank in _COLUMNS[name]))
    option = "data.domain_column" if name == "domain" else f"--{name}-column (data.{name}_column)"
    return Column(name, headers, option)


def _from_one_hot(path: Path, options: ReadingOptions, notes: Notes) -> Sheet | None:
    """A table with a column of 0 and 1 for each class, as one with a label column. None if it is no such table."""
    others = [_column(name, options) for name in ("path", "split", "group")]
    others += [_column("domain", options)] if options.domain_column else []
    try:
        sheet = read_sheet(path, others[:1], least_width=3)
    except HeaderError:
        return None
    kept = [place for column in others if (place := sheet.position(column)) is not None]

    def flag(cells: list[str], place: int) -> bool | None:
        return _FLAGS.get(re.sub(r"[.,]0+$", "", cells[place].lower()))

    places = [place for place, name in enumerate(sheet.header) if name and place not in kept]
    places = [place for place in places if all(flag(cells, place) is not None for _, cells in sheet.rows)]
    marks = [[sheet.header[place] for place in places if flag(cells, place)] for _, cells in sheet.rows]
    if len(places) < 2 or not any(marks):
        return None
    rows = []
    for (line, cells), classes in zip(sheet.rows, marks, strict=True):
        if len(classes) != 1:
            marked = " and ".join(classes) or "no class"
            raise UserError(f"{path}, line {line}, marks {marked}. Give each image one class, or delete the line.")
        if classes == ["Unlabeled"]:  # Roboflow's name for the images that have no class.
            notes.leave_out("images marked Unlabeled", cells[kept[0]])
        else:
            rows.append((line, [*(cells[place] for place in kept), *classes]))
    return Sheet(path, [*(sheet.header[place] for place in kept), "label"], rows)


def _class_name(cell: str, path: Path) -> str:
    if cell.startswith(('{"choices"', "[")):
        with suppress(msgspec.MsgspecError, KeyError):
            listed = msgspec.json.decode(cell, type=list[str | int] | dict[str, list[str]])
            if len(choices := listed["choices"] if isinstance(listed, dict) else listed) != 1:
                raise UserError(f"{path} gives an image the labels {cell}. Give each image one class.")
            cell = str(choices[0])
    # The apostrophe is what kept a name in predictions.csv from being a formula.
    return tidy(re.sub("^'(?=[=+@-])", "", cell))


def _split(cell: str, path: Path) -> str:
    if cell.casefold() not in SPLIT_WORDS:
        raise UserError(f"{path} has the split {cell!r}. Write train, val or test in every row.")
    return SPLIT_WORDS[cell.casefold()]
