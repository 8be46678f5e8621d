"""Which real images belong together, and splits that keep them so."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np

from boxvet.boxes import Floats, Integers
from boxvet.errors import BoxvetError
from boxvet.metrics.similarity import ThumbnailIndex, Thumbnails, distances
from boxvet.shuffle import shuffle_key

_HELD_OUT_SHARE = 0.15
# Two images look alike if the distance between their thumbnails is within all three of these limits.
# In grey levels.
_NEAR_DISTANCE = 8.0
# As a share of the distance between two random images, for datasets in which everything looks similar.
_NEAR_SHARE = 0.25
# As a share of their own contrast, since all dark images are close to each other.
_CONTRAST_SHARE = 0.25

# Neighbouring frames of a video are within this share of the distance between two random images.
_FRAME_SHARE = 0.5
_LONGEST_SHOT = 60
_RUNS_IN_A_SPLIT = 3
_ROBOFLOW_COPY = re.compile(r"(_(jpe?g|png|bmp|webp|tiff?))?\.rf\.[0-9a-zA-Z]+$", re.IGNORECASE)
_FRAME_NUMBER = re.compile(r"(?<!\d)\d+(?=[^\d/]*$)")
_SPLIT_FOLDERS = ("train", "val", "valid", "test", "images")


def related_pairs(sources: Sequence[str], thumbnails: Thumbnails) -> Integers:
    """K x 2 indices of images that show the same scene, the most alike first.

    They look nearly the same, or Roboflow made both from one file, or they are neighbouring frames of a video.
    """
    random_partners = thumbnails[np.random.default_rng(0).permutation(len(sources))]
    typical = float(np.median(distances(thumbnails, random_partners)))
    limit = min(_NEAR_DISTANCE, _NEAR_SHARE * typical)
    rows, columns, apart = ThumbnailIndex(thumbnails).close_pairs(thumbnails, limit)
    contrast = thumbnails.reshape(len(sources), -1, 3).std(axis=1, dtype=np.float32).mean(axis=1)
    alike = (rows != columns) & (apart <= _CONTRAST_SHARE * np.minimum(contrast[rows], contrast[columns]))

    copies = defaultdict(list)
    stems = []
    for index, source in enumerate(sources):
        stem, _, _ = _outside_splits(source).rpartition(".")
        stem, is_copy = _ROBOFLOW_COPY.subn("", stem)
        stems.append(stem.removesuffix("_leftImg8bit"))
        if is_copy:
            copies[stem].append(index)
    pairs = np.concatenate(
        [
            np.column_stack([rows, columns])[alike],
            *(_neighbours(copy) for copy in copies.values()),
            *_frame_pairs(stems, thumbnails, _FRAME_SHARE * typical),
        ]
    )
    return pairs[np.argsort(_apart(thumbnails, pairs), kind="stable")]


def _frame_pairs(stems: Sequence[str], thumbnails: Thumbnails, limit: float) -> Iterator[Integers]:
    """Pairs of neighbouring video frames: their names differ in the last number, and they resemble each other.

    Numbered names alone prove nothing. A clip counts as video if most of its neighbours are closer than `limit`, or if
    that holds across all clips with names of its pattern. A long clip is cut where the scene changes.
    """
    clips = defaultdict(list)
    for index, stem in enumerate(stems):
        if number := _FRAME_NUMBER.search(stem):
            clips[stem[: number.start()]].append((int(number[0]), index))
    by_pattern = defaultdict(list)
    for clip, frames in clips.items():
        if len(frames) > 1:
            pattern = re.sub(r"\d+", "#", clip)
            in_order = [index for _, index in sorted(frames)]
            by_pattern[pattern].append(_neighbours(in_order))
    for alike_named in by_pattern.values():
        mostly_video = np.median(_apart(thumbnails, np.concatenate(alike_named))) < limit
        for pairs in alike_named:
            close = _apart(thumbnails, pairs) < limit
            if mostly_video or close.mean() > 0.5:
                yield pairs if len(pairs) < _LONGEST_SHOT else pairs[close]


def _neighbours(indices: Sequence[int]) -> Integers:
    return np.column_stack([indices[:-1], indices[1:]]).astype(np.int64)


def _apart(thumbnails: Thumbnails, pairs: Integers) -> Floats:
    blocks = np.array_split(pairs, len(pairs) // 10_000 + 1)
    return np.concatenate([distances(thumbnails[block[:, 0]], thumbnails[block[:, 1]]) for block in blocks])


def _outside_splits(source: str) -> str:
    return "/".join(part for part in source.split("/") if part not in _SPLIT_FOLDERS)


def groups_of(pairs: Integers, count: int) -> Integers:
    """A number for each image, equal for those that a chain of pairs connects."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs), bool), (pairs[:, 0], pairs[:, 1])), shape=(count, count))
    _, groups = connected_components(links, directed=False)
    return np.asarray(groups, dtype=np.int64)


def draw_missing_splits(splits: Sequence[str], sources: Sequence[str], groups: Integers) -> list[str]:
    """Each image's split, after whole groups have moved from train to the splits that have no image."""
    missing = [split for split in ("test", "val") if split not in splits]
    training = [index for index, split in enumerate(splits) if split == "train"]
    size = max(1, min(round(_HELD_OUT_SHARE * len(splits)), len(training) // 3))
    if len(training) < size * len(missing) + 2:
        raise BoxvetError(
            f"Only {len(training)} usable training images remain, too few for training, validation and test. "
            "Copies of validation and test images do not count. Add images, or move some with --split or --resplit."
        )
    if not missing:
        return list(splits)
    members = defaultdict(list)
    for index in sorted(training, key=lambda index: _natural(sources[index])):
        members[groups[index]].append(index)
    pieces = []
    for group in members.values():
        if len(group) <= size:
            pieces.append(tuple(group))
        else:
            # Too large for one split, so it is cut into runs of neighbours, of which each split gets a few.
            pieces.extend(batched(group, math.ceil(size / _RUNS_IN_A_SPLIT)))
    pieces.sort(key=lambda piece: shuffle_key(sources[piece[0]], "split"))
    drawn = list(splits)
    for split in missing:
        count = 0
        for piece in pieces:
            # A piece is taken if it brings the split nearer to its size.
            if drawn[piece[0]] == "train" and count + len(piece) / 2 < size:
                count += len(piece)
                for index in piece:
                    drawn[index] = split
    return drawn


def _natural(source: str) -> str:
    """Sorts frame9 before frame10, and a video's frames together whichever split's folder they lie in."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), _outside_splits(source))
