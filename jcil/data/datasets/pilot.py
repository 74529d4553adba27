"""The data sets that PILOT shares as train/ and test/ class folders (Sun et al., 2023)."""

from pathlib import Path

from jcil.data.datasets.download import find_folder
from jcil.data.files.reading import read_data_set
from jcil.data.source import Source
from jcil.errors import UserError


def read_pilot(name: str, directory: Path, seed: int) -> Source:
    root = find_folder(directory, name)
    if not all((root / split).is_dir() for split in ("train", "test")):
        raise UserError(
            f"There are no train/ and test/ in {root}. Download {name} by the link in the README of\n"
            "https://github.com/LAMDA-CL/LAMDA-PILOT, and unpack it there."
        )
    return read_data_set(root, seed)
