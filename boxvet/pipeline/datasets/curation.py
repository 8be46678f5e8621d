"""Shapes a dataset before it is stored: riders, classes, crops, and which images stay."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from boxvet.boxes import Boxes, Floats, areas, intersection_areas
from boxvet.errors import BoxvetError
from boxvet.formats.dataset import ANY_CLASS, Finding, Sample
from boxvet.shuffle import shuffle_key
from boxvet.workspace.pictures import Reshaping

_NO_TARGET = "image with no target left out"
_OVER_THE_CAP = "over --max-images, left out"
_LEFT_OUT = (_NO_TARGET, _OVER_THE_CAP)
_LEAST_VISIBLE = 0.5
_MOST_POSITIONS = 256
_SIDES = range(32, 8193)


@dataclass(frozen=True)
class Curation:
    """What `init` and `add` do to a dataset, in this order; classes are mapped after `attach`."""

    attach: Sequence[str] = ()
    """Rules such as "rider=bicycle,motorcycle"."""
    resize: int | None = None
    """The shorter side, in pixels."""
    crop: int | tuple[int, int] | None = None
    """The window's side, or its width and height, in pixels."""
    only_with_target: bool = False
    max_images: int | None = None

    def __post_init__(self) -> None:
        if any(side is not None and side not in _SIDES for side in (self.resize, *(self.window or ()))):
            raise BoxvetError(f"--resize and --crop take sides of {_SIDES[0]} to {_SIDES[-1]} pixels.")
        if self.max_images is not None and self.max_images < 1:
            raise BoxvetError("--max-images must be at least 1.")

    @property
    def window(self) -> tuple[int, int] | None:
        return (self.crop, self.crop) if isinstance(self.crop, int) else self.crop

    @property
    def reshapes(self) -> bool:
        return bool(self.resize or self.crop)


@dataclass(frozen=True, slots=True)
class Curated:
    sample: Sample
    reshaping: Reshaping | None


def curate(
    samples: Sequence[Sample],
    curation: Curation,
    vehicles_of: Mapping[int, Sequence[int]],
    new_class_of: Sequence[int],
    findings: list[Finding],
) -> list[Curated]:
    """`vehicles_of` and `new_class_of` go by the dataset's own class ids; a new id of -1 drops the class."""
    renumbers = list(new_class_of) != list(range(len(new_class_of)))
    curated = []
    for sample in samples:
        if vehicles_of:
            sample = _attach(sample, vehicles_of, findings)
        if renumbers:
            sample = _renumber(sample, new_class_of, findings)
        item = _reshape(sample, curation, findings) if curation.reshapes else Curated(sample, None)
        if curation.only_with_target and not len(item.sample.boxes):
            findings.append(Finding(_NO_TARGET, sample.source))
        else:
            curated.append(item)
    curated = _cap(curated, curation.max_images, findings)
    # What was repaired in an image that does not stay is of no interest.
    gone = {finding.source for finding in findings if finding.what in _LEFT_OUT}
    findings[:] = [finding for finding in findings if finding.source not in gone or finding.what in _LEFT_OUT]
    return curated


def _renumber(sample: Sample, new_class_of: Sequence[int], findings: list[Finding]) -> Sample:
    boxes, repairs = Boxes.tidy(sample.boxes.remapped(new_class_of).to_rows())
    findings += [Finding(what, sample.source, "after classes were joined") for what in repairs]
    crowds = []
    for class_id, *box in sample.crowds.to_rows():
        if class_id == ANY_CLASS:
            crowds.append([class_id, *box])
        elif new_class_of[int(class_id)] >= 0:
            crowds.append([new_class_of[int(class_id)], *box])
    return replace(sample, boxes=boxes, crowds=Boxes.from_rows(crowds))


def _attach(sample: Sample, vehicles_of: Mapping[int, Sequence[int]], findings: list[Finding]) -> Sample:
    """A rider widens the box of the nearest vehicle within one rider's size. With none, it is dropped."""
    boxes = sample.boxes
    xyxy = boxes.xyxy.copy()
    centres = (boxes.xyxy[:, :2] + boxes.xyxy[:, 2:]) / 2
    is_rider = np.isin(boxes.classes, list(vehicles_of))
    for rider in np.flatnonzero(is_rider):
        size = xyxy[rider, 2:] - xyxy[rider, :2]
        reach = (xyxy[rider] + np.concatenate([-size, size]))[None]
        is_vehicle = np.isin(boxes.classes, vehicles_of[boxes.classes[rider]])
        is_within_reach = intersection_areas(reach, boxes.xyxy)[0] > 0
        near = is_vehicle & is_within_reach
        if not near.any():
            findings.append(Finding("rider with no vehicle near it dropped", sample.source))
            continue
        apart = np.linalg.norm((centres - centres[rider]) * (sample.size or 1), axis=1)
        vehicle = np.where(near, apart, np.inf).argmin()
        xyxy[vehicle, :2] = np.minimum(xyxy[vehicle, :2], xyxy[rider, :2])
        xyxy[vehicle, 2:] = np.maximum(xyxy[vehicle, 2:], xyxy[rider, 2:])
    return replace(sample, boxes=Boxes(xyxy, boxes.classes, boxes.scores)[~is_rider])


def _reshape(sample: Sample, curation: Curation, findings: list[Finding]) -> Curated:
    assert sample.size, "sizes are read whenever images are reshaped"
    scale = curation.resize / min(sample.size) if curation.resize else 1
    width, height = (round(side * scale) for side in sample.size)
    across, down = np.minimum(curation.window or (width, height), (width, height)).tolist()
    if (across, down) == sample.size == (width, height):
        return Curated(sample, None)
    pixels = sample.boxes.xyxy * [width, height, width, height]
    left, top = densest_window(pixels, (width, height), (across, down))
    window = np.array([left, top, left + across, top + down])

    def within(boxes: Boxes) -> Boxes:
        shifted = boxes.xyxy * [width, height, width, height] - [left, top, left, top]
        rows = Boxes(shifted, boxes.classes, boxes.scores).to_rows()
        clipped, _ = Boxes.tidy(rows, across, down)
        return clipped

    visible = intersection_areas(pixels, window[None])[:, 0] / areas(pixels)
    stays = visible >= _LEAST_VISIBLE - 1e-9
    for what, count in (
        ("box cut by the crop", (stays & (visible < 1 - 1e-6)).sum()),
        ("box mostly outside the crop became a crowd region", (~stays & (visible > 0)).sum()),
        ("box outside the crop dropped", (visible == 0).sum()),
    ):
        if count:
            findings.append(Finding(what, sample.source, f"{count} in this image"))
    crowds = within(Boxes.from_rows(sample.crowds.to_rows() + sample.boxes[~stays].to_rows()))
    reshaping = Reshaping((width, height), (left, top, left + across, top + down))
    return Curated(replace(sample, boxes=within(sample.boxes[stays]), crowds=crowds), reshaping)


def densest_window(xyxy: Floats, size: tuple[int, int], window: tuple[int, int]) -> tuple[int, int]:
    """The left and top of the window that holds most boxes, each counting by its share inside. All in pixels.

    Of equally good windows, it is the one most centred on the boxes that it holds.
    """
    image_width, image_height = size
    window_width, window_height = window
    lefts, shares_across = _places_along_axis(xyxy[:, 0], xyxy[:, 2], image_width, window_width)
    tops, shares_down = _places_along_axis(xyxy[:, 1], xyxy[:, 3], image_height, window_height)
    # The share of a box that a window holds is its share across times its share down.
    boxes_held = shares_across @ shares_down.T
    column, row = np.unravel_index(boxes_held.argmax(), boxes_held.shape)
    left, top = lefts[column], tops[row]

    inside = xyxy[shares_across[column] * shares_down[row] > 0]
    if len(inside):
        centred = ((inside[:, :2].min(axis=0) + inside[:, 2:].max(axis=0) - window) / 2).round()
        centred = centred.clip(0, np.subtract(size, window))
        centred_window = np.concatenate([centred, centred + window])
        shares = intersection_areas(xyxy, centred_window[None])[:, 0] / areas(xyxy)
        if shares.sum() >= boxes_held.max() - 1e-9:
            left, top = centred
    return int(left), int(top)


def _places_along_axis(starts: Floats, ends: Floats, image_side: int, window_side: int) -> tuple[Floats, Floats]:
    """The places worth trying for the window's start, and a places x boxes table of each box's share inside it."""
    room = image_side - window_side
    # A box's share changes course only where one of its sides meets one of the window's.
    candidates = np.r_[np.floor(starts), np.ceil(ends) - window_side, room // 2]
    places = np.unique(candidates.clip(0, room))
    if len(places) > _MOST_POSITIONS:
        places = np.linspace(0, room, _MOST_POSITIONS).round()
    inside = np.minimum(ends, places[:, None] + window_side) - np.maximum(starts, places[:, None])
    return places, inside.clip(min=0) / (ends - starts)


def _cap(curated: list[Curated], most: int | None, findings: list[Finding]) -> list[Curated]:
    """A seeded draw that keeps the splits' proportions."""
    if most is None or len(curated) <= most:
        return curated
    sizes = Counter(item.sample.split for item in curated)
    shuffled = sorted(range(len(curated)), key=lambda index: shuffle_key(curated[index].sample.source, "cap"))
    # Each split is spread evenly between 0 and 1, so the lowest places take the same share of each.
    place = {}
    seen = Counter[str]()
    for index in shuffled:
        split = curated[index].sample.split
        place[index] = (seen[split] + 0.5) / sizes[split]
        seen[split] += 1
    kept = set(sorted(shuffled, key=lambda index: place[index])[:most])
    findings += [Finding(_OVER_THE_CAP, item.sample.source) for index, item in enumerate(curated) if index not in kept]
    return [item for index, item in enumerate(curated) if index in kept]
