"""Stores the real dataset: each picture once, and in one split."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boxvet.boxes import Boxes, Integers
from boxvet.errors import BoxvetError
from boxvet.formats.dataset import ANY_CLASS, UNREADABLE, Finding, Sample
from boxvet.formats.yolo_labels import format_labels
from boxvet.labeling.pool.leak_nominees import stack_thumbnails
from boxvet.labeling.pool.old_leaks import leave_copies_out_of_training
from boxvet.pipeline.datasets.curation import Curated
from boxvet.pipeline.datasets.splitting import draw_missing_splits, groups_of, related_pairs
from boxvet.workspace import SPLITS, Workspace
from boxvet.workspace.ledger.tables.real import NewRealImage
from boxvet.workspace.store import Incoming, Taken

NEAR_DUPLICATE = "near-duplicate of an image in another split"


class _Kept(NamedTuple):
    source: str
    split: str
    taken: Taken
    labels: str
    crowds: str


def choose_splits(samples: Sequence[Sample], rules: Sequence[str], findings: list[Finding]) -> list[Sample]:
    """Leaves out a split that nobody labelled, then applies the first rule that fits, such as "val=*/hamburg/*"."""
    labelled_splits = {sample.split for sample in samples if len(sample.boxes) or len(sample.crowds)} | {"train"}
    for sample in samples:
        if sample.split not in labelled_splits:
            findings.append(Finding(f"{sample.split} split has no box at all, left out", sample.source))
        elif not sample.has_labels:
            findings.append(Finding("no label file, taken as background", sample.source))
    samples = [sample for sample in samples if sample.split in labelled_splits]
    moved: dict[int, str] = {}
    for rule in rules:
        split, _, pattern = rule.partition("=")
        if split not in SPLITS or not pattern:
            raise BoxvetError(
                f"--split takes train, val or test and a pattern, such as 'val=*/hamburg/*', and not {rule!r}."
            )
        matches = [index for index, sample in enumerate(samples) if fnmatchcase(sample.source, pattern)]
        if not matches:
            raise BoxvetError(f"--split {rule!r} fits no image. Their paths look like {samples[0].source}.")
        moved = dict.fromkeys(matches, split) | moved
    return [replace(sample, split=moved[index]) if index in moved else sample for index, sample in enumerate(samples)]


def store_real(workspace: Workspace, curated: list[Curated], resplit: bool, findings: list[Finding]) -> None:
    kept = _store_once(workspace, curated, findings)
    if not kept:
        cause = f": {findings[-1].what}" if findings else ""
        raise BoxvetError(f"No image of the dataset can be used{cause}.")
    sources = [item.source for item in kept]
    pairs = related_pairs(sources, stack_thumbnails(item.taken.original.thumbnail for item in kept))
    given = ["train" if resplit else item.split for item in kept]
    splits = draw_missing_splits(given, sources, groups_of(pairs, len(kept)))
    if not resplit:
        for source, given_split, split in zip(sources, given, splits, strict=True):
            if split != given_split:
                findings.append(Finding(f"drawn from train for the missing {split} split", source))

    rows = [
        NewRealImage(item.taken.image.id, split, item.source, item.labels, item.crowds, _uncropped(item.taken))
        for item, split in zip(kept, splits, strict=True)
    ]
    with workspace.transaction() as transaction:
        transaction.real.add(rows)
    _check_each_split_has_boxes(workspace)
    copies = {finding.source for finding in leave_copies_out_of_training(workspace)}
    # The copies may have held all the boxes.
    _check_each_split_has_boxes(workspace)

    stays = np.array([source not in copies for source in sources])
    findings += _near_duplicates(pairs[stays[pairs].all(axis=1)], sources, splits)
    with_crowds = [item.source for item in kept if item.crowds and item.source not in copies]
    findings += [
        Finding("crowd or difficult region: not taught, and ignored in scoring", source) for source in with_crowds
    ]


def _check_each_split_has_boxes(workspace: Workspace) -> None:
    for split in SPLITS:
        if not any(workspace.real_labels(split)):
            raise BoxvetError(
                f"The {split} split has no box of {', '.join(workspace.classes)}. Each split needs some: try "
                "--only-with-target, or --resplit."
            )


def _uncropped(taken: Taken) -> bytes | None:
    return None if taken.original.pixels == taken.image.pixels else taken.original.thumbnail


def _store_once(workspace: Workspace, curated: list[Curated], findings: list[Finding]) -> list[_Kept]:
    """Of copies, the one in test or else in validation stays; and within a split, the one with most boxes."""
    curated = sorted(curated, key=lambda item: (-SPLITS.index(item.sample.split), -len(item.sample.boxes)))
    pictures = (Incoming(Path(item.sample.path), item.reshaping) for item in curated)
    first_with: dict[str, Sample] = {}
    kept = []
    for item, taken in zip(curated, workspace.store.add(pictures, len(curated)), strict=True):
        sample = item.sample
        if not isinstance(taken, Taken):
            findings.append(Finding(UNREADABLE, sample.source, taken))
        # Copies with different boxes get different crops, and different pictures can give the same crop.
        elif first := first_with.get(taken.original.pixels) or first_with.get(taken.image.pixels):
            what = "duplicate" if first.split == sample.split else f"copy of a {first.split} image"
            findings.append(Finding(f"{what} left out of {sample.split}", sample.source, first.source))
        else:
            first_with[taken.original.pixels] = first_with[taken.image.pixels] = sample
            crowds = _crowd_rows(sample.crowds, len(workspace.classes)) if len(sample.crowds) else ""
            kept.append(_Kept(sample.source, sample.split, taken, format_labels(sample.boxes), crowds))
    return kept


def _near_duplicates(pairs: Integers, sources: Sequence[str], splits: Sequence[str]) -> list[Finding]:
    """For each held-out image, the most alike of its relatives in a split that is used before its own."""
    nearest: dict[int, int] = {}
    for pair in pairs.tolist():
        earlier, later = sorted(pair, key=lambda index: SPLITS.index(splits[index]))
        if splits[earlier] != splits[later]:
            nearest.setdefault(later, earlier)
    return [Finding(NEAR_DUPLICATE, sources[later], sources[earlier]) for later, earlier in nearest.items()]


def _crowd_rows(crowds: Boxes, class_count: int) -> str:
    """A crowd region that names no class stands for one of each."""
    rows = []
    for own_class, *box in crowds.to_rows():
        class_ids = range(class_count) if own_class == ANY_CLASS else [own_class]
        rows += [[class_id, *box] for class_id in class_ids]
    return format_labels(Boxes.from_rows(rows))
