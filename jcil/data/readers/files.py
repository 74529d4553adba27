"""Finding the image files among everything else that folders hold."""

import mimetypes
import os
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path

from PIL import Image

from jcil.data.decode import CONVERT_ADVICE, FORMATS
from jcil.data.readers.names import some_of
from jcil.errors import UserError

_SUPPORTED = frozenset(suffix for suffixes in FORMATS.values() for suffix in suffixes)
_UNSUPPORTED = (
    *(".avif", ".heic", ".heif", ".jxl", ".jp2", ".j2k", ".exr", ".hdr", ".tga", ".pcx", ".ico"),
    *(".psd", ".xcf", ".svg", ".eps"),  # Drawings.
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".raw", ".rw2"),  # Cameras.
    *(".dcm", ".dicom", ".nii", ".nii.gz", ".svs", ".ndpi", ".mrxs", ".czi", ".nd2", ".lif", ".fits"),
)
_SYSTEM_NAMES = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "Thumbs.db"})


def visible_entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """What a folder holds, by name, less hidden files and those that operating systems leave."""
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if entry.name[0] != "." and entry.name not in _SYSTEM_NAMES]
    return sorted(visible, key=attrgetter("name"))


def is_image(entry: os.DirEntry[str]) -> bool:
    """Whether a file is meant as an image, readable or not. Only a telling name spares a look inside."""
    name = entry.name.lower()
    suffix = name[name.rfind(".") :]
    if suffix in _SUPPORTED or name.endswith(_UNSUPPORTED):
        return True
    if suffix in mimetypes.types_map or not entry.is_file():
        return False
    try:
        Image.open(entry.path, formats=list(FORMATS)).close()
    except (OSError, ValueError):
        return False
    except Image.DecompressionBombError:
        pass
    return True


def leads_back(entry: os.DirEntry[str], *walked: str | Path) -> bool:
    """Whether an entry is a link to one of the folders that led to it, or to a folder above them."""
    if not entry.is_symlink():
        return False
    target = Path(entry).resolve()
    return any(Path(folder).resolve().is_relative_to(target) for folder in walked)


def find_images(folder: str | Path, *walked: str | Path) -> Iterator[str]:
    """The image files at any depth, of supported types or not, in an order that names alone decide."""
    for entry in visible_entries(folder):
        if not entry.is_dir():
            if is_image(entry):
                yield entry.path
        elif not leads_back(entry, folder, *walked):
            yield from find_images(entry.path, folder, *walked)


def refuse_unsupported(paths: list[str]) -> None:
    if unsupported := [path for path in paths if path.lower().endswith(_UNSUPPORTED)]:
        raise UserError(f"Images of an unsupported type: {some_of(unsupported)}.\n{CONVERT_ADVICE}")
