"""Class folders, and the folders that may lie above them: wrappers, and those of the splits."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from jcil.data.files.discovery import Contents, contents, find_images
from jcil.data.files.listing import Listing
from jcil.data.files.names import SPLIT_WORDS, file_split, some_of, split_named, tidy, to_labels, words_of
from jcil.data.files.notes import Notes
from jcil.data.source import Split
from jcil.errors import UserError

_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
)
_DATE = re.compile(
    rf"""(.*[^\d])?(19|20)\d\d([-_./ ]?[01]\d[-_./ ]?[0-3]\d(\d{{4}}|\d{{6}})?|[-_./ ](\d\d?|[qw]\d\d?))(\D.*)?
    |(19|20)\d\d|20\d\d[01]\d|\d\d?[-_./ ](19|20)\d\d
    |\d\d?[-_./ ]\d\d?[-_./ ]\d\d(\d\d)?(\D.*)?
    |[-_., \d]*({_MONTH})[-_., \d]*
    |(day|week|month)[-_ ]?\d+""",
    re.IGNORECASE | re.VERBOSE,
)
# Words that say nothing of a class or of which data set a split belongs to.
FILLER_WORDS = frozenset(
    {
        "set",
        "data",
        "dataset",
        "image",
        "images",
        "img",
        "imgs",
        "photos",
        "pictures",
        "files",
        "input",
        "part",
        "batch",
    }
    | {"shard", "chunk", "unknown", "unlabeled", "unlabelled"}
)


def read_class_folders(folder: Path, notes: Notes, level: int = 1) -> Listing:
    """Each folder that lies `level` levels down is a class, with all that is below it."""
    images: dict[str, dict[str, str]] = {}
    for subfolder in _folders_at(folder, notes, level):
        found = dict.fromkeys(find_images(subfolder, notes, subfolder.parent), tidy(subfolder.parent.name))
        images.setdefault(tidy(subfolder.name), {}).update(found)
    names = [name for name, paths in images.items() for _ in paths]
    empty = tuple(name for name, paths in images.items() if not paths)
    domains = [domain for paths in images.values() for domain in paths.values()] if level > 1 else None
    return Listing(folder, [path for paths in images.values() for path in paths], names, empty=empty, domains=domains)


def to_split(listing: Listing, classes: Sequence[str]) -> Split:
    if listing.empty:
        raise UserError(
            f"{listing.origin} has class folders without images: {some_of(listing.empty)}. Fill or remove them."
        )
    return file_split(listing.files, to_labels(listing.names, classes, listing.origin))


def _folders_at(folder: Path, notes: Notes, level: int) -> list[Path]:
    found = contents(folder, notes)
    if found.images:
        raise UserError(
            f"{folder} has images outside any class folder: {some_of([Path(image).name for image in found.images])}.\n"
            "Move each into a folder named after its class, or list them with their labels in a CSV file."
        )
    if not found.folders:
        raise UserError(f"{folder} has no class folders. Put each class's images in a folder of its own.")
    return (
        found.folders if level == 1 else [each for sub in found.folders for each in _folders_at(sub, notes, level - 1)]
    )


def lone_folder(found: Contents) -> Path | None:
    """The one folder that holds all the images, if there is such a one."""
    filled = (folder for folder in found.folders if next(find_images(folder), None))
    first, second = next(filled, None), next(filled, None)
    return None if second or found.images else first


def are_dates(folders: Sequence[Path]) -> bool:
    return 2 * sum(bool(_DATE.fullmatch(folder.name)) for folder in folders) >= len(folders) > 0


def is_filler(name: str) -> bool:
    return bool(FILLER_WORDS.intersection(words_of(name)) or split_named(name))


def split_folders(root: Path, found: Contents, has_table: Callable[[Path], bool]) -> dict[str, Path]:
    """The folders of "train" and of any other splits; none if `root` holds classes, or a wrapper."""

    def holds_classes(folder: Path) -> bool:
        return not contents(folder, Notes()).images or has_table(folder)

    def rest_of(folder: Path) -> set[str]:
        return set(words_of(folder.name)) - SPLIT_WORDS.keys() - FILLER_WORDS

    def named(split: str) -> list[Path]:
        return [folder for folder in found.folders if split_named(folder.name) == split]

    def plainly(folders: list[Path]) -> list[Path]:
        return [folder for folder in folders if folder.name.casefold() in SPLIT_WORDS]

    # seg_train/ needs a seg_test/ beside it, and folders within: freight_train/ is a class.
    partners = [rest_of(folder) for folder in named("test") + named("val")]
    trains = plainly(named("train")) or [
        each for each in named("train") if rest_of(each) in partners and holds_classes(each)
    ]
    if not trains:
        for test in (each for each in plainly(named("test") + named("val")) if contents(each, Notes()).folders):
            if found.folders != [test]:
                raise UserError(f"{root} has {test.name}/ but no train/. Give that name to the training folder.")
            return {str(split_named(test.name)): test}
        return {}
    splits: dict[str, Path] = {}
    for split in ("train", "test", "val"):
        kin = [each for each in named(split) if rest_of(each) == rest_of(trains[0])]
        if len(matches := trains if split == "train" else plainly(kin) or kin) > 1:
            raise UserError(f"{root} has both {matches[0].name}/ and {matches[1].name}/. Keep one of them.")
        splits |= {split: matches[0]} if matches else {}
    train = splits["train"]
    if len(splits) > 1 or holds_classes(train):
        return splits
    if len(found.folders) > 1:  # Beside bus/ and car/, a train/ that holds images is a class.
        return {}
    if not contents(train, Notes()).folders:
        raise UserError(
            f"{train} holds images, and may be a class or a training set without classes.\n"
            f"Move them into a folder for each class, such as {train / train.name}, or list them in a CSV file."
        )
    return splits
