"""Boxes that the user brings for a pool: another model's predictions, or the layouts that a generator was given."""

import posixpath
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from boxvet.boxes import Boxes
from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.files import printable, some_of
from boxvet.formats.class_rules import read_renames
from boxvet.formats.predictions.matching import Matches, match_pictures
from boxvet.formats.predictions.reading import read_predictions
from boxvet.formats.predictions.records import Predictions
from boxvet.formats.predictions.scaling import to_boxes
from boxvet.labeling.maths.prompted import classes_named
from boxvet.labeling.pool.given_names import GivenNames, names_in_pool, names_of_files
from boxvet.labeling.proposals.class_names import map_classes, match_classes
from boxvet.workspace import Workspace


@dataclass(frozen=True)
class Brought:
    name: str
    """The file's or folder's, for people."""
    boxes: dict[str, Boxes]
    """By image, in the workspace's classes and the file's order. Empty for an image in which nothing was found."""
    has_scores: bool
    """False for layouts and labels, whose scores are all 1."""
    prompts: dict[str, str]
    """By image, where layouts have them."""


def read_brought(workspace: Workspace, pool: str, path: Path, images: Path | None, rules: Sequence[str]) -> Brought:
    """Boxes for the pictures of `images`, which are in the pool already, or else for the whole pool.

    `rules` are those of --map. Nothing is written, and boxes that do not fit the pictures are refused.
    """
    workspace.check_pool(pool)
    with workspace.scratch() as scratch:
        if images is None:
            given = names_in_pool(workspace, pool)
        else:
            (scratch / "given").mkdir()
            given = names_of_files(workspace, pool, images, scratch / "given")
        files = {name: workspace.store.path(member.name) for name, member in given.members.items()}
        predictions = read_predictions(path, scratch, files, len(workspace.classes))
    matches = match_pictures(path, predictions, given.members, given.left_out, images.resolve().name if images else "")
    _check_namesakes(path, matches, given)

    sizes = {name: (member.width, member.height) for name, member in given.members.items()}
    boxes = to_boxes(path, matches.records, sizes, predictions.in_pixels)
    used = {class_id for own in boxes.values() for class_id in own.classes.tolist()}
    new_class_of = _new_classes(workspace, path, predictions, rules, used)
    boxes = {name: own.remapped(new_class_of) for name, own in boxes.items()}

    # A detector is run on a folder, so its silence says nothing about pictures in others.
    folders = {posixpath.dirname(name) for name in boxes} if predictions.omits_empty else set()
    empty = [name for name in given.members if name not in boxes and posixpath.dirname(name) in folders]
    boxes |= dict.fromkeys(empty, Boxes.from_rows())
    uncovered = [name for name in given.members if name not in boxes]
    _note_gaps(path, [] if predictions.is_layout else matches.unmatched, empty, uncovered)
    return Brought(
        printable(path.resolve().name),
        {given.members[name].image: own for name, own in boxes.items()},
        predictions.has_scores,
        {given.members[name].image: record.prompt for name, record in matches.records.items() if record.prompt},
    )


def _check_namesakes(path: Path, matches: Matches, given: GivenNames) -> None:
    for renamed, name in given.newer_namesakes.items():
        if name in matches.records and renamed not in matches.records:
            raise BoxvetError(
                f"Several pictures came into the pool as {name}, and a later one is now {renamed}. To say which "
                f"{path} is about, name the pictures' folder too."
            )


def _new_classes(
    workspace: Workspace, path: Path, predictions: Predictions, rules: Sequence[str], used: Collection[int]
) -> list[int]:
    """The workspace's class for each that the predictions have. Rules outrank what goes without saying."""
    if predictions.classes is None:
        return _new_classes_of_numbers(workspace, path, predictions.first_number, rules, used)
    implied = _classes_of_phrases(workspace, predictions.classes) if predictions.is_layout else {}
    renamed = implied | read_renames(predictions.classes, rules, "--map", may_drop=True)
    return map_classes(workspace, predictions.classes, renamed, used)


def _classes_of_phrases(workspace: Workspace, phrases: Sequence[str]) -> dict[str, str]:
    """A phrase such as "a red vehicle" means the class that it names, if it names just one."""
    implied = {}
    for phrase, ours in zip(phrases, match_classes(workspace, phrases), strict=True):
        if ours is None and len(named := classes_named(phrase, workspace.classes)) == 1:
            implied[phrase] = workspace.classes[named[0]]
    return implied


def _new_classes_of_numbers(
    workspace: Workspace, path: Path, first: int | None, rules: Sequence[str], used: Collection[int]
) -> list[int]:
    """With no list of names, numbers follow the workspace's order, and rules name classes by their numbers."""
    ours = workspace.classes
    numbers = [str(number) for number in range(max([len(ours), *used]) + 1)]
    implied = {} if first is None else {str(number): name for number, name in enumerate(ours, start=first)}
    renamed = implied | read_renames(numbers, rules, "--map", may_drop=True)
    if unknown := [str(number) for number in sorted(used) if str(number) not in renamed]:
        if first is None:
            cause = "nothing shows whether its numbers start at 0 or at 1, or which classes they mean"
            class_file = "the COCO file with its `categories`"
        else:
            cause = f"the workspace's classes run from {first} to {first + len(ours) - 1}"
            class_file = "the detector's classes.txt or data.yaml"
        raise BoxvetError(
            f"{path} uses the class numbers {some_of(unknown)}, but {cause}. Put {class_file} beside it, or give "
            f"each number one of {', '.join(ours)}, as in --map {shlex.quote(f'{unknown[0]}={ours[0]}')}. "
            f"--map {unknown[0]}= drops its boxes."
        )
    return map_classes(workspace, numbers, renamed, used)


def _note_gaps(path: Path, unmatched: list[str], empty: list[str], uncovered: list[str]) -> None:
    gaps = {
        "Names that match no picture, and are ignored": unmatched,
        "Pictures that it does not mention, taken to have no detection": empty,
        "Pictures that it does not cover": uncovered,
    }
    sentences = [f"{what}: {some_of(names)}." for what, names in gaps.items() if names]
    if sentences:
        note(f"In {path}: {' '.join(sentences)}")
