"""Takes label files that someone corrected in a pool's folder in as answers, and keeps a copy of every changed file."""

import json
import secrets
import sqlite3
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from boxvet.boxes import Boxes
from boxvet.console import note
from boxvet.files import write_file
from boxvet.formats.yolo_labels import boxes_of, parse_labels
from boxvet.labeling.pool.label_files import ChangedFile, LabelFiles
from boxvet.labeling.review.edits import Regions, as_regions, find_edits, has_same_place, is_unchanged
from boxvet.labeling.review.recording import append_events
from boxvet.labeling.review.rounds import add_request, has_request, history_of, labels_of, settle, shown_regions
from boxvet.labeling.review.states import SECOND_REVIEW
from boxvet.workspace import Workspace

ANNOTATOR = "edited by hand"
_COPIES_FOLDER = "edited"
_WHY = "Its label file was corrected by hand."
# More than this many changed files, if they are also most of the pool, are a script's work and no review.
_MOST_AT_ONCE = 20


class _NoAnswer(Exception):
    """Says why a changed file is only kept aside."""


def take_in_hand_edits(workspace: Workspace, pool: str, files: LabelFiles) -> int:
    """Returns how many files became answers. The caller holds the pool's lock, and then writes the folder anew."""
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
    with workspace.transaction():
        for file in changed:
            try:
                if is_script:
                    raise _NoAnswer("most of the pool changed at once, which looks like a script's work")
                _take_in(workspace, pool, file, files)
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
    if (member := _member(workspace, pool, image)) is None:
        return False
    if member["labels"] is not None and file.content == member["labels"].encode():
        return True
    earlier = [json.loads(event["regions"]) for event in history_of(workspace, pool, image) if event["regions"]]
    if has_request(workspace, pool, image, 0):
        earlier.append(shown_regions(workspace, pool, image, 0))
    return any(file.content == labels_of(regions).encode() for regions in earlier)


def _member(workspace: Workspace, pool: str, image: str) -> sqlite3.Row | None:
    query = """SELECT image, labels, regions FROM members
        LEFT JOIN (SELECT id, regions FROM review_events) ON id = members.answer WHERE pool = ? AND image = ?"""
    row: sqlite3.Row | None = workspace.db.execute(query, [pool, image]).fetchone()
    return row


def _take_in(workspace: Workspace, pool: str, file: ChangedFile, files: LabelFiles) -> None:
    member = _member(workspace, pool, file.name.removesuffix(".txt"))
    if member is None or member["labels"] is None:
        raise _NoAnswer("they are not the labels of an image that the folder holds")
    if not file.is_newer or not files.was_written_with(file.name, member["labels"]):
        raise _NoAnswer("they may be older than the image's latest answer")
    image, boxes = member["image"], _read_boxes(file, len(workspace.classes))

    was_proposed = has_request(workspace, pool, image, 0)
    proposal = shown_regions(workspace, pool, image, 0) if was_proposed else as_regions(boxes_of(member["labels"]))
    before = json.loads(member["regions"]) if member["regions"] else proposal
    after = _with_ids(boxes, before)
    if is_unchanged(before, after):
        raise _NoAnswer("they hold the same boxes as before")

    # As a second review, it replaces the earlier answers. Labels that came with an image become its proposal.
    round_number = add_request(workspace, pool, image, SECOND_REVIEW if was_proposed else "proposal", _WHY, before)
    now = datetime.now(UTC).isoformat(timespec="microseconds")
    event = {
        "pool": pool,
        "image": image,
        "round": round_number,
        "task": f"file {now}",
        "task_version": now,
        "answer": file.name,
        "answered_at": now,
        "annotator": ANNOTATOR,
        "seconds": None,
        "verdict": "accepted" if is_unchanged(proposal, after) else "corrected",
        "reason": "",
        "regions": json.dumps(after),
        "edits": json.dumps(find_edits(proposal, after)),
        "payload": json.dumps({"labels": file.content.decode()}),
    }
    append_events(workspace, [event])
    settle(workspace, pool, image)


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
    for row in boxes.to_rows():
        same_place = (name for name, old in unclaimed.items() if has_same_place(old, row))
        name = next(same_place, f"drawn{secrets.token_hex(4)}")
        unclaimed.pop(name, None)
        regions[name] = row
    return regions
