"""Plants a fault in a proposal, to see whether a reviewer catches it."""

from typing import NamedTuple

import numpy as np

from boxvet.boxes import Boxes, iou
from boxvet.labeling.maths.edits import ADJUSTABLE_IOU
from boxvet.labeling.maths.right_box import Tolerance

_INVENTED = "invented"
_FREE_PLACE_TRIES = 20
# An invented box overlaps each proposed one less than this.
_CLEAR_IOU = 0.1
# A box that is moved by this share of its width keeps an IoU of at most a third.
_SHIFT = 0.7
# The lowest `wrong_iou` that the settings allow.
_LOOSEST_IOU = 0.35


class Fault(NamedTuple):
    kind: str
    box: list[float]
    """The box that the answer must have or, if it was invented, must lack."""

    def is_caught(self, answer: Boxes, tolerance: Tolerance) -> bool:
        if self.kind == _INVENTED:
            # Nudging an invented box does not make it right.
            return not self.has_box_near(answer, ADJUSTABLE_IOU)
        return bool(tolerance.is_right(Boxes.from_rows([self.box]), answer).any())

    def has_box_near(self, boxes: Boxes, least_iou: float) -> bool:
        """Whether one of `boxes` has the class of the fault's box, and about its place."""
        own = Boxes.from_rows([self.box])
        same_class = boxes[boxes.classes == own.classes[0]]
        return bool((iou(own.xyxy, same_class.xyxy) >= least_iou).any())


def plant(proposal: Boxes, class_count: int, random: np.random.Generator) -> tuple[Boxes, Fault] | None:
    """The faulty proposal and its fault, which concerns the most confident box. None if no fault would show."""
    rows = proposal.to_rows()
    box = rows.pop(int(proposal.scores.argmax()))
    class_id, left, top, right, bottom, score = box
    width, height = right - left, bottom - top
    towards_centre = 1 if left + right < 1 else -1
    shift = _SHIFT * width * towards_centre
    shifted = [class_id, max(left + shift, 0), top, min(right + shift, 1), bottom, score]
    options = [(rows, Fault("missed", box)), ([*rows, shifted], Fault("shifted", box))]
    if class_count > 1:
        other_class = (class_id + random.integers(1, class_count)) % class_count
        relabelled = [other_class, left, top, right, bottom, score]
        options.append(([*rows, relabelled], Fault("relabelled", box)))
    corners = random.random((_FREE_PLACE_TRIES, 2)) * [1 - width, 1 - height]
    places = np.hstack([corners, corners + np.array([width, height])])
    free_places = places[iou(places, proposal.xyxy).max(axis=1) < _CLEAR_IOU]
    if len(free_places):
        invented = [class_id, *free_places[0].tolist(), score]
        options.append(([*rows, box, invented], Fault(_INVENTED, invented)))
    for index in random.permutation(len(options)):
        faulty_rows, fault = options[index]
        faulty = Boxes.from_rows(faulty_rows).clipped()
        # Another box on the same object would hide the fault.
        if fault.kind == _INVENTED or not fault.has_box_near(faulty, _LOOSEST_IOU):
            return faulty, fault
    return None
