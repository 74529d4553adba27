"""A saved model: `model.json`, and the file of arrays that it names. Neither can hold code."""

import hashlib
import os
from dataclasses import dataclass
from typing import Any

from flax import serialization

from jcil import __version__, storage
from jcil.engine.phase import State
from jcil.errors import UserError

FORMAT = 1
MANIFEST = "model.json"


Label = str | int


@dataclass(frozen=True)
class LearnedTask:
    """What a task brought: its new classes, and how many images in all."""

    new_classes: tuple[Label, ...]
    images: int


@dataclass(frozen=True)
class Manifest:
    format: int
    jcil: str
    sha256: str
    tasks: list[LearnedTask]
    config: dict[str, Any]  # Never a string, which would name a config file to run.


def write(folder: str | os.PathLike, config: dict[str, Any], tasks: list[LearnedTask], state: State) -> None:
    """Replacing the manifest is the one step that replaces the model, so a failed save loses nothing."""
    path = storage.locate(folder)
    if (path / MANIFEST).exists():
        storage.read_json(path / MANIFEST, FORMAT)  # Refuses to overwrite a file that is not ours.
    arrays = serialization.msgpack_serialize(state.to_tree())
    digest = hashlib.sha256(arrays).hexdigest()
    path.mkdir(parents=True, exist_ok=True)
    storage.write_atomically(path / _arrays_name(digest), arrays)
    storage.write_json(path / MANIFEST, Manifest(FORMAT, __version__, digest, tasks, config))
    for replaced in path.glob(_arrays_name("?" * 16)):
        if replaced.name != _arrays_name(digest):
            replaced.unlink()


def read(folder: str | os.PathLike) -> tuple[Manifest, State]:
    path = storage.locate(folder)
    if not (path / MANIFEST).exists():
        hint = f"Did you mean {path / 'model'}?" if (path / "model").exists() else "Give a saved model's folder."
        raise UserError(f"{path} holds no {MANIFEST}. {hint}")
    manifest = storage.read_json(path / MANIFEST, FORMAT, Manifest)
    file = path / _arrays_name(manifest.sha256)
    arrays = file.read_bytes() if file.exists() else b""
    if hashlib.sha256(arrays).hexdigest() != manifest.sha256:
        raise UserError(f"{file} is missing or damaged. Copy the whole model folder again.")
    return manifest, State.from_tree(serialization.msgpack_restore(arrays))


def _arrays_name(digest: str) -> str:
    return f"state-{digest[:16]}.msgpack"
