"""CCH5000: tiles of colorectal cancer histology (Kather et al., 2016)."""

from pathlib import Path

from jcil.data.readers.download import Download, find_folder
from jcil.data.readers.files import listed_files
from jcil.data.readers.folders import class_images, to_split
from jcil.data.readers.names import class_order, file_split, to_labels
from jcil.data.readers.splits import divide, draw_test_rows
from jcil.data.readers.tables import read_table
from jcil.data.source import Source, Split

_TILES = "Kather_texture_2016_image_tiles_5000"
CCH5000 = Download(f"https://zenodo.org/records/53169/files/{_TILES}.zip", "md5:0ddbebfc56344752028fda72602aaade")


def read_cch5000(directory: Path, seed: int) -> Source:
    home = find_folder(directory, "cch5000")
    tiles = find_folder(home, "images", _TILES)  # LO2LN's authors rename it.
    if not tiles.is_dir():
        tiles = CCH5000.unpacked(home if (home / CCH5000.name).exists() else directory, _TILES)
    images = class_images(tiles)
    classes = class_order(images)
    if (home / "train.csv").exists():
        return Source(classes, _listed(home / "train.csv", tiles, classes), _listed(home / "test.csv", tiles, classes))
    whole = to_split(images, classes, tiles)
    return divide(classes, whole.images, whole.labels, draw_test_rows(whole.labels, seed))


def _listed(path: Path, tiles: Path, classes: tuple[str, ...]) -> Split:
    table = read_table(path, ["image", "label"], numbers=["label"])
    numbers = [str(label) for label in range(len(classes))]
    return file_split(listed_files(table["image"], tiles, path), to_labels(table["label"], numbers, path))
