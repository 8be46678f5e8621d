"""What every source of boxes can do, and how its boxes get into the ledger."""

import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Protocol

from boxvet.boxes import Boxes
from boxvet.console import progress
from boxvet.labeling.maths.thresholds import LEAST_CONFIDENCE
from boxvet.workspace import LabelledImage, Workspace

_IMAGES_PER_COMMIT, _SECONDS_PER_COMMIT = 100, 15


class Proposer(Protocol):
    @property
    def id(self) -> int:
        """Its row in the ledger, under which its candidates are stored."""

    @property
    def taught(self) -> frozenset[str]:
        """The reviewed images that it has learnt from, on which it cannot be judged."""

    def propose(
        self, workspace: Workspace, images: Sequence[LabelledImage], conf: float
    ) -> Generator[tuple[int, Boxes]]:
        """Yield each image's index and its boxes down to confidence `conf`, in any order. The labels are not read."""


def candidates_of(
    workspace: Workspace,
    proposer: Proposer,
    images: Sequence[LabelledImage],
    title: str,
    conf: float = LEAST_CONFIDENCE,
) -> list[Boxes]:
    """In the order of the images. Nothing is stored."""
    predicted = {}
    with progress(title, len(images)) as advance:
        for index, boxes in proposer.propose(workspace, images, conf):
            predicted[index] = boxes
            advance(1)
    return [predicted[index] for index in range(len(images))]


def ensure_candidates(workspace: Workspace, proposer: Proposer, images: Sequence[LabelledImage]) -> None:
    """Store its candidates for the images that it has not seen. A command that is killed keeps what it had done."""
    seen = workspace.ledger.proposers.seen_among(proposer.id, [image.id for image in images])
    missing = [image for image in images if image.id not in seen]
    if not missing:
        return
    predictions = proposer.propose(workspace, missing, LEAST_CONFIDENCE)
    with progress("Proposing boxes", len(missing)) as advance, closing(predictions):
        for batch in in_commits(predictions):
            with workspace.transaction() as transaction:
                found = [(missing[index].id, boxes) for index, boxes in batch]
                transaction.proposers.store_candidates(proposer.id, found)
            advance(len(batch))


def in_commits[Item](results: Iterable[Item]) -> Iterator[list[Item]]:
    """Batches that are cut short by the clock, so that a slow proposer's first boxes do not wait for many more."""
    batch: list[Item] = []
    began = time.monotonic()
    for result in results:
        batch.append(result)
        if len(batch) == _IMAGES_PER_COMMIT or time.monotonic() - began > _SECONDS_PER_COMMIT:
            yield batch
            batch, began = [], time.monotonic()
    if batch:
        yield batch
