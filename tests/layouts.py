"""Tiny generated data sets, each in the layout of its real download.

Every writer takes `data.dir`, a number of classes, and the training and test images per class. The
lists of standard shots give each class in the last two fifths (for CUB, the last half) its first
`min(5, train)` images.
"""

import functools
import gzip
import pickle
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

DIAGNOSES = ("mel", "nv", "bcc", "akiec", "bkl", "df", "vasc")
TISSUES = ("TUMOR", "STROMA", "COMPLEX", "LYMPHO", "DEBRIS", "MUCOSA", "ADIPOSE", "EMPTY")


def pixels(label: int, index: int, side: int = 32) -> np.ndarray:
    """[side, side, 3]: the class's colour and its symmetric pattern, under the image's own noise."""
    look = np.random.default_rng(label)
    half = look.uniform(60, 195, 3) + look.uniform(-50, 50, (4, 2, 3))
    cells = np.arange(side) * 4 // side
    pattern = np.concatenate([half, half[:, ::-1]], 1)[cells][:, cells]
    return (pattern + np.random.default_rng([label, index]).uniform(-10, 10, pattern.shape)).astype(np.uint8)


def write_image(path: Path, label: int, index: int, side: int = 32) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels(label, index, side)).save(path)
    return path


def write_lines(path: Path, lines: Iterable[object]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def _samples(classes: int, train: int, test: int) -> Iterator[tuple[str, int, int]]:
    """The split, label and number within its class of every image."""
    for label in range(classes):
        for index in range(train + test):
            yield "train" if index < train else "test", label, index


def _arrays(classes: int, train: int, test: int, side: int) -> dict[str, tuple[np.ndarray, list[int]]]:
    """Images and labels by split. Classes take turns, so row r has label r % classes."""
    arrays = {}
    for split, indices in (("train", range(train)), ("test", range(train, train + test))):
        images = [pixels(label, index, side) for index in indices for label in range(classes)]
        arrays[split] = np.stack(images), list(range(classes)) * len(indices)
    return arrays


def _write_shots(
    folder: Path, classes: int, train: int, entry: Callable[[int, int], object], base: float = 0.6, ways: int = 5
) -> None:
    for number, first in enumerate(range(int(classes * base), classes, ways), 2):
        labels = range(first, min(first + ways, classes))
        shots = [entry(label, index) for label in labels for index in range(min(5, train))]
        write_lines(folder / f"session_{number}.txt", shots)


def _planes(images: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2)).reshape(-1, 3072)


def _dump(path: Path, **fields: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps({key.encode(): value for key, value in fields.items()}, protocol=3))


def wnid(label: int) -> str:
    return f"n{label + 1:08d}"


def write_digits(directory: Path, classes: int = 10, train: int = 8, test: int = 2) -> None:
    """Nothing: they come with scikit-learn."""


def write_folders(directory: Path, classes: int = 4, train: int = 8, test: int = 2) -> None:
    """Class folders under train/ and test/, or with no test images straight under `directory`."""
    for split, label, index in _samples(classes, train, test):
        write_image(directory / (split if test else "") / f"class{label}" / f"{index}.png", label, index)


def write_cifar100(directory: Path, classes: int = 100, train: int = 8, test: int = 2) -> None:
    root = directory / "cifar-100-python"
    _dump(root / "meta", fine_label_names=[b"thing_%d" % label for label in range(classes)])
    for split, (images, labels) in _arrays(classes, train, test, 32).items():
        _dump(root / split, data=_planes(images), fine_labels=labels)
    _write_shots(directory / "index_list/cifar100", classes, train, lambda label, index: index * classes + label)


def write_cifar10(directory: Path, classes: int = 10, train: int = 8, test: int = 2, binary: bool = False) -> None:
    root = directory / f"cifar-10-batches-{'bin' if binary else 'py'}"
    names = [f"thing_{label}" for label in range(classes)]
    if binary:
        write_lines(root / "batches.meta.txt", [*names, ""])
    else:
        _dump(root / "batches.meta", label_names=[name.encode() for name in names])
    files = {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]}
    for split, (images, labels) in _arrays(classes, train, test, 32).items():
        records = np.column_stack([np.array(labels, np.uint8), _planes(images)])
        for name, batch in zip(files[split], np.array_split(records, len(files[split])), strict=True):
            if binary:
                batch.tofile(root / f"{name}.bin")
            else:
                _dump(root / name, data=batch[:, 1:].copy(), labels=batch[:, 0].tolist())


def write_mnist(directory: Path, classes: int = 10, train: int = 8, test: int = 2) -> None:
    (directory / "mnist").mkdir(parents=True, exist_ok=True)
    for prefix, (images, labels) in zip(("train", "t10k"), _arrays(classes, train, test, 28).values(), strict=True):
        contents = {
            "images-idx3": struct.pack(">4I", 2051, len(labels), 28, 28) + images[..., 0].tobytes(),
            "labels-idx1": struct.pack(">2I", 2049, len(labels)) + bytes(labels),
        }
        for kind, content in contents.items():
            (directory / "mnist" / f"{prefix}-{kind}-ubyte.gz").write_bytes(gzip.compress(content))


def write_tiny_imagenet(directory: Path, classes: int = 200, train: int = 8, test: int = 2) -> None:
    root = directory / "tiny-imagenet-200"
    write_lines(root / "wnids.txt", map(wnid, range(classes)))
    annotations = []
    for split, label, index in _samples(classes, train, test):
        if split == "train":
            write_image(root / "train" / wnid(label) / "images" / f"{wnid(label)}_{index}.JPEG", label, index, 64)
        else:
            path = write_image(root / "val/images" / f"val_{len(annotations)}.JPEG", label, index, 64)
            annotations.append(f"{path.name}\t{wnid(label)}\t0\t0\t63\t63")
    for label in range(classes):
        write_lines(root / "train" / wnid(label) / f"{wnid(label)}_boxes.txt", [])
    write_lines(root / "val/val_annotations.txt", annotations)


def write_cub200(directory: Path, classes: int = 200, train: int = 8, test: int = 2) -> None:
    def file(label: int, index: int) -> str:
        return f"{label + 1:03d}.Bird_{label}/Bird_{label}_{index:04d}.jpg"

    root = directory / "CUB_200_2011"
    rows = []
    for split, label, index in _samples(classes, train, test):
        write_image(root / "images" / file(label, index), label, index)
        rows.append((file(label, index), label + 1, int(split == "train")))
    for column, name in enumerate(("images", "image_class_labels", "train_test_split")):
        write_lines(root / f"{name}.txt", (f"{number} {row[column]}" for number, row in enumerate(rows, 1)))
    index_list = directory / "index_list/cub200"
    _write_shots(index_list, classes, train, lambda *image: f"{root.name}/images/{file(*image)}", 0.5, 10)


def _write_listed(images: Path, lists: Path, header: str, rows: Iterable[tuple[str, int, int, str, object]]) -> None:
    """Images, and train.csv and test.csv, from each image's split, label, number, file and listed label."""
    lines = {"train": [header], "test": [header]}
    for split, label, index, file, listed in rows:
        write_image(images / file, label, index)
        lines[split].append(f"{file},{listed}")
    for split, content in lines.items():
        write_lines(lists / f"{split}.csv", content)


def write_mini_imagenet(directory: Path, classes: int = 100, train: int = 8, test: int = 2) -> None:
    def file(label: int, index: int) -> str:
        return f"{wnid(label)}{index:08d}.jpg"

    def entry(label: int, index: int) -> str:
        return f"MINI-ImageNet/train/{wnid(label)}/{file(label, index)}"

    root = directory / "miniimagenet"
    rows = [(*sample, file(*sample[1:]), wnid(sample[1])) for sample in _samples(classes, train, test)]
    _write_listed(root / "images", root / "split", "filename,label", rows)
    _write_shots(directory / "index_list/mini_imagenet", classes, train, entry)


def write_imagenet(name: str, directory: Path, classes: int = 100, train: int = 8, test: int = 2) -> None:
    """The ILSVRC tree, with FACT's lists. Their classes run against the order of the names."""

    def file(label: int, index: int) -> str:
        folder = wnid(classes - 1 - label)
        return f"{'train' if index < train else 'val'}/{folder}/{folder}_{index}.JPEG"

    rows = [(*sample, file(*sample[1:]), wnid(classes - 1 - sample[1])) for sample in _samples(classes, train, test)]
    _write_listed(directory / name, directory / name, "filename,label", rows)
    _write_shots(directory / "index_list" / name, classes, train, file, ways=50 if name == "imagenet1000" else 5)


def write_cch5000(directory: Path, classes: int = 8, train: int = 8, test: int = 2, lists: bool = False) -> None:
    """The download, of which the reader draws a fifth to test on; or the layout of LO2LN's authors."""
    rows = [
        (split, label, index, f"{label + 1:02d}_{TISSUES[label]}/{index:X}_CRC.tif_Row_{label}.tif", label)
        for split, label, index in _samples(classes, train, test)
    ]
    if lists:
        return _write_listed(directory / "cch5000/images", directory / "cch5000", "image,label", rows)
    for _, label, index, file, _ in rows:
        write_image(directory / "Kather_texture_2016_image_tiles_5000" / file, label, index)


def write_ham10000(directory: Path, classes: int = 7, train: int = 8, test: int = 2) -> None:
    """The reader tests on a fixed fifth of the images. Classes are dealt so that they share it evenly."""
    root = directory / "ham10000"
    numbers = np.random.RandomState(1993).permutation(classes * (train + test))
    lines = ["lesion_id,image_id,dx,dx_type,age,sex,localization"]
    for turn, number in enumerate(numbers):
        image, label = f"ISIC_{24306 + number:07d}", turn % classes
        write_image(root / f"HAM10000_images_part_{1 + 2 * number // len(numbers)}/{image}.jpg", label, turn)
        lines.append(f"HAM_{turn:07d},{image},{DIAGNOSES[label]},histo,{'' if turn % 3 else 45.0},male,back")
    write_lines(root / "HAM10000_metadata", lines)


def retina(label: int, index: int, centre: Sequence[int] = (48, 64), radius: int = 44) -> np.ndarray:
    """[96, 128, 3]: a disc on black. Its class shows in its stripes, as preprocessing evens out colour."""
    rows, columns = np.ogrid[-centre[0] : 96 - centre[0], -centre[1] : 128 - centre[1]]
    distance = np.hypot(rows, columns)[..., None]
    stripes = 130 + 50 * np.cos(distance * (label + 2) / 4)
    noise = np.random.default_rng([label, index]).uniform(-10, 10, (96, 128, 3))
    return np.where(distance <= radius, stripes + noise, 0).astype(np.uint8)


def write_eyepacs(directory: Path, classes: int = 5, train: int = 8, test: int = 2, processed: bool = False) -> None:
    """Kaggle's files, or the folders that the script of LO2LN's authors makes of them."""
    root = directory / "eyepacs"
    lines = {"train": ["image,level"], "test": ["image,level,Usage"]}
    for number, (split, label, index) in enumerate(_samples(classes, train, test)):
        image = f"{10 + number // 2}_{('left', 'right')[number % 2]}"
        folder = root / (f"{split}_process" if processed else split)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(retina(label, index)).save(folder / f"{image}.jpeg", quality=95)
        lines[split].append(f"{image},{label}" + (",Public" if split == "test" else ""))
    for split, name in (("train", "trainLabels.csv"), ("test", "retinopathy_solution.csv")):
        write_lines(root / (f"{split}Labels_process.csv" if processed else name), lines[split])


def write_pilot(name: str, root: Path, classes: int = 200, train: int = 6, test: int = 2) -> None:
    for split, label, index in _samples(classes, train, test):
        write_image(root / name / split / f"n{label:08}" / f"{index}.jpg", label, index)


WRITERS: dict[str, Callable[..., None]] = {
    "digits": write_digits,
    "cifar10": write_cifar10,
    "cifar100": write_cifar100,
    "mnist": write_mnist,
    "tiny_imagenet": write_tiny_imagenet,
    "cub200": write_cub200,
    "mini_imagenet": write_mini_imagenet,
    "imagenet100": functools.partial(write_imagenet, "imagenet100"),
    "imagenet1000": functools.partial(write_imagenet, "imagenet1000", classes=1000),
    "cch5000": functools.partial(write_cch5000, lists=True),
    "cch5000_seeded": write_cch5000,
    "ham10000": write_ham10000,
    "eyepacs": write_eyepacs,
    "imagenet_r": functools.partial(write_pilot, "imagenet-r"),
    "imagenet_a": functools.partial(write_pilot, "imagenet-a"),
    "cub_pilot": functools.partial(write_pilot, "cub"),
}
