"""Reads what reviewers have answered about the list of images behind a pool's error bound."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.maths.bound import Sample, allowed_wrong, settled_length
from boxvet.labeling.maths.classes import ImageClasses, overlooked_classes, reviewed_classes
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.labeling.policy.certifiable import certifiable_images
from boxvet.labeling.review.edits import as_boxes, labels_of
from boxvet.labeling.review.rounds import before_second_review
from boxvet.terms import DECIDED, LABELLED, State
from boxvet.workspace import Workspace
from boxvet.workspace.ledger import Ledger, Transaction
from boxvet.workspace.ledger.tables.samples import SampleEntry, SampleRecord

# So many unseen entries may be open in someone's editor, and so are never planned anew.
_TASKS_IN_HAND, _PER_ANNOTATOR = 10, 3


@dataclass(frozen=True)
class SampleProgress:
    """A pool's sample as it stands."""

    record: SampleRecord
    images: list[str]
    classes: list[ImageClasses]
    sample: Sample
    usable: int
    """How many images the pool would have if the unseen ones were certified."""
    certifiable_count: int
    """How many of the pool's images a certificate could cover, in the list or not."""

    @property
    def unseen(self) -> list[str]:
        return [self.images[index] for index in np.flatnonzero(self.sample.unseen)]

    @cached_property
    def overlooked(self) -> dict[int, int]:
        return overlooked_classes(self.classes)

    def allowed(self, max_error: float) -> int:
        """How many unseen images may be wrong.

        Each could hide a class that the teacher overlooks, so no more than the reviewed images that have that class.
        """
        return min([allowed_wrong(max_error, self.usable), *self.overlooked.values()])


def count_reviewed_usable(workspace: Workspace, pool: str) -> int:
    counts = workspace.ledger.members.state_counts(pool)
    return counts[State.ACCEPTED] + counts[State.CORRECTED]


def note_sample_progress(workspace: Workspace, transaction: Transaction, pool: str) -> SampleProgress | None:
    """Read the sample, and store how much of it has become final and whether it has been used."""
    progress = read_sample(workspace, pool)
    if progress:
        transaction.samples.set_progress(pool, progress.record.settled, progress.record.is_used)
    return progress


def read_sample(workspace: Workspace, pool: str) -> SampleProgress | None:
    ledger = workspace.ledger
    if (record := ledger.samples.find(pool)) is None:
        return None
    least_iou = workspace.policy(pool).wrong_iou
    certifiable = certifiable_images(workspace, pool)
    entries = ledger.samples.entries(pool)

    flags, classes = [], []
    usable = count_reviewed_usable(workspace, pool)
    for entry in entries:
        state, labels = entry.state, entry.labels
        if state is State.PENDING and entry.was_asked_again:
            # Until its second review comes, its first answer counts.
            earlier = before_second_review(workspace, pool, entry.image)
            state = earlier.state
            labels = labels_of(earlier.answer.regions or {}) if earlier.answer else None
            usable += state in LABELLED
        judged = _judge_classes(ledger, entry, state, labels, least_iou)
        is_wrong = state is State.REJECTED or bool(judged.wrong) or not judged.true <= judged.proposed
        is_right = state in DECIDED and not is_wrong
        is_unseen = entry.has_same_proposal and entry.image in certifiable
        flags.append((entry.is_drawn, is_right, is_wrong, is_unseen))
        classes.append(judged)
    drawn, right, wrong, unseen = np.array(flags, dtype=bool).reshape(-1, 4).T

    settled = record.settled
    if annotators := ledger.events.count_annotators(pool):
        settled = max(settled, settled_length(unseen, _TASKS_IN_HAND + _PER_ANNOTATOR * annotators))
    has_answered_draw = bool((drawn & (right | wrong)).any())
    return SampleProgress(
        record._replace(settled=settled, is_used=record.is_used or has_answered_draw),
        [entry.image for entry in entries],
        classes,
        Sample(drawn, right, wrong, unseen, settled, record.stake),
        usable=usable + int(unseen.sum()),
        certifiable_count=len(certifiable),
    )


def _judge_classes(
    ledger: Ledger, entry: SampleEntry, state: State | None, labels: str | None, least_iou: float
) -> ImageClasses:
    proposed = entry.proposed_classes
    if state not in DECIDED:
        return ImageClasses(proposed)
    if state is State.REJECTED:
        return ImageClasses(proposed, wrong=proposed)
    if state is State.ACCEPTED and entry.has_same_proposal:
        return ImageClasses(proposed, true=proposed)
    picture = ledger.images.get(entry.image)
    tolerance = Tolerance(least_iou, (picture.width, picture.height))
    return reviewed_classes(as_boxes(entry.regions), boxes_of(labels or ""), tolerance)
