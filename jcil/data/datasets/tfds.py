"""Prepared TensorFlow Datasets, read without TensorFlow and without TFDS's look-ups on the network."""

import io
import json
import re
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath

from jcil.data.datasets.bucket import cache_path, mirror, reaching
from jcil.data.datasets.download import damaged, locked
from jcil.data.images.records import Record, Shards, require_array_record
from jcil.data.source import Source, Split
from jcil.data.splits import divide, draw_test_rows
from jcil.errors import UserError
from jcil.store import formats
from jcil.store.storage import check_format, is_remote, locate, write_atomically

INFO = "dataset_info.json"  # A folder without it is not a prepared set.
NOTES = "jcil.npz"  # From `jcil pack`: exact class names, each split's index, and any standard shots and groups.
_NAME = re.compile(r"(\w+)(?:/(\w[\w.=,+-]*))?(?::((?:\d+|\*)(?:\.(?:\d+|\*)){2}))?")
_TEST_SPLITS = ("test", "validation", "valid", "val")
_PREPARE = "Prepare it as array_record with the tfds-prepare extra (see docs/data.md), or with jcil pack."


def read_tfds(name: str, directory: str, seed: int) -> Source:
    """Reads `NAME[/CONFIG][:VERSION]`. Images stay in their shards, and unlabelled ones are left out."""
    require_array_record()
    if is_remote(directory):
        with reaching(directory):
            folder = mirror(str(_find(name, locate(directory))))
    else:
        folder = Path(_find(name, locate(directory)))
    with damaged(folder):
        return _read(folder, seed)


def _find(text: str, directory: epath.Path) -> epath.Path:
    """The folder of the newest version that matches, if its format can be read."""
    if not (match := _NAME.fullmatch(text)):
        raise UserError(f"tfds:{text} is not of the form tfds:NAME, tfds:NAME/CONFIG or tfds:NAME:1.0.0.")
    name, config, version = match.groups()
    home = directory / name
    if not config and (defaults := home / ".config" / "metadata.json").exists():
        config = json.loads(defaults.read_text())["default_config_name"]
    folders = [
        info.parent
        for info in (home / (config or "")).glob(f"*/{INFO}")
        if re.fullmatch(r"\d+\.\d+\.\d+", info.parent.name) and fnmatchcase(info.parent.name, version or "*")
    ]
    if not folders:
        infos = sorted([*home.glob(f"*/{INFO}"), *home.glob(f"*/*/{INFO}")])
        others = [f"tfds:{info.parent.parent.relative_to(directory)}:{info.parent.name}" for info in infos]
        advice = f"There is {', '.join(others)}." if others else _PREPARE
        raise UserError(f"tfds:{text} is not prepared in {directory}.\n{advice}")
    folder = max(folders, key=lambda folder: [*map(int, folder.name.split("."))])
    with damaged(folder / INFO):
        info = json.loads((folder / INFO).read_text())
    stored_as = [info.get("fileFormat", "tfrecord"), *info.get("alternativeFileFormats", ())]
    if "array_record" not in stored_as:
        raise UserError(f"{folder} is in the {stored_as[0]} format, which jcil cannot read.\n{_PREPARE}")
    return folder


def _read(folder: Path, seed: int) -> Source:
    import tensorflow_datasets as tfds

    # Unlike tfds.builder and tfds.load, this consults neither TFDS's bucket nor its community index.
    info = tfds.builder_from_directory(folder).info
    image_key = _feature(info, tfds.features.Image, "image")
    label_key = _feature(info, tfds.features.ClassLabel, "label")
    if info.features[image_key].np_dtype not in (np.uint8, np.uint16):
        raise UserError(f"The images of {folder} are floats. Choose a set of 8-bit or 16-bit images.")
    notes = dict(np.load(folder / NOTES)) if (folder / NOTES).exists() else {}
    if notes:
        check_format(epath.Path(folder), {"format": int(notes["format"])}, formats.PACK)
    classes = tuple(map(str, notes.get("classes", info.features[label_key].names)))

    def read(name: str) -> Split:
        split = info.splits[name]
        template = split.filename_template.replace(filetype_suffix="array_record")
        paths = [Path(path) for path in template.sharded_filepaths(split.num_shards)]
        shards = Shards(paths, split.shard_lengths, image_key)
        index = notes[name] if name in notes else _cached_index(shards, image_key, label_key)
        index = index[index["label"] >= 0]
        records = map(partial(Record, shards), index["row"].tolist(), index["checksum"].tolist())
        groups = notes.get("groups") if name == "train" else None
        return Split(np.fromiter(records, object, len(index)), index["label"].copy(), groups)

    names = [name for name, split in info.splits.items() if split.num_examples]
    train_name = names[0] if len(names) == 1 else "train"
    if train_name not in names or not len((train := read(train_name)).labels):
        raise UserError(f"{folder} has no labelled train split among {names}. Choose another set.")
    for test in (read(name) for name in _TEST_SPLITS if name in names and name != train_name):
        if len(test.labels):
            return Source(classes, train, test, notes["shots"].copy if "shots" in notes else None)
    copies = [(label, record.checksum) for label, record in zip(train.labels, train.images, strict=True)]
    return divide(classes, train.images, train.labels, draw_test_rows(train.labels, seed, [copies]))


def _feature(info: Any, kind: type, usual: str) -> str:
    """The key of this kind that the set marks as supervised, or else the usual one, or else the only one."""
    features = info.features if hasattr(info.features, "keys") else {}
    keys = [key for key in features.keys() if isinstance(features[key], kind)]  # noqa: SIM118
    for key in (*(info.supervised_keys or ()), usual, *(keys if len(keys) == 1 else ())):
        if key in keys:
            return key
    raise UserError(
        f"{info.data_dir} has no single {usual} feature among {', '.join(features.keys())}.\n"
        "Choose a set with one image and one class label per example."
    )


def _cached_index(shards: Shards, image_key: str, label_key: str) -> np.ndarray:
    """Labels lie between the images, so finding them reads the whole split. That is done once."""
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in shards.paths]
    path = cache_path("indexes", stamps, image_key, label_key)
    with locked(path):
        if not path.exists():
            np.save(content := io.BytesIO(), shards.index(label_key))
            write_atomically(epath.Path(path), content.getvalue())
    return np.load(path)
