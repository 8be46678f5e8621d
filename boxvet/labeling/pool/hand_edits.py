"""Takes label files that someone corrected in a pool's folder in as answers, and keeps a copy of every changed file."""

import json
import secrets
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from boxvet.boxes import Boxes, Regions
from boxvet.console import note
from boxvet.files import write_file
from boxvet.formats.yolo_labels import boxes_of, parse_labels
from boxvet.labeling.pool.label_files import ChangedFile, LabelFiles
from boxvet.labeling.review.edits import as_regions, find_edits, has_same_place, is_unchanged, labels_of
from boxvet.labeling.review.rounds import update_review
from boxvet.labeling.review.tasks import as_moment
from boxvet.terms import Cause, RequestKey, State
from boxvet.workspace import Workspace
from boxvet.workspace.ledger import Transaction
from boxvet.workspace.ledger.tables.events import NewEvent
from boxvet.workspace.locks import PoolLock

ANNOTATOR = "edited by hand"
_COPIES_FOLDER = "edited"
_WHY = "Its label file was corrected by hand."
# More than this many changed files, if they are also most of the pool, are a script's work and no review.
_MOST_AT_ONCE = 20


class _NoAnswer(Exception):
    """Says why a changed file is only kept aside."""


def take_in_hand_edits(lock: PoolLock, files: LabelFiles) -> int:
    """Returns how many files became answers. The folder must then be written anew."""
    workspace, pool = lock.workspace, lock.pool
    if (deleted := files.deleted()) and len(files):
        note(
            f"{len(deleted)} label files were deleted from pools/{pool}, such as {deleted[0]}, and are written again. "
            f"To reject an image, send it for a second review with `boxvet requeue --pool {pool} IMAGE`."
        )
    changed = [file for file in files.changed if files.has_record or not _is_from_the_ledger(workspace, pool, file)]
    if not changed:
        return 0

    copies = Path("pools", pool, _COPIES_FOLDER, f"{datetime.now(UTC):%Y-%m-%d-%H%M%S}-{secrets.token_hex(2)}")
    for file in changed:
        write_file(workspace.root / copies / file.name, file.content)
    is_script = len(changed) > max(_MOST_AT_ONCE, len(files) / 2)
    taken, refusals = 0, Counter[str]()
    with workspace.transaction() as transaction:
        for file in changed:
            try:
                if is_script:
                    raise _NoAnswer("most of the pool changed at once, which looks like a script's work")
                _take_in(workspace, transaction, pool, file, files)
                taken += 1
            except _NoAnswer as refusal:
                refusals[str(refusal)] += 1

    if taken:
        note(f"{taken} label files that were corrected in pools/{pool} now count as answers. Copies are in {copies}.")
    for reason, count in refusals.items():
        note(f"{count} changed files in pools/{pool}/labels do not count, and were moved to {copies}: {reason}.")
    return taken


def _is_from_the_ledger(workspace: Workspace, pool: str, file: ChangedFile) -> bool:
    """For a folder with no record of what was written: whether the file holds labels that its image has or had."""
    image = file.name.removesuffix(".txt")
    ledger, first_review = workspace.ledger, RequestKey(pool, image)
    if (member := ledger.members.find(pool, image)) is None:
        return False
    if member.labels is not None and file.content == member.labels.encode():
        return True
    earlier = [event.regions for event in ledger.events.of_image(pool, image) if event.regions is not None]
    if ledger.requests.has(first_review):
        earlier.append(ledger.requests.shown(first_review))
    return any(file.content == labels_of(regions).encode() for regions in earlier)


def _take_in(workspace: Workspace, transaction: Transaction, pool: str, file: ChangedFile, files: LabelFiles) -> None:
    member = transaction.members.find(pool, file.name.removesuffix(".txt"))
    if member is None or member.labels is None:
        raise _NoAnswer("they are not the labels of an image that the folder holds")
    if not file.is_newer or not files.was_written_with(file.name, member.labels):
        raise _NoAnswer("they may be older than the image's latest answer")
    boxes = _read_boxes(file, len(workspace.classes))

    first_review = RequestKey(pool, member.image)
    was_proposed = transaction.requests.has(first_review)
    proposal = transaction.requests.shown(first_review) if was_proposed else as_regions(boxes_of(member.labels))
    before = proposal
    if member.answer:
        before = transaction.events.get(member.answer).regions or {}
    after = _with_ids(boxes, before)
    if is_unchanged(before, after):
        raise _NoAnswer("they hold the same boxes as before")

    # As a second review, it replaces the earlier answers. Labels that came with an image become its proposal.
    cause = Cause.SECOND_REVIEW if was_proposed else Cause.PROPOSAL
    now = as_moment(datetime.now(UTC))
    event = NewEvent(
        transaction.requests.add_round(pool, member.image, cause, _WHY, before),
        task=f"file {now}",
        task_version=now,
        answer=file.name,
        answered_at=now,
        verdict=State.ACCEPTED if is_unchanged(proposal, after) else State.CORRECTED,
        annotator=ANNOTATOR,
        regions=after,
        edits=find_edits(proposal, after),
        payload=json.dumps({"labels": file.content.decode()}),
    )
    transaction.events.append([event])
    update_review(workspace, transaction, pool, member.image)


def _read_boxes(file: ChangedFile, class_count: int) -> Boxes:
    try:
        rows, problems, _ = parse_labels(file.content.decode("utf-8-sig"), class_count)
    except UnicodeDecodeError:
        raise _NoAnswer("they are not UTF-8 text") from None
    if problems:
        raise _NoAnswer(f"{file.name}, {problems[0]}")
    boxes, _ = Boxes.tidy(rows)
    if not len(boxes):
        raise _NoAnswer("they hold no box, as a full disk or a power cut can also leave them")
    return boxes


def _with_ids(boxes: Boxes, before: Regions) -> Regions:
    """A box keeps the id of one that it has not moved from, so that the ledger can say what was changed."""
    unclaimed, regions = dict(before), {}
    for box in as_regions(boxes).values():
        same_place = (name for name, old in unclaimed.items() if has_same_place(old, box))
        name = next(same_place, f"drawn{secrets.token_hex(4)}")
        unclaimed.pop(name, None)
        regions[name] = box
    return regions
