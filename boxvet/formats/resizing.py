"""Images whose size is not the one that their annotations declare."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from boxvet.errors import refuse_all
from boxvet.formats.dataset import Entry, Finding, Row

type Size = tuple[float, float]

# A box may overhang its image by this share of a side and still be said to fit it.
_OVERHANG = 0.1
# Images count as enlarged after labelling if, in more than this share of them, the boxes keep to the declared size.
_SHARE_THAT_TELLS = 0.9
# That is no accident if there are this many boxes, and an image has this many times its declared area.
_BOXES_THAT_TELL, _CLEAR_GROWTH = 10, 1.5


class _Mismatch(NamedTuple):
    entry: Entry
    declared: Size
    actual: Size

    def is_larger(self) -> bool:
        return self.actual[0] >= self.declared[0] and self.actual[1] >= self.declared[1]

    def fits_declared(self) -> bool:
        return min(self.declared) > 0 and fits(self.entry.rows, *self.declared, slack=0.02)


def fits(rows: Sequence[Row], width: float, height: float, slack: float = _OVERHANG) -> bool:
    return all(right <= width * (1 + slack) and bottom <= height * (1 + slack) for *_, right, bottom in rows)


def follow_resizing(measured: list[tuple[Entry, Size]], findings: list[Finding]) -> None:
    """Where a declared size is not the image's own, either it is wrong or the image was resized after labelling.

    The boxes tell which: those of enlarged images keep to the declared size, and those of shrunk ones overhang.
    """
    mismatches = [
        _Mismatch(entry, entry.declared_size, actual)
        for entry, actual in measured
        if entry.declared_size and entry.declared_size != actual
    ]
    telling = [mismatch for mismatch in mismatches if min(mismatch.declared) > 0 and mismatch.entry.rows]
    larger = [mismatch for mismatch in telling if mismatch.is_larger()]
    were_enlarged = sum(mismatch.fits_declared() for mismatch in larger) > _SHARE_THAT_TELLS * len(larger)
    were_shrunk = any(not fits(mismatch.entry.rows, *mismatch.actual) for mismatch in telling)
    has_many_boxes = sum(len(mismatch.entry.rows) for mismatch in larger) >= _BOXES_THAT_TELL

    problems = []
    for mismatch in mismatches:
        entry, declared, actual = mismatch
        sizes = "declared as {:g} x {:g}, but {} x {}".format(*declared, *actual)
        others_agree = were_enlarged if mismatch.is_larger() else were_shrunk
        was_resized = mismatch.fits_declared() and others_agree
        if was_resized and _have_same_shape(declared, actual):
            entry.rows = _scaled(entry.rows, declared, actual)
            entry.crowds = _scaled(entry.crowds, declared, actual)
            findings.append(Finding("image was resized after labelling, so its boxes are scaled", entry.source, sizes))
        # A picture whose shape changed may have been stretched, padded or cut, so its boxes cannot be moved.
        elif min(declared) > 0 and not fits(entry.rows, *actual):
            problems.append(f"{entry.source}: {sizes}, and its boxes do not fit")
        elif was_resized and has_many_boxes and math.prod(actual) > _CLEAR_GROWTH * math.prod(declared):
            problems.append(f"{entry.source}: {sizes}, and its boxes keep to the declared size")
        else:
            findings.append(Finding("declared size is wrong, so the image's own is used", entry.source, sizes))
    if problems:
        raise refuse_all("These images were resized after labelling. Use the originals, or scale the boxes:", problems)


def _have_same_shape(first: Size, second: Size) -> bool:
    """To within a pixel of the smaller one, since resizing rounds."""
    (small_width, small_height), (large_width, large_height) = sorted((first, second))
    scale = max(small_width, small_height) / max(large_width, large_height)
    return abs(large_width * scale - small_width) <= 1 and abs(large_height * scale - small_height) <= 1


def _scaled(rows: list[Row], old: Size, new: Size) -> list[Row]:
    across, down = new[0] / old[0], new[1] / old[1]
    return [
        (class_id, left * across, top * down, right * across, bottom * down)
        for class_id, left, top, right, bottom in rows
    ]
