"""What is done when more than one source labels an image: two exports, say, or predictions beside the truth."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from boxvet.errors import refuse_all
from boxvet.files import file_digest
from boxvet.formats.dataset import ABSENT, SPLIT_ORDER, Annotations, Entry, Finding
from boxvet.formats.tree import Tree, grouped

type Disagreements = dict[tuple[str, str], list[str]]
"""For two origins, the images that they label differently."""


def without_predictions(
    tree: Tree, places: list[Path], has_scores: Callable[[Path], bool], annotations: Annotations
) -> list[Path]:
    """The files or folders that hold labels and not a detector's output. If all hold predictions, all are kept."""
    predictions = list(filter(has_scores, places)) if len(places) > 1 else []
    if len(predictions) == len(places):
        return places
    for place in predictions:
        annotations.findings.append(Finding("predictions beside the labels left out", tree.source(place)))
    return [place for place in places if place not in predictions]


def settle_sources(tree: Tree, annotations: Annotations) -> None:
    """Leaves each image with one set of boxes. Origins that disagree are refused, since either may be right."""
    disagreements: Disagreements = {}
    _drop_namesakes(tree, annotations)
    _keep_one_record(annotations, disagreements)
    _compare_copies(annotations.entries, disagreements)
    if disagreements:
        raise refuse_all(
            "Two sources label the same images differently. Name the file or folder to read as the dataset, with "
            "--images DIR if the images lie outside it, or move the other away:",
            [
                f"{first} and {second} differ on {len(images)}, such as {images[0]}"
                for (first, second), images in disagreements.items()
            ],
        )


def _shared_images(entries: list[Entry]) -> Iterator[list[Entry]]:
    """The entries of each image that has more than one."""
    counts = Counter(entry.path for entry in entries)
    yield from grouped((entry for entry in entries if counts[entry.path] > 1), lambda entry: entry.path).values()


def _drop_namesakes(tree: Tree, annotations: Annotations) -> None:
    """When val/1.jpg is absent, train/1.jpg must not get its boxes: an image goes to the reference that fits best."""
    losers: list[Entry] = []
    second_opinions: list[Entry] = []
    for entries in _shared_images(annotations.entries):
        fits = [tree.index.fit(entry.path, entry.reference, entry.hints) for entry in entries]
        best_fit = max(fits)
        winner = entries[fits.index(best_fit)]
        for entry, fit in zip(entries, fits, strict=True):
            if fit == best_fit:
                continue
            if entry.split == winner.split and entry.origin != winner.origin:
                second_opinions.append(entry)
            else:
                losers.append(entry)
    # If most of an origin's entries point at another origin's images, it is a second labelling of those images, and
    # its entries stay to be compared. If only a few do, their own images are absent.
    sizes = Counter(entry.origin for entry in annotations.entries)
    shared = Counter(entry.origin for entry in second_opinions)
    losers += [entry for entry in second_opinions if shared[entry.origin] <= sizes[entry.origin] / 2]
    annotations.findings += [Finding(ABSENT, entry.reference, entry.hints) for entry in losers]
    annotations.drop(losers)


def _keep_one_record(annotations: Annotations, disagreements: Disagreements) -> None:
    """Of an image's entries, the one with most boxes stays, and takes the most held-out of their splits."""
    surplus = []
    for entries in _shared_images(annotations.entries):
        kept, *others = sorted(entries, key=lambda entry: -len(entry.rows))
        held_out = max((entry.split for entry in entries), key=SPLIT_ORDER.index)
        for other in others:
            if _have_same_boxes(kept, other):
                if other.origin == kept.origin:
                    continue  # As when two split lists name one image. It is reported with the other copies.
                what = "labelled alike by two sources, read once"
            elif other.origin == kept.origin:
                what = "labelled twice by one source; the record with most boxes is used"
            else:
                _note(disagreements, kept, other)
                continue
            annotations.findings.append(Finding(what, kept.source, other.origin))
            surplus.append(other)
            kept.split = held_out
    annotations.drop(surplus)


def _compare_copies(entries: list[Entry], disagreements: Disagreements) -> None:
    """Two exports may each bring their own copy of the images.

    Origins count as that only if they share most of their images. A few copies are ordinary duplicates.
    """
    sizes = Counter(entry.origin for entry in entries if entry.has_labels)
    if len(sizes) < 2:
        return
    copy_counts: Counter[tuple[str, str]] = Counter()
    differing: Disagreements = {}
    for first, *others in _copies([entry for entry in entries if entry.has_labels]):
        for other in others:
            if other.origin != first.origin and other.path != first.path:
                copy_counts[_origins(first, other)] += 1
                if not _have_same_boxes(first, other):
                    _note(differing, first, other)
    for origins, images in differing.items():
        smaller_size = min(sizes[origin] for origin in origins)
        if copy_counts[origins] > max(1, smaller_size / 2):
            disagreements.setdefault(origins, []).extend(images)


def _copies(entries: list[Entry]) -> list[list[Entry]]:
    """Groups with one split, file name and content. Each test runs only on what the cheaper one leaves."""
    tests: list[Callable[[Entry], object]] = [
        lambda entry: (entry.split, entry.path.rpartition(os.sep)[2]),
        lambda entry: os.path.getsize(entry.path) if os.path.isfile(entry.path) else entry.path,
        lambda entry: file_digest(Path(entry.path)) if os.path.isfile(entry.path) else entry.path,
    ]
    groups = [entries]
    for test in tests:
        groups = [part for group in groups for part in grouped(group, test).values() if len(part) > 1]
    return groups


def _have_same_boxes(first: Entry, second: Entry) -> bool:
    def rounded(entry: Entry) -> set[tuple[float, ...]]:
        return {tuple(round(value, 4) for value in row) for row in entry.rows}

    return rounded(first) == rounded(second)


def _origins(first: Entry, second: Entry) -> tuple[str, str]:
    return min(first.origin, second.origin), max(first.origin, second.origin)


def _note(disagreements: Disagreements, first: Entry, second: Entry) -> None:
    disagreements.setdefault(_origins(first, second), []).append(first.source)
