"""Pairs predictions with pictures by name, and refuses predictions that are about other pictures."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from boxvet.errors import BoxvetError
from boxvet.files import some_of
from boxvet.formats.name_index import NameIndex
from boxvet.formats.predictions.records import Predictions, Record
from boxvet.formats.tree import grouped

# Scripts name a picture after its layout, and add one of these.
_ADDED_TO_NAMES = ("_generated", "_synthesized_image")


@dataclass
class Matches:
    records: dict[str, Record] = field(default_factory=dict)
    """By the picture's name."""
    unmatched: list[str] = field(default_factory=list)
    """Names in the predictions that no picture has."""


def match_pictures(
    path: Path, predictions: Predictions, pictures: Collection[str], left_out: Collection[str], folder: str = ""
) -> Matches:
    """Predictions about pictures that were `left_out` are neither used nor a mismatch. `folder` holds them all."""
    if predictions.is_layout:
        matches = _match_layouts(path, predictions.records, pictures, folder)
    else:
        matches = _match_records(path, predictions.records, NameIndex([*pictures, *left_out], folder))
        left_out_index = NameIndex(left_out)
        matches.unmatched += [name for name in predictions.absent if not left_out_index.find(name).names]
        for name in left_out:
            matches.records.pop(name, None)
    _check_enough_match(path, matches, pictures)
    return matches


def _match_records(path: Path, records: list[Record], index: NameIndex) -> Matches:
    matches = Matches()
    claims: dict[str, list[tuple[int, Record]]] = {}
    for record in records:
        names, closeness = index.find_number(record.reference) if record.is_number else index.find(record.reference)
        if len(names) > 1:
            raise BoxvetError(
                f"{record.reference} in {path} could mean any of {some_of(names)}. Give the predictions the "
                "pictures' folders too, or run `prelabel` on one folder at a time."
            )
        if names:
            claims.setdefault(names[0], []).append((closeness, record))
        elif record.is_number:
            # Ids that count the images from 1 would otherwise each match the picture after their own.
            raise BoxvetError(
                f"No picture is named by the image_id {record.reference} in {path}, so its ids may not be file names. "
                "Put the COCO file that lists the images beside it, or give each result a `file_name`."
            )
        else:
            matches.unmatched.append(record.reference)
    for name, rivals in claims.items():
        (closeness, best), *others = sorted(rivals, key=lambda rival: -rival[0])
        if others and others[0][0] == closeness:
            raise BoxvetError(
                f"Both {best.reference} and {others[0][1].reference} in {path} could be about {name}. "
                "Name the folder of one run, or remove one of them."
            )
        matches.records[name] = best
        matches.unmatched += [record.reference for _, record in others]
    return matches


def _match_layouts(path: Path, layouts: list[Record], pictures: Collection[str], folder: str) -> Matches:
    """Each picture looks for its layout, since one layout may serve several."""
    by_reference = grouped(layouts, lambda layout: layout.reference)
    for reference, (first, *others) in by_reference.items():
        if any(other.rows != first.rows for other in others):
            raise BoxvetError(f"{path} has {len(others) + 1} different layouts for {reference}. Keep one.")
    index = NameIndex(by_reference)
    matches = Matches()
    for picture in pictures:
        found = (index.find(name).names for name in _layout_names(picture, folder))
        references = next(filter(None, found), [])
        if len(references) > 1:
            raise BoxvetError(
                f"The layout of {picture} could be any of {some_of(references)} in {path}. Keep one, or give the "
                "pictures the same folders."
            )
        if references:
            matches.records[picture] = by_reference[references[0]][0]
    used = {layout.reference for layout in matches.records.values()}
    matches.unmatched = [reference for reference in by_reference if reference not in used]
    return matches


def _layout_names(picture: str, top_folder: str) -> list[str]:
    """What a picture's layout may be called, the likeliest first."""
    folder, name = posixpath.split(picture)
    shortened = [posixpath.join(folder, name.partition(ending)[0]) for ending in _ADDED_TO_NAMES if ending in name]
    if folder:
        return [picture, *shortened, folder]
    # The name of the folder that the user gave is then all that can tell namesakes apart.
    return [posixpath.join(top_folder, own) for own in (picture, *shortened)]


def _check_enough_match(path: Path, matches: Matches, pictures: Collection[str]) -> None:
    """Predictions may be about more pictures than these, or about fewer. If they are both, they are another set's."""
    matched = len(matches.records)
    if matched and (matched >= len(matches.unmatched) or 2 * matched >= len(pictures)):
        return
    if not matches.unmatched:
        raise BoxvetError(f"{path} says nothing about any of these pictures. Check that it is the right one.")
    how_many = f"Only {matched}" if matched else "None"
    missed = [picture for picture in pictures if picture not in matches.records]
    raise BoxvetError(
        f"{how_many} of the {len(pictures)} pictures can be found in {path}. It names {some_of(matches.unmatched)}, "
        f"but the pictures are {some_of(missed)}. Name the predictions that were made for these pictures, under "
        "the same file names."
    )
