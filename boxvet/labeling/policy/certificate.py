"""Certifies a pool's unseen images while its sample bears that out, and takes that back when it does not."""

from dataclasses import asdict, dataclass, field, replace

import numpy as np

from boxvet.boxes import Integers
from boxvet.console import note
from boxvet.labeling.maths.bound import allowed_wrong, level, worth_certifying
from boxvet.labeling.maths.classes import HeldBack, class_error, held_back_classes
from boxvet.labeling.policy.queue import set_queue
from boxvet.labeling.policy.sample_answers import SampleProgress
from boxvet.labeling.review.edits import labels_of
from boxvet.labeling.review.reviewers import catch_rate
from boxvet.shuffle import shuffle_key
from boxvet.terms import OPEN, Handling, RequestKey, State
from boxvet.workspace import Workspace
from boxvet.workspace.ledger import Transaction


@dataclass(frozen=True)
class Bound:
    max_error: float
    confidence: float
    wrong_iou: float
    certified: int
    error_at_most: float | None
    """The share of the pool's images that could be wrong if the audit stopped now."""
    draws: int
    wrong_draws: int
    """Of the random draws that were decided."""
    reviews_left: int
    """A forecast."""
    too_weak: bool
    """The forecast is that no certificate will come."""
    provided: int
    """Images that came with labels, which the bound is not about."""
    catch_rate: float | None
    """The share of planted faults that reviewers caught. The bound covers only what they would catch."""
    held_back: dict[str, int] = field(default_factory=dict)
    """The classes that reviews have not shown the teacher to handle, each with its number of unseen images."""
    overlooked: list[str] = field(default_factory=list)
    """The classes that the teacher mostly misses, for whose sake fewer unseen images may be wrong."""


def current_bound(workspace: Workspace, pool: str) -> Bound | None:
    """As of the last pull. None unless the pool has asked for one."""
    record = workspace.ledger.samples.find(pool)
    return Bound(**record.standing) if record and record.standing else None


def is_judged_by_old_rules(workspace: Workspace, pool: str) -> bool:
    """Whether the bound was last judged by another definition of a right box, or with no regard to classes."""
    record = workspace.ledger.samples.find(pool)
    if not record or not record.standing:
        return False
    return "held_back" not in record.standing or record.standing["wrong_iou"] != workspace.policy(pool).wrong_iou


def revoke_certificate(transaction: Transaction, pool: str) -> None:
    """For a pool that asks for no bound."""
    _mark_certified(transaction, pool, set())
    transaction.samples.set_standing(pool, None)


def certify(
    workspace: Workspace, transaction: Transaction, pool: str, progress: SampleProgress, is_replanned: bool
) -> bool:
    """Returns whether it changed the queue, to have the classes that are held back reviewed in a random order."""
    was_certified = bool(transaction.members.state_counts(pool)[State.CERTIFIED])
    bound_before = current_bound(workspace, pool)
    policy = workspace.policy(pool)
    risk = level(policy.confidence, progress.record.number)
    most_wrong = progress.sample.most_wrong(risk)
    held_back = _held_back(workspace, pool, progress, risk)
    is_held_back = np.zeros(len(progress.images), dtype=bool)
    for held in held_back:
        is_held_back[held.places] = True

    certifiable = [progress.images[place] for place in np.flatnonzero(progress.sample.unseen & ~is_held_back)]
    is_worth_it = worth_certifying(len(certifiable), allowed_wrong(policy.max_error, progress.usable), progress.usable)
    is_met = most_wrong <= progress.allowed(policy.max_error)
    covered = set(certifiable) if is_met and (was_certified or is_worth_it) else set()
    bound = _standing(workspace, pool, progress, len(covered), most_wrong, held_back)
    _mark_certified(transaction, pool, covered)
    transaction.samples.set_standing(pool, asdict(bound))
    if not covered:
        return False

    transaction.samples.note_certificate(pool)
    has_no_new_class = bound_before and bound.held_back.keys() <= bound_before.held_back.keys()
    is_queued_already = was_certified and has_no_new_class and not is_replanned
    if is_queued_already or not held_back:
        return False
    certified_at = progress.record.settled if progress.record.certified_at is None else progress.record.certified_at
    order = _order_of_class_tests(workspace, pool, progress, shuffled_from=certified_at)
    set_queue(transaction, pool, [progress.images[place] for place in order[is_held_back[order]]])
    return True


def _order_of_class_tests(workspace: Workspace, pool: str, progress: SampleProgress, shuffled_from: int) -> Integers:
    """The list's places in the order in which classes are tested.

    That is the list itself until it gives a certificate. What was not final by then follows in a shuffle of its own,
    so that reviewing only some classes reveals nothing about the order of the list.
    """
    seed = f"classes {workspace.id} {pool} {progress.record.number}"
    places = range(len(progress.images))
    shuffled = sorted(places[shuffled_from:], key=lambda place: shuffle_key(progress.images[place], seed))
    return np.array([*places[:shuffled_from], *shuffled], dtype=np.int64)


def _held_back(workspace: Workspace, pool: str, progress: SampleProgress, risk: float) -> list[HeldBack]:
    if len(workspace.classes) == 1:
        return []
    sample, count = progress.sample, len(progress.images)
    order = np.arange(count)
    if (certified_at := progress.record.certified_at) is not None:
        order = _order_of_class_tests(workspace, pool, progress, shuffled_from=certified_at)
        # Each place in a shuffle is a draw. And a shuffle never changes, so all of it is final.
        sample = replace(sample, drawn=sample.drawn | (np.arange(count) >= certified_at), settled=count)
    max_error = workspace.policy(pool).max_error
    return held_back_classes(sample, progress.classes, order, progress.allowed(max_error), class_error(max_error), risk)


def _standing(
    workspace: Workspace,
    pool: str,
    progress: SampleProgress,
    certified: int,
    most_wrong: int,
    held_back: list[HeldBack],
) -> Bound:
    policy, sample = workspace.policy(pool), progress.sample
    counts = workspace.ledger.members.state_counts(pool)
    unseen = int(sample.unseen.sum())
    reviews_for_classes = sum(held.reviews_left for held in held_back)
    if certified:
        spared = max(certified, unseen - reviews_for_classes)
    else:
        spared = min(progress.record.expected_unseen, unseen - max(reviews_for_classes, 1))
    allowed = allowed_wrong(policy.max_error, progress.usable)
    too_weak = not certified and not worth_certifying(spared, allowed, progress.usable)
    undecided = sum(counts[state] for state in (*OPEN, State.CERTIFIED))
    return Bound(
        max_error=policy.max_error,
        confidence=policy.confidence,
        wrong_iou=policy.wrong_iou,
        certified=certified,
        error_at_most=most_wrong / progress.usable if progress.usable else None,
        draws=int((sample.drawn & (sample.right | sample.wrong)).sum()),
        wrong_draws=int((sample.drawn & sample.wrong).sum()),
        reviews_left=undecided if too_weak else undecided - spared,
        too_weak=too_weak,
        provided=counts[State.PROVIDED],
        catch_rate=catch_rate(workspace, pool),
        held_back={workspace.classes[held.class_id]: held.unseen for held in held_back},
        overlooked=[workspace.classes[class_id] for class_id, found in progress.overlooked.items() if found < allowed],
    )


def _mark_certified(transaction: Transaction, pool: str, images: set[str]) -> None:
    """Make exactly these images the certified ones."""
    before = transaction.members.ids(pool, [State.CERTIFIED])
    if before and not images:
        note(f"The certificate of {pool} no longer stands, so its unseen images await review again.")
    transaction.members.set_handling(pool, before - images, Handling.AS_REVIEWED)
    labels = {image: labels_of(transaction.requests.shown(RequestKey(pool, image))) for image in images - before}
    transaction.members.certify(pool, labels)
