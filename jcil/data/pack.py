"""Writing any source as a TensorFlow Datasets set of ArrayRecord shards."""

import io
import logging
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath
from PIL import Image
from tqdm import tqdm

from jcil.data.datasets import data_directory, read_source
from jcil.data.datasets.bucket import reaching
from jcil.data.datasets.download import locked
from jcil.data.datasets.tfds import INFO, NOTES
from jcil.data.examples import Examples
from jcil.data.images.decode import decode
from jcil.data.images.depth import WhiteLevels
from jcil.data.images.records import INDEX, Record, require_array_record
from jcil.data.images.view import View
from jcil.data.intake import for_each, refuse_unreadable, survey
from jcil.data.source import Source, Split
from jcil.errors import UserError
from jcil.store import formats
from jcil.store.storage import is_remote, locate, staged

VERSION = "1.0.0"
SHARD_LENGTH = 4096
_ENCODED_AT_ONCE = 64

# A local folder to write in, and what to call on each file there once it is complete.
_Staging = tuple[Path, Callable[[Path], None]]


def pack(
    source: str, name: str, directory: str | os.PathLike | None = None, seed: int = 0, output: str | None = None
) -> epath.Path:
    """Writes `source` so that `tfds:NAME` is the same data, and returns the new folder.

    Args:
        directory: the `data.dir` that the source is read with.
        output: the `data.dir` to write in, if it is another.
    """
    require_array_record()
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise UserError(f"{name!r} cannot name a TFDS set. Use a-z, 0-9 and _, and begin with a letter.")
    folder = locate(data_directory(output or directory)) / name / VERSION
    with _staging(folder) as staging:
        _write(read_source(source, directory, seed), name, staging)
    return folder


def _write(source: Source, name: str, staging: _Staging) -> None:
    import tensorflow_datasets as tfds

    folder, _ = staging
    pixels = source.train.images
    shape = (*pixels.shape[1:], 1)[:3] if pixels.dtype == np.uint8 else (None, None, 3)
    # TFDS keeps a name a line, in UTF-8 and stripped. The notes keep them as they are.
    names = [" ".join(name.encode(errors="backslashreplace").decode().split()) for name in source.classes]
    if not all(names) or len(set(names)) < len(names):
        names = [ascii(name) for name in source.classes]
    features = {"id": np.int64, "image": tfds.features.Image(shape=shape)}
    info = tfds.core.DatasetInfo(
        builder=tfds.core.DatasetIdentity(name, tfds.core.Version(VERSION), str(folder), __name__),
        features=tfds.features.FeaturesDict(features | {"label": tfds.features.ClassLabel(names=names)}),
        supervised_keys=("image", "label"),
    )
    info.set_file_format("array_record")
    notes: dict[str, Any] = {"format": formats.PACK, "classes": np.array(source.classes), **_standard_shots(source)}
    if source.train.groups is not None:
        numbers: dict[Any, int] = {}  # Patients' names stay out of the set.
        notes["groups"] = np.array([numbers.setdefault(group, len(numbers)) for group in source.train.groups])
    levels, splits = _surveyed_levels(source), []
    for key, split in {"train": source.train, "test": source.test}.items():
        template = tfds.core.ShardedFileTemplate(
            data_dir=folder, dataset_name=name, split=key, filetype_suffix="array_record"
        )
        notes[key], lengths, size = _write_split(split, levels, info.features, template, staging)
        splits.append(tfds.core.SplitInfo(key, lengths, size, template))
    info.set_splits(tfds.core.SplitDict(splits))
    info.write_to_directory(folder)
    np.savez(folder / NOTES, **notes)


def _standard_shots(source: Source) -> dict[str, np.ndarray]:
    try:
        return {"shots": source.standard_shots()} if source.standard_shots else {}
    except UserError as error:
        logging.getLogger(__name__).warning("Packing without the standard shots. %s", error)
        return {}


def _write_split(
    split: Split, levels: WhiteLevels, features: Any, template: Any, staging: _Staging
) -> tuple[np.ndarray, list[int], int]:
    """Returns the split's index, the lengths of its shards, and their size in bytes."""
    from array_record.python.array_record_module import ArrayRecordWriter

    _, completed = staging
    count = len(split.labels)
    shards = [range(count)[start : start + SHARD_LENGTH] for start in range(0, count, SHARD_LENGTH)]
    index, size = np.empty(count, INDEX), 0
    images = iter(tqdm(_encode_all(split.images, levels), f"Packing {template.split}", count, unit="image", delay=2))
    for rows, path in zip(shards, template.sharded_filepaths(len(shards)), strict=True):
        # One record a group allows random access, and the images are compressed already.
        writer = ArrayRecordWriter(str(path), "group_size:1,uncompressed")
        for row, image in zip(rows, images, strict=False):
            label = int(split.labels[row])
            writer.write(features.serialize_example({"id": row, "image": image, "label": label}))
            index[row] = row, label, zlib.crc32(image)
        writer.close()
        size += os.path.getsize(path)
        completed(Path(path))
    return index, [len(rows) for rows in shards], size


def _surveyed_levels(source: Source) -> WhiteLevels:
    """Those of the training images, once every image has been found readable."""
    if source.train.images.dtype == np.uint8:
        return WhiteLevels()
    train = survey(Examples.of(source.train.images), View(8, 3), settle=True)
    test = survey(Examples.of(source.test.images), View(8, 3, levels=train.levels))
    refuse_unreadable([*train.problems.values(), *test.problems.values()], "Mend or remove them.")
    return train.levels


def _encode_all(images: np.ndarray, levels: WhiteLevels) -> Iterator[bytes]:
    for start in range(0, len(images), _ENCODED_AT_ONCE):
        yield from for_each(lambda image: _encode(image, levels), images[start : start + _ENCODED_AT_ONCE])


def _encode(image: Any, levels: WhiteLevels) -> bytes:
    """A JPEG as it is, and any other image as a PNG of its decoded pixels."""
    if not isinstance(image, np.ndarray):
        content = (image if isinstance(image, Record) else Path(image)).read_bytes()
        if content.startswith(b"\xff\xd8"):
            return content
    Image.fromarray(np.asarray(decode(image, levels=levels).image)).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def _staging(folder: epath.Path) -> AbstractContextManager[_Staging]:
    """Makes `folder` a prepared set only if the block succeeds."""
    return _in_bucket(folder) if is_remote(folder) else _on_disk(Path(folder))


@contextmanager
def _on_disk(folder: Path) -> Iterator[_Staging]:
    home = folder.parent
    home.parent.mkdir(parents=True, exist_ok=True)
    with locked(home.with_name(f"{home.name}.pack")):
        _refuse_if(home.exists(), home)
        with staged(home) as staging:
            (staging / VERSION).mkdir()
            yield staging / VERSION, lambda path: None
            _refuse_if(home.exists(), home)  # Reading the source may have downloaded it to there.


@contextmanager
def _in_bucket(folder: epath.Path) -> Iterator[_Staging]:
    """Shards leave the disk one by one. A bucket cannot rename, so the file that marks a set goes last."""

    def upload(path: Path) -> None:
        with reaching(str(folder)) as bucket:
            bucket.put_file(str(path), str(folder / path.name))
        path.unlink()

    with reaching(str(folder)) as bucket:
        names = bucket.find(str(folder.parent))
    # Only what an interrupted pack has left may be replaced.
    _refuse_if(any(name.endswith(INFO) or f"/{VERSION}/" not in name for name in names), folder.parent)
    with tempfile.TemporaryDirectory() as staging:
        yield Path(staging), upload
        for path in sorted(Path(staging).iterdir(), key=lambda path: path.name == INFO):
            upload(path)


def _refuse_if(is_taken: bool, home: os.PathLike) -> None:
    if is_taken:
        raise UserError(f"{home} exists already. Choose another name, or delete it first.")
