"""Finding a data set under `data.dir`, and fetching and unpacking it if it is not there."""

import os
import sys
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from jcil import __version__
from jcil.errors import UserError
from jcil.faults import http_status, is_passing
from jcil.store.storage import staged

# The seconds to wait after each try that fails in a way that may pass.
_PAUSES = (1, 4, 16, None)
_may_download = ContextVar("may_download", default=True)


class DownloadError(UserError):
    """A file could not be downloaded."""


class WouldDownloadError(UserError):
    """A file is missing, and `no_downloads` is in force."""


@contextmanager
def no_downloads() -> Iterator[None]:
    token = _may_download.set(False)
    try:
        yield
    finally:
        _may_download.reset(token)


@dataclass(frozen=True)
class Download:
    """A public file, with its checksum as `algorithm:digest`, and its name if the address lacks it."""

    url: str
    checksum: str
    saved_as: str = ""

    @property
    def name(self) -> str:
        return self.saved_as or self.url.rpartition("/")[2]

    def fetch(self, folder: Path) -> Path:
        """The file in `folder`. One that is there already is trusted, and never replaced."""
        path = folder / self.name
        if path.exists():
            return path
        if not _may_download.get():
            raise WouldDownloadError(f"{path} is missing.")
        for pause in _PAUSES:
            try:
                self._retrieve(folder)
                break
            except (OSError, ValueError) as error:
                if pause is None or not is_passing(error):
                    cause = "wrong checksum" if "hash of downloaded" in str(error) else type(error).__name__
                    cause = f"HTTP {status}" if (status := http_status(error)) else cause
                    raise DownloadError(
                        f"Could not download {self.url} ({cause}).\nDownload it yourself and save it as {path}."
                    ) from error
                time.sleep(pause)
        path.chmod(folder.stat().st_mode & 0o666)  # As a temporary file, it was its owner's alone.
        return path

    def _retrieve(self, folder: Path) -> None:
        import pooch

        # Zenodo and Dataverse have each blocked the default agent.
        headers = {"User-Agent": f"jcil/{__version__}"}
        downloader = pooch.HTTPDownloader(progressbar=True, headers=headers, timeout=60)
        pooch.retrieve(self.url, self.checksum, self.name, folder, downloader=downloader)

    def unpacked(self, directory: Path, name: str) -> Path:
        """The folder of that name in `directory`, made from this archive if it is missing."""
        folder = find_folder(directory, name)
        return folder if folder.is_dir() else unpack(self.fetch(directory), folder)


def find_folder(directory: Path, *names: str) -> Path:
    """The folder in `directory` with one of these names in any case, or else where the first would be.

    `directory` itself counts too, since people often point straight at their data set.
    """
    folders = [*sorted(directory.glob("*/")), directory] if directory.is_dir() else []
    matches = (folder for name in names for folder in folders if folder.name.lower() == name.lower())
    return next(matches, directory / names[0])


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other processes, such as the other hosts of a run, from making `folder` at the same time."""
    from filelock import FileLock

    with FileLock(folder.with_name(f".{folder.name}.lock")):
        yield


def unpack(archive: Path, folder: Path) -> Path:
    """Makes `folder` from a zip or tar archive: whole or not at all, and once among several processes.

    If the archive has a top folder of that name, that becomes `folder`; otherwise all its contents do.
    """
    if folder.is_dir():
        return folder
    with locked(folder):
        if folder.is_dir():  # Another process held the lock, and has made it.
            return folder
        print(f"Unpacking {archive}", file=sys.stderr)
        try:
            with staged(folder, inner=folder.name) as staging:
                _extract(archive, staging)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise UserError(f"{archive} is damaged or unsafe to unpack. Delete it and get it again.") from error
    return folder


def _extract(archive: Path, destination: Path) -> None:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(destination)
    else:
        with tarfile.open(archive) as tarred:
            tarred.extractall(destination, filter="data")


@contextmanager
def damaged(path: os.PathLike) -> Iterator[None]:
    """Blames a data set's file for whatever goes wrong while it is parsed."""
    try:
        yield
    except (UserError, MemoryError, ImportError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        raise UserError(f"{path} is damaged ({error!r}). Delete the data set and get it again.") from error
