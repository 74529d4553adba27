"""From the place that a user names to files and class names, for learning, testing, predicting and benchmarks."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from jcil.data.files.archives import Member, Unpacked, is_archive
from jcil.data.files.arrays import is_npz, read_npz, to_source
from jcil.data.files.discovery import find_images, is_image
from jcil.data.files.folders import to_split
from jcil.data.files.label_table import read_paths
from jcil.data.files.layout import IsKnown, Layout
from jcil.data.files.listing import Listing, ReadingOptions
from jcil.data.files.names import class_order, natural_key, some_of
from jcil.data.files.notes import Notes
from jcil.data.files.paths import File, refuse_missing
from jcil.data.files.tables import SUFFIXES as TABLE_SUFFIXES
from jcil.data.source import Source, Split
from jcil.data.splits import draw_test_rows, same_file_ties
from jcil.errors import UserError
from jcil.store.catalogue import Catalogue, Label, name_key

Place = str | os.PathLike
_DEFAULTS = ReadingOptions()


def read_labelled(
    place: Place, for_testing: bool, known: Iterable[Label] = (), options: ReadingOptions = _DEFAULTS
) -> tuple[list[File] | np.ndarray, list[str]]:
    """Files and class names, class by class. Data that is split gives its test part, or its training part.

    Args:
        known: the classes of the model, which are never taken for wrapper folders.
    """
    if is_npz(path := _existing(place)):
        splits = read_npz(path)
        return splits.get("test" if for_testing else "train", splits["train"])
    is_known = _among(known)
    with _reading(place) as reading:
        layout = reading.layout(options, is_known)
        listing = layout.test(is_known) if for_testing and layout.is_split else layout.train(is_known)
        if not listing:
            raise UserError(f"{reading.path} has no labelled images to {'test' if for_testing else 'train'} on.")
        for name in listing.empty:
            reading.notes.leave_out("class folders without images", listing.origin / name)
    keys = {name: natural_key(name) for name in set(listing.names)}
    ranks = [keys[name] for name in listing.names]
    listing = listing.take(sorted(range(len(listing)), key=ranks.__getitem__))
    return reading.lasting(listing.files), listing.names


def read_data_set(place: Place, seed: int, options: ReadingOptions = _DEFAULTS) -> Source:
    """For a benchmark. Data without a test split gives some of its images for one."""
    if is_npz(path := _existing(place)):
        return to_source(read_npz(path), seed)
    with _reading(place) as reading:
        layout = reading.layout(options, _among(()))
        if (train := layout.train(_among(()))) is None or not (train.files or train.empty):
            raise UserError(f"{reading.path} has no images whose split is train.")
        test = layout.test(_among(set(train.names)))
        spelling = Catalogue().spell([*class_order(train.names), *(test.names if test else ())], options.exact_names)
        for name in (name for name, meant in spelling.items() if name != meant):
            reading.notes.remark(f"Took {name!r} for the class {spelling[name]!r}.")
        classes = class_order(str(spelling[name]) for name in set(train.names))

        def split_of(listing: Listing) -> Split:
            missing = [listing.missing[file] for file in listing.files if file in listing.missing]
            refuse_missing(missing, listing.origin.parent, listing.origin)
            names, files = [str(spelling[name]) for name in listing.names], reading.lasting(listing.files)
            keys = [group or row for row, group in enumerate(listing.groups or ())]
            split = to_split(replace(listing, files=files, names=names), classes)
            groups = np.array(keys, object) if any(listing.groups or ()) else None
            domains = np.array([*map(name_key, listing.domains)]) if listing.domains else None
            return replace(split, groups=groups, domains=domains)

        if not test:
            return Source(classes, *_drawn(split_of(train), seed))
        for kind in ("files", "groups"):
            if shared := {*(getattr(train, kind) or ())} & {*(getattr(test, kind) or ())} - {""}:
                some = some_of(sorted(map(str, shared)))
                reading.notes.remark(f"{reading.path} both trains and tests on some {kind}: {some}.")
        return Source(classes, split_of(train), split_of(test))


def read_unlabelled(places: Iterable[Place], options: ReadingOptions = _DEFAULTS) -> Iterator[File]:
    """The images among these files, in these folders and archives at any depth, and in these tables."""
    return chain.from_iterable([_images_at(_existing(place), options) for place in places])


def _images_at(path: Path, options: ReadingOptions) -> Iterator[File]:
    with _reading(path) as reading:
        if reading.path.is_dir():
            yield from (reading.lasting([file])[0] for file in find_images(reading.path, reading.notes))
        elif path.suffix.lower() in TABLE_SUFFIXES:
            yield from read_paths(path, options, reading.notes)
        else:
            yield str(path)


@contextmanager
def _reading(place: Place) -> Iterator["_Reading"]:
    """On leaving it tells what was noted, in the user's own paths."""
    reading = _Reading(_existing(place))
    reword = reading.unpacked.reword if reading.unpacked else str
    try:
        yield reading
    except UserError as error:
        error.args = (reword(str(error)),)
        raise
    finally:
        reading.notes.tell(reword)


class _Reading:
    """A place, unpacked if it is an archive."""

    def __init__(self, path: Path) -> None:
        self.notes = Notes()
        self.unpacked = Unpacked(path, self.notes) if is_archive(path) else None
        self.path = self.unpacked.folder if self.unpacked else path

    def layout(self, options: ReadingOptions, is_known: IsKnown) -> Layout:
        if self.path.suffix.lower() in (".rar", ".7z"):
            raise UserError(f"jcil reads zip and tar archives. Unpack {self.path} yourself.")
        if self.path.is_file() and is_image(self.path):
            raise UserError(f"{self.path} is one image. Give a folder of class folders, a table or an archive.")
        return Layout(self.path, options, self.notes, is_known)

    def lasting(self, files: Sequence[File]) -> list[File]:
        """Those that are unpacked keep their folder from being deleted."""
        unpacked = self.unpacked
        return [Member(unpacked, file) if unpacked and isinstance(file, str) else file for file in files]


def _among(classes: Iterable[Label]) -> IsKnown:
    keys = {name_key(name) for name in classes}
    return lambda name: name_key(name) in keys


def _drawn(whole: Split, seed: int) -> tuple[Split, Split]:
    ties = [] if whole.groups is None else [whole.groups.tolist()]
    is_test = draw_test_rows(whole.labels, seed, [*ties, *same_file_ties(whole.images, whole.labels)])
    return whole[~is_test], whole[is_test]


def _existing(place: Place) -> Path:
    path = Path(place).expanduser()
    if not os.fspath(place) or not path.exists():
        raise UserError(f"There is no file or folder {os.fspath(place)!r}.")
    return path
