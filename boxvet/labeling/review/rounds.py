"""Keeps each image's state in step with what was asked and answered, and asks again where that settles nothing."""

import json
import sqlite3

from boxvet.boxes import Boxes
from boxvet.formats.yolo_labels import format_labels
from boxvet.labeling.review.edits import Regions
from boxvet.labeling.review.states import CHECK_ROUND, DECIDED, SECOND_REVIEW, Answer, Outcome, Request, resolve
from boxvet.workspace import Workspace

WITHDRAWN, RESTORED = "withdrawn", "restored"
_WHY_AGAIN = {
    "conflict": "Two answers disagree, and one of them is shown. Yours decides.",
    "suspect": "An earlier answer could not be used: {reason}. Please review the image afresh.",
}


def add_request(workspace: Workspace, pool: str, image: str, cause: str, why: str, shown: Regions) -> int:
    """Put an image to the annotators, for the first time or again, and return the round. Call inside a transaction."""
    inserted = workspace.db.execute(
        """INSERT INTO requests (pool, image, round, cause, why, regions, after_event) VALUES (
            :pool, :image, (SELECT count(*) FROM requests WHERE pool = :pool AND image = :image AND round >= 0),
            :cause, :why, :shown, (SELECT coalesce(max(id), 0) FROM review_events)) RETURNING round""",
        {"pool": pool, "image": image, "cause": cause, "why": why, "shown": json.dumps(shown)},
    ).fetchall()
    return int(inserted[0]["round"])


def has_request(workspace: Workspace, pool: str, image: str, round_number: int) -> bool:
    query = "SELECT 1 FROM requests WHERE pool = ? AND image = ? AND round = ?"
    return workspace.db.execute(query, [pool, image, round_number]).fetchone() is not None


def shown_regions(workspace: Workspace, pool: str, image: str, round_number: int) -> Regions:
    """Round 0 is the teacher's proposal."""
    query = "SELECT regions FROM requests WHERE pool = ? AND image = ? AND round = ?"
    return dict(json.loads(workspace.db.execute(query, [pool, image, round_number]).fetchone()[0]))


def history_of(workspace: Workspace, pool: str, image: str) -> list[sqlite3.Row]:
    query = "SELECT * FROM review_events WHERE pool = ? AND image = ? ORDER BY id"
    return workspace.db.execute(query, [pool, image]).fetchall()


def _live_answers(history: list[sqlite3.Row]) -> list[Answer]:
    first: dict[tuple[str, str], int] = {}
    latest, withdrawn = {}, {}
    for event in history:
        name = (event["task"], event["answer"])
        withdrawn[name] = event["verdict"] == WITHDRAWN
        if event["verdict"] not in (WITHDRAWN, RESTORED):
            first[name], latest[name] = first.get(name, event["id"]), event
    return [
        Answer(
            last["round"],
            first[name],
            last["id"],
            last["verdict"],
            json.loads(last["regions"] or "null"),
            last["reason"],
        )
        for name, last in latest.items()
        if not withdrawn[name]
    ]


def _asked_and_answered(workspace: Workspace, pool: str, image: str) -> tuple[list[Request], list[Answer]]:
    query = "SELECT round, cause, after_event FROM requests WHERE pool = ? AND image = ? AND round >= 0 ORDER BY round"
    history = [event for event in history_of(workspace, pool, image) if event["round"] != CHECK_ROUND]
    return [Request(*row) for row in workspace.db.execute(query, [pool, image])], _live_answers(history)


def before_second_review(workspace: Workspace, pool: str, image: str) -> Outcome:
    """What stands for a pending image until its second review comes."""
    requests, answers = _asked_and_answered(workspace, pool, image)
    return resolve(requests[:-1] or requests, answers, workspace.config.review.agreement_iou)


def shows_rejection(workspace: Workspace, pool: str, image: str, round_number: int) -> bool:
    """Whether the answer that a round starts from rejected the image."""
    if round_number <= 0:
        return False
    requests, answers = _asked_and_answered(workspace, pool, image)
    given_before = [answer for answer in answers if answer.first_event <= requests[round_number].after_event]
    start = resolve(requests[:round_number], given_before, workspace.config.review.agreement_iou).answer
    if start is None or start.regions is None:
        return shows_rejection(workspace, pool, image, round_number - 1)
    return start.verdict == "rejected"


def ask_again(workspace: Workspace, pool: str, image: str, why: str) -> None:
    """Open a new round, which starts from the answer that stands or else from what the last round showed."""
    requests, answers = _asked_and_answered(workspace, pool, image)
    outcome = resolve(requests, answers, workspace.config.review.agreement_iou)
    shown = outcome.answer.regions if outcome.answer else None
    if shown is None:
        shown = shown_regions(workspace, pool, image, len(requests) - 1)
    add_request(workspace, pool, image, outcome.state if outcome.state in _WHY_AGAIN else SECOND_REVIEW, why, shown)


def labels_of(regions: Regions) -> str:
    return format_labels(Boxes.tidy(regions.values())[0])


def settle(workspace: Workspace, pool: str, image: str) -> None:
    """Work out an image's state, and queue it again if its answers conflict or are suspect."""
    requests, answers = _asked_and_answered(workspace, pool, image)
    outcome = resolve(requests, answers, workspace.config.review.agreement_iou)
    regions, reason = (outcome.answer.regions, outcome.answer.reason) if outcome.answer else (None, "")
    if outcome.ask_again:
        ask_again(workspace, pool, image, _WHY_AGAIN[outcome.state].format(reason=reason))
    event = outcome.answer.event if outcome.answer and outcome.state in DECIDED else None
    labels = labels_of(regions or {}) if event and outcome.state != "rejected" else None
    workspace.db.execute(
        """UPDATE members SET state = ?, reason = ?, labels = ?, answer = ?
        WHERE pool = ? AND image = ? AND left_out = ''""",
        [outcome.state, reason, labels, event, pool, image],
    )
