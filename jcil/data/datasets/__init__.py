"""Reads a data set by its name, or from a folder or a CSV file. Image files are listed, not decoded."""

import difflib
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from jcil.data.datasets.bucket import mirror
from jcil.data.datasets.cch5000 import read_cch5000, read_cch5000_seeded
from jcil.data.datasets.cifar import read_cifar10, read_cifar100
from jcil.data.datasets.cub200 import read_cub200
from jcil.data.datasets.digits import read_digits
from jcil.data.datasets.eyepacs import read_eyepacs
from jcil.data.datasets.ham10000 import read_ham10000
from jcil.data.datasets.imagenet import read_imagenet, read_mini_imagenet
from jcil.data.datasets.mnist import read_mnist
from jcil.data.datasets.pilot import read_pilot
from jcil.data.datasets.tfds import read_tfds
from jcil.data.datasets.tiny_imagenet import read_tiny_imagenet
from jcil.data.files.listing import ReadingOptions
from jcil.data.files.reading import read_data_set
from jcil.data.source import Source
from jcil.errors import UserError, suggest
from jcil.store.storage import cache_folder, is_remote

_PILOT = {"imagenet_r": "imagenet-r", "imagenet_a": "imagenet-a", "cub_pilot": "cub"}
KNOWN: dict[str, Callable[[Path, int], Source]] = {
    "digits": read_digits,
    "cifar10": read_cifar10,
    "cifar100": read_cifar100,
    "mnist": read_mnist,
    "tiny_imagenet": read_tiny_imagenet,
    "cub200": read_cub200,
    "mini_imagenet": read_mini_imagenet,
    "imagenet100": partial(read_imagenet, 100),
    "imagenet1000": partial(read_imagenet, 1000),
    "cch5000": read_cch5000,
    "cch5000_seeded": read_cch5000_seeded,
    "ham10000": read_ham10000,
    "eyepacs": read_eyepacs,
    **{name: partial(read_pilot, folder) for name, folder in _PILOT.items()},
}
# What each known set may use under `data.dir`, in lower case: all that is copied from a bucket.
_ENTRIES = {
    "cifar10": ("cifar-10-*",),
    "cifar100": ("cifar-100-*", "index_list"),
    "mnist": ("mnist", "*-ubyte*"),
    "tiny_imagenet": ("tiny-imagenet-200*", "tinyimg"),
    "cub200": ("cub_200_2011*", "index_list"),
    "mini_imagenet": ("miniimagenet", "miniimagenet.tar", "mini_imagenet", "index_list"),
    "imagenet100": ("imagenet100", "imagenet", "index_list"),
    "imagenet1000": ("imagenet1000", "imagenet", "index_list"),
    **dict.fromkeys(("cch5000", "cch5000_seeded"), ("cch5000", "kather_texture_2016_image_tiles_5000*")),
    "ham10000": ("ham10000", "ham10000_metadata*", "ham10000_images*"),
    "eyepacs": ("eyepacs", "diabetic-retinopathy-detection"),
    **{name: (folder,) for name, folder in _PILOT.items()},
}


def data_directory(given: str | os.PathLike | None) -> str:
    """`data.dir`, or else its default."""
    return os.fspath(given or os.environ.get("JCIL_DATA_DIR") or cache_folder("data"))


def read_source(
    source: str, directory: str | os.PathLike | None, seed: int, options: ReadingOptions | None = None
) -> Source:
    """Reads a data set, downloading it first if it is public and missing.

    Args:
        source: a name in `KNOWN`, `tfds:NAME`, or else a user's folder, table or archive.
        directory: where known and TFDS sets lie: a folder, a gs:// path, or None for the default.
        seed: draws the test set of data that comes without one.
    """
    path, directory = Path(source).expanduser().absolute(), data_directory(directory)
    try:
        if source.startswith("tfds:"):
            return read_tfds(source.removeprefix("tfds:"), directory, seed)
        if source in _ENTRIES and is_remote(directory):
            return _read_mirrored(source, directory, seed)
        if source in KNOWN:
            return KNOWN[source](Path(directory).expanduser().absolute(), seed)
        if is_remote(source):
            raise UserError(
                "data.source cannot be a gs:// path. Write the images there with jcil pack, and give\n"
                "data.source=tfds:NAME and the bucket as data.dir."
            )
        if not source or not path.exists():
            raise UserError(f"{source!r} is not a known data set, a folder or a file. {_hint(source, path)}")
        return read_data_set(path, seed, options or ReadingOptions())
    except OSError as error:
        is_incomplete = source in KNOWN and isinstance(error, FileNotFoundError)
        advice = " The data set is incomplete: delete it and get it again." if is_incomplete else ""
        raise UserError(f"{error.filename or source}: {error.strerror or error}.{advice}") from error


def _read_mirrored(source: str, url: str, seed: int) -> Source:
    copy = mirror(url, _ENTRIES[source])
    try:
        return KNOWN[source](copy, seed)
    except UserError as error:  # The user has to mend the bucket, not the copy.
        raise UserError(str(error).replace(str(copy), url.rstrip("/"))) from error


def _hint(source: str, path: Path) -> str:
    """Offers the nearest name for the first part of the path that is not there, or else a known data set."""
    missing = next((part for part in reversed([path, *path.parents]) if not part.exists()), path)
    names = [entry.name for entry in missing.parent.iterdir()] if missing.parent.is_dir() else []
    if source and (nearest := difflib.get_close_matches(missing.name, names, n=1, cutoff=0.8)):
        return f"Did you mean {missing.with_name(nearest[0]) / path.relative_to(missing)}?"
    return suggest(source.lower(), KNOWN) if len(Path(source).parts) < 2 else f"There is no {missing}."
