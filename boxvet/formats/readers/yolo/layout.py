"""Which images belong to each split of a YOLO dataset."""

from pathlib import Path

from boxvet.errors import BoxvetError
from boxvet.files import walk
from boxvet.formats.class_lists import starts_like_labels
from boxvet.formats.dataset import REPEATED_SPLIT, Finding, folders_upwards, split_named
from boxvet.formats.documents import load_lines
from boxvet.formats.readers.yolo.description import Description
from boxvet.formats.readers.yolo.places import locate
from boxvet.formats.tree import Tree, grouped, only_images

_SPLIT_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}


def split_images(tree: Tree, description: Description, findings: list[Finding]) -> dict[str, list[str]]:
    """The images of each split that the dataset has. If it tells no split apart, all are for training."""
    splits: dict[str, list[str]] = {}
    for split in _SPLIT_NAMES:
        places = _places(split, description, findings)
        images = list(dict.fromkeys(image for place in places for image in _images_at(place, description.folder)))
        if same := [name for name, others in splits.items() if set(images) == set(others)]:
            findings.append(Finding(REPEATED_SPLIT, f"{description.file.name}, {split}", same[0]))
        elif images:
            splits[split] = images
    return splits or grouped(tree.images, lambda image: split_named(*folders_upwards(tree.source(image))))


def named_splits(description: Description) -> list[str]:
    return [split for split in _SPLIT_NAMES if _given(split, description) is not None]


def named_lists(description: Description) -> dict[Path, str]:
    """The list files that the description names, and their splits."""
    lists: dict[Path, str] = {}
    for split in _SPLIT_NAMES:
        given = _given(split, description)
        if isinstance(given, str) and given.endswith(".txt") and (file := locate(given, "", description.folder)):
            lists.setdefault(file, split)
    return lists


def _given(split: str, description: Description) -> object:
    return next((description.keys[alias] for alias in _SPLIT_NAMES[split] if alias in description.keys), None)


def _places(split: str, description: Description, findings: list[Finding]) -> list[Path]:
    """The folders and list files that hold a split's images."""
    file, folder = description.file, description.folder
    aliases = _SPLIT_NAMES[split]
    usual = [place for alias in aliases for place in (f"{alias}/images", f"images/{alias}")]
    usual_folder = [folder / place for place in (*usual, *aliases) if (folder / place).is_dir()][:1]
    given = _given(split, description)
    if given is None:
        return usual_folder or _unnamed_list(split, description)
    places = []
    for entry in given if isinstance(given, list) else [given]:
        if not isinstance(entry, str):
            raise BoxvetError(f"`{split}` in {file} must be a folder, a list file or a list of them.")
        is_usual = entry.rstrip("/").endswith(tuple(usual))
        if place := locate(entry, description.keys.get("path", ""), folder):
            places.append(place)
        elif is_usual and usual_folder:
            # People rename valid/ to val/, and leave the description as it was.
            places += usual_folder
        elif is_usual and split != "train":
            # Roboflow names all three splits even when it exports fewer.
            findings.append(Finding("split named but absent", file.name, f"{split}: {entry}"))
        else:
            raise BoxvetError(
                f"{file} gives `{split}: {entry}`, which is not in {folder}. Correct that line, or name the "
                "images' folder with --images DIR."
            )
    return places


def _unnamed_list(split: str, description: Description) -> list[Path]:
    """A description may name train.txt and val.txt, and not the test.txt beside them."""
    named = named_lists(description)
    beside = [file.with_name(f"{alias}.txt") for file in named for alias in _SPLIT_NAMES[split]]
    return [file for file in beside if file not in named and file.is_file() and not starts_like_labels(file)][:1]


def _images_at(place: Path, folder: Path) -> list[str]:
    if place.is_dir():
        return only_images(walk(place))
    return [
        str(locate(line, "", place.parent) or locate(line, "", folder) or place.parent / line)
        for line in load_lines(place)
    ]
