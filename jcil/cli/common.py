"""What the commands have in common."""

import argparse
import logging
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jcil.errors import UserError
from jcil.options import READING_KEYS

if TYPE_CHECKING:
    from etils import epath

    from jcil.learner import Learner

_OWN_CLASSES = {"method": "method.name", "backbone": "model.backbone", "head": "head.name"}


def model_command(
    commands: argparse._SubParsersAction, name: str, run: Callable[..., None], summary: str, loads: bool = True
) -> argparse.ArgumentParser:
    """A command whose first argument is a model's folder."""
    parser = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
    )
    parser.add_argument("model", metavar="MODEL", help="the model's folder")
    if loads:
        add_own_classes(parser)
    parser.set_defaults(run=run)
    return parser


def add_own_classes(parser: argparse.ArgumentParser) -> None:
    for flag in _OWN_CLASSES:
        parser.add_argument(f"--{flag}", metavar="FILE.py:CLASS", help=f"the {flag}, if it is one of your own")


def own_classes(options: argparse.Namespace) -> dict[str, str]:
    """Imports those that the flags give, and returns their names by config key."""
    from jcil.config.loading import PLUGINS

    given = {key: getattr(options, flag) for flag, key in _OWN_CLASSES.items()}
    return {key: PLUGINS[key].name_of(reference) for key, reference in given.items() if reference}


def add_data_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DATA", help="a folder of class folders, a table of paths and labels, or an archive"
    )
    parser.add_argument("--skip-unreadable", action="store_true", help="leave out unreadable images, and go on")
    parser.add_argument(
        "--exact-names", action="store_true", help="keep names apart that differ only in case, spacing or Unicode form"
    )
    parser.add_argument("--class-level", type=int, metavar="N", help="the class folders lie N levels down in DATA")
    for column in ("path", "label", "split"):
        parser.add_argument(f"--{column}-column", metavar="NAME", help=f"the table's column of {column}s")


def add_paths(parser: argparse.ArgumentParser, count: str) -> None:
    parser.add_argument(
        "paths", nargs=count, metavar="PATH", help="an image, a folder, an archive, or a table of paths"
    )
    parser.add_argument("--path-column", metavar="NAME", help="the table's column of paths")


def image_paths(options: argparse.Namespace) -> Iterator[Any]:
    """Those that `add_paths` took, as they are found. There is at least one."""
    from jcil.data.files.listing import ReadingOptions
    from jcil.data.files.reading import read_unlabelled

    paths = read_unlabelled(options.paths, ReadingOptions(options.path_column))
    require(first := next(paths, ""), f"There are no images in {', '.join(options.paths)}.")
    return chain([first], paths)


def reading_options(options: argparse.Namespace) -> dict[str, Any]:
    """Keywords for `ReadingOptions`. They are of this call's data, and so are no settings of the model."""
    flags = {name: getattr(options, name) for name in ("path_column", "label_column", "split_column", "class_level")}
    for key in (key for key in getattr(options, "overrides", ()) if key in READING_KEYS):
        raise UserError(f"{key} is for benchmarks. Give --{key.removeprefix('data.').replace('_', '-')} here.")
    require(options.class_level is None or options.class_level >= 1, "--class-level counts from 1.")
    return {**flags, "exact_names": options.exact_names}


def learner_class(options: argparse.Namespace) -> type["Learner"]:
    from jcil.learner import Learner

    own_classes(options)
    return Learner


def change[T](
    path: str, load: Callable[[], "Learner"], edit: Callable[["Learner"], T], always_saves: bool = False
) -> tuple["Learner", T]:
    """Loads, edits and saves. If another writer got in between, it starts again from that one's model."""

    from jcil.store.model_folder import ChangedMeanwhileError

    while True:
        catalogue = (learner := load()).catalogue
        result = edit(learner)
        try:
            # With nothing learned, the settings stay as they were too.
            if always_saves or learner.catalogue is not catalogue:
                learner.save(path)
        except ChangedMeanwhileError:
            logging.getLogger(__name__).warning("Another process has changed %s. Starting again from that.", path)
        else:
            return learner, result


def output_file(name: str, mark: str) -> "epath.Path":
    """A local file to write. One that is there must be empty, or have `mark` near its top as an earlier output does."""
    from jcil.store import storage

    path = storage.locate(name)
    require(not storage.is_remote(path) and not path.is_dir(), f"--output is {name}. Give a local file's name.")
    if path.exists():
        require(Path(path).is_file(), f"{name} is not a plain file. Leave --output out, or give another.")
        with path.open("rb") as file:
            top = file.read(200)
        require(not top or mark.encode() in top, f"{name} is not an earlier output. Delete it, or give another name.")
    storage.require_writable(path.parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)
