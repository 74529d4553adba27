"""Features kept on disk, so that runs which share a frozen network embed each image once between them."""

import hashlib
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jcil.data.examples import Examples
from jcil.data.images.view import View
from jcil.data.ledger import digests_of
from jcil.engine.inference import Function, batch_size
from jcil.ops.rows import slices
from jcil.store import storage

VARIABLE = "JCIL_FEATURE_CACHE"
_BLOCK = 256

Embed = Callable[[Examples], Iterator[np.ndarray]]


def is_wanted(examples: Examples) -> bool:
    return bool(os.environ.get(VARIABLE)) and jax.process_count() == 1 and not examples.angles.any()


def cached(embed: Embed, function: Function, weights: Any, examples: Examples, view: View) -> Iterator[np.ndarray]:
    """The batches of `embed(examples)`, which applies `function` with these weights, but only to what is new."""
    shelf = _Shelf(Path(os.environ[VARIABLE], _program_digest(function, weights, view)))
    digests = digests_of(examples.images)
    blocks = slices(len(examples), _BLOCK)
    # Runs side by side first take the blocks that no other is working on.
    for rows in blocks:
        shelf.fill(embed, examples[rows], digests[rows], wait=False)
    for rows in blocks:
        shelf.fill(embed, examples[rows], digests[rows], wait=True)
        features = shelf.features(digests[rows])
        yield from (features[batch] for batch in slices(len(features), batch_size(view)))


class _Shelf:
    """One program's folder. Each file has rows of an image's digest and its features."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._read, self._places = folder, set[Path](), dict[int, tuple[Path, int]]()

    def fill(self, embed: Embed, examples: Examples, digests: np.ndarray, wait: bool) -> None:
        import filelock

        if not self._missing(digests).any():
            return
        try:
            with filelock.FileLock(self._folder / f"{digests[0]:016x}.lock", blocking=wait):
                for file in set(self._folder.glob("*.npy")) - self._read:
                    self._note(file)
                if (is_missing := self._missing(digests)).any():
                    self._write(digests[is_missing], np.vstack([*embed(examples[is_missing])]))
        except filelock.Timeout:
            pass

    def features(self, digests: np.ndarray) -> np.ndarray:
        places = [self._places[digest] for digest in digests.tolist()]
        files = {file: np.load(file, mmap_mode="r")["features"] for file in {file for file, _ in places}}
        return np.array([files[file][row] for file, row in places])

    def _missing(self, digests: np.ndarray) -> np.ndarray:
        return np.array([digest not in self._places for digest in digests.tolist()])

    def _note(self, file: Path) -> None:
        self._read.add(file)
        digests = np.load(file, mmap_mode="r")["digest"].tolist()
        self._places |= {digest: (file, row) for row, digest in enumerate(digests)}

    def _write(self, digests: np.ndarray, features: np.ndarray) -> None:
        rows = np.empty(len(digests), [("digest", "u8"), ("features", features.dtype, features.shape[1:])])
        rows["digest"], rows["features"] = digests, features
        with storage.replacing(file := storage.locate(self._folder / f"{uuid.uuid4().hex}.npy"), "wb") as opened:
            np.save(opened, rows)
        self._note(Path(file))


def _program_digest(function: Function, weights: Any, view: View) -> str:
    """Of all that decides an image's features. Methods with other heads have other functions, but the same program."""
    images = jax.ShapeDtypeStruct((2, *view.shape), np.uint8)
    program = jax.jit(function).lower(weights, images).as_text(debug_info=False)
    digest = hashlib.sha256(f"{view} {program}".encode())
    for leaf in jax.tree.leaves(weights):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()[:32]
