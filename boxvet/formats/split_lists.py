"""Files such as train.txt and val_list.txt, which list the images of each split."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from boxvet.errors import BoxvetError
from boxvet.files import IMAGE_SUFFIXES
from boxvet.formats.dataset import REPEATED_SPLIT, SPLIT_ORDER, Annotations, Finding, split_named
from boxvet.formats.documents import load_lines
from boxvet.formats.image_index import Fit, ImageIndex
from boxvet.formats.tree import Tree, grouped

_LIST_NAME = re.compile(
    r"((autosplit|list|split)[-_])?(train|training|trainval|val|valid|validation|test|testing)(20\d\d)?"
    r"([-_]?(list|files|images|ids|set|split))?\.(txt|list|lst)",
    re.IGNORECASE,
)
# Pascal VOC keeps lists for other tasks beside those for detection.
_OTHER_TASK = re.compile(r"ImageSets/(Segmentation|Layout|Action)/")
_SUFFIXES = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
# Paddle and others follow the image's path with its annotation file or its boxes.
_FIRST_PATH = re.compile(rf".*?({_SUFFIXES})(?=[\s,;]|$)", re.IGNORECASE)
_REMEDY = "Correct the lists, or draw the splits anew with --resplit."


class _Listing(NamedTuple):
    """One line's claim on an image."""

    image: str
    split: str
    fit: Fit
    list_file: Path


def find_split_lists(tree: Tree) -> dict[Path, str]:
    """Each list, and its split."""
    names = [name for name in tree.all_files(".txt", ".list", ".lst") if _LIST_NAME.fullmatch(os.path.basename(name))]
    files = [Path(name) for name in names if not _OTHER_TASK.search(name)]
    if tree.only:
        # The folders around a single annotation file may hold other datasets.
        files = [file for file in files if file.parent in (tree.root, tree.only.parent) or "ImageSets" in file.parts]
    # Where there is a test.jpg, test.txt holds its labels.
    return {file: split_named(file.stem) for file in files if not tree.index.has_stem(file.stem)}


def apply_split_lists(tree: Tree, lists: Mapping[Path, str], annotations: Annotations) -> None:
    """Moves each listed image to its split, and leaves out those that their split's list passes over."""
    if not lists:
        return
    index = ImageIndex({entry.path for entry in annotations.entries}, tree.source)
    listings = []
    for file, split in lists.items():
        listings += _read_list(tree, index, file, split, annotations)
    listings = _without_repeated_splits(tree, _best_fitting(listings), annotations)
    split_of = _split_of_each_image(tree, listings)

    # An unlisted image is left out only if it lies in the folder that a list of its split takes its images from.
    scopes: dict[str, set[str]] = {split: set() for split in SPLIT_ORDER}
    for own in grouped(listings, lambda listing: listing.list_file).values():
        common_folder = os.path.commonpath({os.path.dirname(listing.image) for listing in own})
        scopes[own[0].split].add(common_folder + os.sep)
    unlisted = []
    for entry in annotations.entries:
        if entry.path in split_of:
            entry.split = split_of[entry.path]
        elif entry.path.startswith(tuple(scopes[entry.split])):
            unlisted.append(entry)
    annotations.findings += [Finding("image in no split list left out", entry.source) for entry in unlisted]
    annotations.drop(unlisted)


def _read_list(tree: Tree, index: ImageIndex, file: Path, split: str, annotations: Annotations) -> list[_Listing]:
    listings = []
    name = tree.source(file)
    lines = load_lines(file)
    for line in lines:
        first_path = _FIRST_PATH.match(line)
        reference = first_path[0] if first_path else re.sub(r"\.(xml|json|txt)$", "", line)
        try:
            image = index.find(reference, name)
        except ValueError as error:
            if re.search(r"[/\\]", reference):
                continue  # None of the namesakes lies in the line's folder, so its own image is absent.
            raise BoxvetError(f"{name}: {error}. {_REMEDY}") from None
        if image:
            listings.append(_Listing(image, split, index.fit(image, reference, ""), file))
    if not listings or len(listings) < len(lines):
        detail = f"{len(listings)} of its {len(lines)} lines name a labelled image"
        annotations.findings.append(Finding("split list is empty or names unknown images", name, detail))
    return listings


def _best_fitting(listings: list[_Listing]) -> list[_Listing]:
    """A line for val/1.jpg, which is absent, must not move train/1.jpg."""
    best = []
    for rivals in grouped(listings, lambda listing: listing.image).values():
        most_folders = max(listing.fit.same_folders for listing in rivals)
        best += [listing for listing in rivals if listing.fit.same_folders == most_folders]
    return best


def _without_repeated_splits(tree: Tree, listings: list[_Listing], annotations: Annotations) -> list[_Listing]:
    """Darknet users give the training list twice, and KITTI's test list repeats the numbers of its labelled frames."""
    by_split = grouped(listings, lambda listing: listing.split)
    images_of: dict[str, set[str]] = {}
    for split in sorted(by_split, key=SPLIT_ORDER.index):
        images = {listing.image for listing in by_split[split]}
        if repeated := [earlier for earlier, own in images_of.items() if own <= images]:
            annotations.findings.append(Finding(REPEATED_SPLIT, tree.source(by_split[split][0].list_file), repeated[0]))
        else:
            images_of[split] = images
    return [listing for listing in listings if listing.split in images_of]


def _split_of_each_image(tree: Tree, listings: list[_Listing]) -> dict[str, str]:
    """An image that is also held out is never trained on. Lists from different folders, such as folds, must agree."""
    chosen: dict[tuple[str, Path], _Listing] = {}
    for listing in sorted(listings, key=lambda listing: SPLIT_ORDER.index(listing.split)):
        chosen[listing.image, listing.list_file.parent] = listing
    first_of: dict[str, _Listing] = {}
    for listing in chosen.values():
        first = first_of.setdefault(listing.image, listing)
        if first.split != listing.split:
            files = f"{tree.source(first.list_file)} and {tree.source(listing.list_file)}"
            raise BoxvetError(f"{files} both list {tree.source(listing.image)}, in different splits. {_REMEDY}")
    return {image: listing.split for image, listing in first_of.items()}
