"""Certifies a pool's unseen images while its sample bears that out, and takes that back when it does not."""

import json
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from boxvet.boxes import Boxes, Integers
from boxvet.console import note
from boxvet.formats.yolo_labels import format_labels
from boxvet.labeling.maths.bound import Flags, allowed_wrong, level, worth_certifying
from boxvet.labeling.maths.classes import HeldBack, class_error, held_back_classes
from boxvet.labeling.policy.queue import set_queue
from boxvet.labeling.policy.sample_answers import Listed, sample_row
from boxvet.labeling.pool.contents import state_counts
from boxvet.labeling.proposals.proposals import PROPOSED
from boxvet.labeling.review.reviewers import catch_rate
from boxvet.labeling.review.states import OPEN
from boxvet.shuffle import shuffle_key
from boxvet.workspace import Workspace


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
    row = sample_row(workspace, pool)
    return Bound(**json.loads(row["standing"])) if row and row["standing"] else None


def is_outdated(workspace: Workspace, pool: str) -> bool:
    """Whether the bound was last judged by another definition of a right box, or with no regard to classes."""
    row = sample_row(workspace, pool)
    if not row or not row["standing"]:
        return False
    standing = json.loads(row["standing"])
    return "held_back" not in standing or bool(standing["wrong_iou"] != workspace.policy(pool).wrong_iou)


def certify(workspace: Workspace, pool: str, listed: Listed | None, is_replanned: bool = False) -> bool:
    """Call inside a transaction. With no sample, no image stays certified.

    Returns whether it changed the queue, to have the classes that are held back reviewed in a random order.
    """
    was_certified, before = bool(state_counts(workspace, pool)["certified"]), current_bound(workspace, pool)
    if listed is None:
        _record(workspace, pool, set(), None)
        return False
    policy, sample = workspace.policy(pool), listed.sample
    risk = level(policy.confidence, listed.number)
    most_wrong = sample.most_wrong(risk)
    held_back = _held_back(workspace, pool, listed, risk)
    is_held_back = np.zeros(len(listed.images), dtype=bool)
    for held in held_back:
        is_held_back[held.places] = True

    coverable = [listed.images[place] for place in np.flatnonzero(sample.unseen & ~is_held_back)]
    is_worth_it = worth_certifying(len(coverable), allowed_wrong(policy.max_error, listed.usable), listed.usable)
    is_met = most_wrong <= listed.allowed(policy.max_error)
    covered = set(coverable) if is_met and (was_certified or is_worth_it) else set()
    standing = _standing(workspace, pool, listed, len(covered), most_wrong, held_back)
    _record(workspace, pool, covered, standing)
    if not covered:
        return False
    query = "UPDATE samples SET certified_at = coalesce(certified_at, settled) WHERE pool = ?"
    workspace.db.execute(query, [pool])
    is_queued = was_certified and before and not is_replanned and standing.held_back.keys() <= before.held_back.keys()
    if is_queued or not held_back:
        return False
    order, _ = _order_of_class_tests(workspace, pool, listed)
    set_queue(workspace, pool, [listed.images[place] for place in order[is_held_back[order]]])
    return True


def _order_of_class_tests(workspace: Workspace, pool: str, listed: Listed) -> tuple[Integers, Flags]:
    """The list's places in the order in which classes are tested, and which places count as draws.

    That is the list itself until it gives a certificate. What was not final by then follows in a shuffle of its own,
    so that reviewing only some classes reveals nothing about the order of the list.
    """
    row, count = sample_row(workspace, pool), len(listed.images)
    assert row
    start = count if row["certified_at"] is None else row["certified_at"]
    seed = f"classes {workspace.id} {pool} {listed.number}"
    shuffled = sorted(range(start, count), key=lambda place: shuffle_key(listed.images[place], seed))
    order = np.array([*range(start), *shuffled], dtype=np.int64)
    return order, listed.sample.drawn | (np.arange(count) >= start)


def _held_back(workspace: Workspace, pool: str, listed: Listed, risk: float) -> list[HeldBack]:
    row, max_error = sample_row(workspace, pool), workspace.policy(pool).max_error
    assert row
    if len(workspace.classes) == 1:
        return []
    order, drawn = _order_of_class_tests(workspace, pool, listed)
    # A shuffle never changes, so all of it is final.
    settled = listed.sample.settled if row["certified_at"] is None else len(order)
    sample = replace(listed.sample, drawn=drawn, settled=settled)
    return held_back_classes(sample, listed.classes, order, listed.allowed(max_error), class_error(max_error), risk)


def _standing(
    workspace: Workspace, pool: str, listed: Listed, certified: int, most_wrong: int, held_back: list[HeldBack]
) -> Bound:
    row, policy, counts = sample_row(workspace, pool), workspace.policy(pool), state_counts(workspace, pool)
    assert row
    sample, unseen = listed.sample, int(listed.sample.unseen.sum())
    for_classes = sum(held.reviews_left for held in held_back)
    if certified:
        spared = max(certified, unseen - for_classes)
    else:
        spared = min(row["expected_unseen"], unseen - max(for_classes, 1))
    allowed = allowed_wrong(policy.max_error, listed.usable)
    too_weak = not certified and not worth_certifying(spared, allowed, listed.usable)
    undecided = sum(counts[state] for state in (*OPEN, "certified"))
    return Bound(
        max_error=policy.max_error,
        confidence=policy.confidence,
        wrong_iou=policy.wrong_iou,
        certified=certified,
        error_at_most=most_wrong / listed.usable if listed.usable else None,
        draws=int((sample.drawn & (sample.right | sample.wrong)).sum()),
        wrong_draws=int((sample.drawn & sample.wrong).sum()),
        reviews_left=undecided if too_weak else undecided - spared,
        too_weak=too_weak,
        provided=counts["provided"],
        catch_rate=catch_rate(workspace, pool),
        held_back={workspace.classes[held.class_id]: held.unseen for held in held_back},
        overlooked=[workspace.classes[class_id] for class_id, found in listed.overlooked.items() if found < allowed],
    )


def _record(workspace: Workspace, pool: str, covered: set[str], standing: Bound | None) -> None:
    _mark_certified(workspace, pool, covered)
    stored = json.dumps(asdict(standing)) if standing else None
    workspace.db.execute("UPDATE samples SET standing = ? WHERE pool = ?", [stored, pool])


def _mark_certified(workspace: Workspace, pool: str, images: set[str]) -> None:
    db = workspace.db
    before = {
        image for (image,) in db.execute("SELECT image FROM members WHERE pool = ? AND state = 'certified'", [pool])
    }
    if before and not images:
        note(f"The certificate of {pool} no longer stands, so its unseen images await review again.")
    changes: list[tuple[str, str | None, str]] = [("pending", None, image) for image in before - images]
    for image in images - before:
        query = f"SELECT regions FROM {PROPOSED} WHERE members.pool = ? AND members.image = ?"
        regions = json.loads(db.execute(query, [pool, image]).fetchone()[0])
        changes.append(("certified", format_labels(Boxes.tidy(regions.values())[0]), image))
    db.executemany(
        "UPDATE members SET state = ?, labels = ? WHERE image = ? AND pool = ?", [(*row, pool) for row in changes]
    )
