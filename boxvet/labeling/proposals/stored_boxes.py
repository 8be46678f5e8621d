"""Brought boxes as a proposer: they are stored once, and then read from the ledger."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from boxvet.boxes import Boxes
from boxvet.files import printable
from boxvet.labeling.maths.thresholds import LEAST_CONFIDENCE
from boxvet.labeling.proposals.brought import Brought
from boxvet.labeling.proposals.lineup import add_brought
from boxvet.terms import ProposerKind
from boxvet.workspace import LabelledImage, Workspace

# The confidences that a layout's boxes get, as it is a request and no label. Both are enough to be shown at first.
# They differ because some generators heed only the first box, which reviews can then show.
_FIRST_REQUESTED, _LATER_REQUESTED = 0.6, 0.35
# Detectors that were run for scoring list hundreds of boxes for each image. Those below this are kept up to the limit.
_CONFIDENT, _MOST_UNSURE = 0.25, 300


@dataclass(frozen=True)
class BroughtBoxes:
    id: int
    taught: frozenset[str] = frozenset()

    def propose(
        self, workspace: Workspace, images: Sequence[LabelledImage], conf: float
    ) -> Generator[tuple[int, Boxes]]:
        stored = workspace.ledger.proposers.candidates(self.id, [image.id for image in images])
        for index, image in enumerate(images):
            yield index, stored.get(image.id, Boxes.from_rows())


def store_brought(workspace: Workspace, pool: str, path: Path, brought: Brought, conf: float | None) -> None:
    """Boxes that come from the same path again replace the earlier ones. If nothing differs, nothing changes."""
    least = min(conf or 1, LEAST_CONFIDENCE)
    given = {image: _as_candidates(boxes, brought.has_scores, least) for image, boxes in brought.boxes.items()}
    identity = {"pool": pool, "path": printable(str(path.resolve()))}
    with workspace.transaction() as transaction:
        proposer = transaction.proposers.find_or_add(ProposerKind.BROUGHT, f"brought in {brought.name}", identity)
        stored = transaction.proposers.candidates(proposer, list(given))
        changed = {image for image, boxes in given.items() if not _are_same(boxes, stored.get(image))}
        transaction.proposers.store_candidates(proposer, [(image, given[image]) for image in changed])
        transaction.prompts.store(pool, brought.prompts)
        awaiting = {member.image for member in transaction.members.without_proposal(pool)}
        add_brought(transaction, pool, proposer, outdates_proposals=not changed <= awaiting)


def _as_candidates(boxes: Boxes, has_scores: bool, least_confidence: float) -> Boxes:
    if not has_scores:
        return replace(boxes, scores=np.where(np.arange(len(boxes)) == 0, _FIRST_REQUESTED, _LATER_REQUESTED))
    boxes = boxes[np.argsort(-boxes.scores, kind="stable")]
    is_within_limit = (boxes.scores >= _CONFIDENT) | (np.arange(len(boxes)) < _MOST_UNSURE)
    return boxes[is_within_limit & (boxes.scores >= least_confidence)]


def _are_same(first: Boxes, second: Boxes | None) -> bool:
    return second is not None and first.to_rows() == second.to_rows()
