"""Reads a data set by its name, or from a folder or a CSV file. No image file is decoded here."""

from collections.abc import Callable
from pathlib import Path

from jcil.data.readers.cifar import read_cifar10, read_cifar100
from jcil.data.readers.digits import read_digits
from jcil.data.readers.folders import read_folder
from jcil.data.source import Source
from jcil.errors import UserError, suggest

KNOWN: dict[str, Callable[[Path, int], Source]] = {
    "digits": read_digits,
    "cifar10": read_cifar10,
    "cifar100": read_cifar100,
}


def read_source(source: str, directory: Path, seed: int) -> Source:
    path = Path(source).expanduser().absolute()
    if source in KNOWN:
        return KNOWN[source](directory.expanduser().absolute(), seed)
    if path.is_dir():
        return read_folder(path, seed)
    raise UserError(f"{source} is neither a known data set nor a folder. {suggest(source, KNOWN)}")
