"""Keeping a second process out of a folder, in a way that a killed one cannot leave behind."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from etils import epath

from jcil.errors import UserError
from jcil.store import storage

_HEARTBEAT_SECONDS = 5.0


@contextmanager
def exclusive(folder: epath.Path, wait: bool = False) -> Iterator[None]:
    """Refuses a folder that is in use, or with `wait` waits for it, unless it is in a bucket."""
    import filelock  # It loads asyncio, which `jcil info` need not wait for.

    path = folder / ".lock"
    try:
        with lease(path, _HEARTBEAT_SECONDS) if storage.is_remote(path) else filelock.FileLock(path, blocking=wait):
            yield
    except filelock.Timeout as error:
        if error.lock_file != str(path):
            raise
        advice = "Try again." if wait else "Stop it, or choose another --workdir."
        raise UserError(f"Another process is using {folder}. {advice}") from None


@contextmanager
def lease(path: epath.Path, heartbeat: float) -> Iterator[None]:
    """A lock for buckets, which have none: the holder keeps rewriting a file, and a silent one is dead."""
    import filelock

    def read() -> str | None:
        return path.read_text() if path.exists() else None

    def renew() -> str:
        path.write_text(token := uuid.uuid4().hex)
        return token

    def refuse_if_changed(token: str | None, seconds: float) -> None:
        time.sleep(seconds)
        if read() not in (token, None):
            raise filelock.Timeout(str(path))

    def beat() -> None:
        while not released.wait(heartbeat):
            with suppress(Exception):  # The next beat makes up for a failed one. Not all of gcsfs's errors are OSError.
                renew()

    if found := read():
        refuse_if_changed(found, 4 * heartbeat)
    refuse_if_changed(renew(), heartbeat / 2)  # Of two that start together, the later writer wins.
    released = threading.Event()
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        released.set()
        heart.join()
        path.unlink(missing_ok=True)
