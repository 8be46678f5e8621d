"""Tells an annotator where to look. It depends on the boxes alone, so no task gives away why it was chosen."""

from collections.abc import Sequence

import numpy as np

from boxvet.boxes import Boxes, iou
from boxvet.labeling.maths.risk import unshown

_MOST_HINTS = 3
_WORTH_A_LOOK = 0.1
_UNSURE = 0.5
_SAME_PLACE = 0.6
_PLACES = (
    ("top left", "top", "top right"),
    ("left", "centre", "right"),
    ("bottom left", "bottom", "bottom right"),
)


def why(proposal: Boxes, candidates: Boxes, classes: Sequence[str]) -> str:
    """The most urgent hints, as a few sentences."""
    hints = [
        (score, f"Possible missed {classes[int(class_id)]}, {_place(*corners)}.")
        for class_id, *corners, score in unshown(proposal, candidates).to_rows()
        if score >= _WORTH_A_LOOK
    ]
    is_same_place = iou(proposal.xyxy, candidates.xyxy) > _SAME_PLACE
    rivals = is_same_place & (proposal.classes[:, None] != candidates.classes)
    overlapping = np.tril(iou(proposal.xyxy, proposal.xyxy) > _SAME_PLACE, -1)
    for index, (class_id, *corners, score) in enumerate(proposal.to_rows()):
        name = classes[int(class_id)]
        place = _place(*corners)
        rival_scores = candidates.scores * rivals[index]
        if overlapping[index].any():
            hints.append((1.0, f"Two boxes may be on one object, {place}."))
        elif rival_scores.max(initial=0) >= _WORTH_A_LOOK:
            rival = classes[candidates.classes[rival_scores.argmax()]]
            hints.append((rival_scores.max(), f"The {name}, {place}, could be {rival}."))
        elif score < _UNSURE:
            hints.append((_UNSURE - score + _WORTH_A_LOOK, f"Doubtful {name}, {place}."))
    most_urgent_first = [text for _, text in sorted(hints, reverse=True)]
    advice = " ".join(list(dict.fromkeys(most_urgent_first))[:_MOST_HINTS])
    if not len(proposal):
        return "No box was proposed. " + (advice or "Look for objects that it missed.")
    return advice or "Nothing stands out. Check the boxes, and look for missed objects."


def _place(left: float, top: float, right: float, bottom: float) -> str:
    """The ninth of the image in which a box's centre lies."""
    centre_x, centre_y = (left + right) / 2, (top + bottom) / 2
    row, column = min(int(3 * centre_y), 2), min(int(3 * centre_x), 2)
    return _PLACES[row][column]
