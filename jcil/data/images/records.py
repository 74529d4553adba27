"""Images that lie in the ArrayRecord shards of a TensorFlow Datasets split."""

import bisect
import functools
import importlib.util
import itertools
import threading
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jcil.errors import UserError

# What a run needs to know of each record without reading it: its place, its label and its image's CRC-32.
INDEX = np.dtype([("row", "<i8"), ("label", "<i4"), ("checksum", "<u4")])
_OPEN_SHARDS = 256  # ImageNet has more shards than a process may usually open files.


class Shards:
    """The `tf.train.Example`s of one split, by row. Any number of threads may read at once."""

    def __init__(self, paths: Sequence[Path], lengths: Sequence[int], image_key: str) -> None:
        from tensorflow_datasets.proto import tf_example_pb2

        self.paths, self._image_key = paths, image_key
        self._starts = [0, *itertools.accumulate(lengths)]
        self._parse = tf_example_pb2.Example.FromString
        self._reader = functools.lru_cache(_OPEN_SHARDS)(_open)

    def locate(self, row: int) -> tuple[Path, int]:
        shard = bisect.bisect_right(self._starts, row) - 1
        return self.paths[shard], row - self._starts[shard]

    def image(self, row: int) -> bytes:
        return self._features(row)[self._image_key].bytes_list.value[0]

    def index(self, label_key: str) -> np.ndarray:
        """Reads every record, and decodes none. TFDS shuffles, so an `id` feature decides the order."""
        from tqdm import tqdm

        ids: list[tuple[int, bytes]] = []

        def entries() -> Iterator[tuple[int, int, int]]:
            for row in tqdm(range(self._starts[-1]), f"Indexing {self.paths[0].parent}", delay=2):
                features = self._features(row)
                if "id" in features:
                    ids.append(_rank(features["id"]))
                image = features[self._image_key].bytes_list.value[0]
                yield row, features[label_key].int64_list.value[0], zlib.crc32(image)

        index = np.fromiter(entries(), INDEX)
        return index[sorted(range(len(ids)), key=ids.__getitem__)] if len(ids) == len(index) else index

    def _features(self, row: int) -> Any:
        path, place = self.locate(row)
        reader, lock = self._reader(path)
        with lock:
            (record,) = reader.read([place])
        return self._parse(record).features.feature


@dataclass(slots=True, eq=False)
class Record:
    """One encoded image, small enough to keep by the million. `decode` reads it."""

    shards: Shards
    row: int
    checksum: int

    def read_bytes(self) -> bytes:
        return self.shards.image(self.row)

    def __str__(self) -> str:
        path, place = self.shards.locate(self.row)
        return f"record {place} of {path}"


def require_array_record() -> None:
    if not importlib.util.find_spec("array_record"):
        raise UserError("TFDS sets need ArrayRecord, which has no build for Windows. Use WSL, or a folder of images.")


def _open(path: Path) -> tuple[Any, threading.Lock]:
    from array_record.python.array_record_module import ArrayRecordReader

    # These options suit random access; the defaults read far ahead.
    reader = ArrayRecordReader(str(path), "readahead_buffer_size:0,max_parallelism:0", file_reader_buffer_size=32768)
    if not reader.ok():
        reader.close()  # Raises the reason.
    return reader, threading.Lock()


def _rank(feature: Any) -> tuple[int, bytes]:
    """Sorts numbers by value, and text so that `train_9` comes before `train_10`."""
    text = b"".join(feature.bytes_list.value)
    return next(iter(feature.int64_list.value), len(text)), text
