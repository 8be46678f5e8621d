"""Writes requests and answers into the ledger, and keeps each image's state in step with them."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from boxvet.formats.yolo_labels import format_labels
from boxvet.labeling.regions import Regions, as_boxes, find_edits
from boxvet.labeling.states import DECIDED, Answer, Request, resolve
from boxvet.labeling.studio.editor import parse_task_key
from boxvet.labeling.verdicts import Question, judge
from boxvet.workspace import Workspace

Json = dict[str, Any]

UNSENT_EDIT = "an edit was never sent with Update, so the submitted answer stands"
_WHY_AGAIN = {
    "conflict": "Two answers disagree, and one of them is shown. Yours decides.",
    "suspect": "An earlier answer could not be used: {reason}. Please review the image afresh.",
}


@dataclass
class Changes:
    """What a pull found."""

    answers: int = 0
    """New or edited, skips included."""
    withdrawn: int = 0
    foreign_tasks: int = 0
    """Tasks that are not about any image of this workspace."""
    warnings: Counter[str] = field(default_factory=Counter)


def add_request(workspace: Workspace, pool: str, image: str, cause: str, why: str, shown: Regions) -> None:
    """Put an image to the annotators, for the first time or again. Call inside a transaction."""
    workspace.db.execute(
        """INSERT INTO requests VALUES (
            :pool, :image, (SELECT count(*) FROM requests WHERE pool = :pool AND image = :image), :cause, :why,
            :shown, (SELECT coalesce(max(id), 0) FROM review_events))""",
        {"pool": pool, "image": image, "cause": cause, "why": why, "shown": json.dumps(shown)},
    )


def shown_regions(workspace: Workspace, pool: str, image: str, round_number: int) -> Regions:
    """Round 0 is the teacher's proposal."""
    query = "SELECT regions FROM requests WHERE pool = ? AND image = ? AND round = ?"
    return dict(json.loads(workspace.db.execute(query, [pool, image, round_number]).fetchone()[0]))


def identify(workspace: Workspace, task: Json) -> tuple[str, str, int] | None:
    """The pool, image and round that a task asks about, by the key that we put in its data."""
    if (key := parse_task_key(task)) is None:
        return None
    identity = (str(task["data"].get("pool")), *key)
    query = "SELECT 1 FROM requests WHERE pool = ? AND image = ? AND round = ?"
    return identity if workspace.db.execute(query, identity).fetchone() else None


def record_tasks(workspace: Workspace, tasks: Iterable[Json], users: Mapping[int, str], changes: Changes) -> None:
    """Take in whole tasks, from the API or from an export. Call inside a transaction."""
    class_ids = {name: index for index, name in enumerate(workspace.classes)}
    touched = set()
    for task in tasks:
        if (identity := identify(workspace, task)) is None:
            changes.foreign_tasks += 1
            continue
        if _record_task(workspace, task, identity, class_ids, users, changes):
            touched.add(identity[:2])
        if any(draft.get("annotation") for draft in task.get("drafts") or ()):
            changes.warnings[UNSENT_EDIT] += 1
    # Only now, so that answers which arrive together are weighed together.
    for pool, image in sorted(touched):
        settle(workspace, pool, image)


def _record_task(
    workspace: Workspace,
    task: Json,
    identity: tuple[str, str, int],
    class_ids: Mapping[str, int],
    users: Mapping[int, str],
    changes: Changes,
) -> bool:
    pool, image, round_number = identity
    annotations = {_name(annotation): annotation for annotation in task.get("annotations") or ()}
    times = [_moment(item["updated_at"]) for item in (task, *annotations.values())]
    place = {
        "pool": pool,
        "image": image,
        "round": round_number,
        "task": _name(task),
        "task_version": max(times),
    }
    known = {
        answer: event for answer, event in _latest_events(workspace, pool, image).items() if answer[0] == _name(task)
    }
    if any(event["task_version"] > place["task_version"] for event in known.values()):
        changes.warnings["a task is older than what was pulled before, and was ignored"] += 1
        return False

    events = []
    for name, annotation in sorted(annotations.items(), key=lambda item: _moment(item[1]["updated_at"])):
        last = known.get((_name(task), name))
        if last is None or last["answered_at"] < _moment(annotation["updated_at"]):
            size = workspace.db.execute("SELECT width, height FROM images WHERE id = ?", [image]).fetchone()
            proposal, shown = (shown_regions(workspace, pool, image, number) for number in (0, round_number))
            event = _answer_event(annotation, Question(proposal, shown, class_ids, *size), users)
            events.append(event | {"answer": name})
            changes.answers += 1
            if event["reason"] and event["verdict"] in DECIDED:
                changes.warnings[event["reason"]] += 1
    for (_, name), last in known.items():
        if name not in annotations and last["verdict"] != "withdrawn":
            blank = {
                "annotator": "",
                "seconds": None,
                "reason": "",
                "regions": None,
                "edits": "[]",
                "payload": "{}",
            }
            events.append(blank | {"answer": name, "answered_at": place["task_version"], "verdict": "withdrawn"})
            changes.withdrawn += 1
    workspace.db.executemany(
        """INSERT INTO review_events VALUES (NULL, :pool, :image, :round, :task, :task_version, :answer,
            :answered_at, :annotator, :seconds, :verdict, :reason, :regions, :edits, :payload)""",
        [place | event for event in events],
    )
    return bool(events)


def _answer_event(annotation: Json, question: Question, users: Mapping[int, str]) -> Json:
    verdict = judge(annotation, question)
    labelled = verdict.state in ("accepted", "corrected", "empty")
    return {
        "answered_at": _moment(annotation["updated_at"]),
        "annotator": _annotator(annotation, users),
        "seconds": annotation.get("lead_time"),
        "verdict": verdict.state,
        "reason": verdict.reason,
        "regions": None if verdict.regions is None else json.dumps(verdict.regions),
        "edits": json.dumps(find_edits(question.proposal, verdict.regions or {}) if labelled else []),
        "payload": json.dumps(annotation),
    }


def _annotator(annotation: Json, users: Mapping[int, str]) -> str:
    """Anyone can overwrite another's answer, and only `updated_by` shows it."""
    user = annotation.get("updated_by") or annotation.get("completed_by")
    if isinstance(user, dict):
        return str(user.get("email") or f"user {user.get('id')}")
    return users.get(user or 0, f"user {user}")


def _name(item: Json) -> str:
    """Ids start again on a new server, so the time of creation is part of a task's or an answer's name."""
    return f"{item['id']} {_moment(item['created_at'])}"


def _moment(timestamp: str) -> str:
    """In one spelling, so that times compare as text."""
    return datetime.fromisoformat(timestamp).astimezone(UTC).isoformat(timespec="microseconds")


def _latest_events(workspace: Workspace, pool: str, image: str) -> dict[tuple[str, str], sqlite3.Row]:
    events = workspace.db.execute(
        """SELECT id, task, task_version, answer, answered_at, verdict, regions, reason FROM review_events
        WHERE pool = ? AND image = ? ORDER BY id""",
        [pool, image],
    )
    return {(event["task"], event["answer"]): event for event in events}


def settle(workspace: Workspace, pool: str, image: str) -> None:
    """Work out an image's state, and queue it again if its answers conflict or are suspect."""
    query = "SELECT cause, after_event FROM requests WHERE pool = ? AND image = ? ORDER BY round"
    requests = [Request(*row) for row in workspace.db.execute(query, [pool, image])]
    answers = [
        Answer(event["id"], event["verdict"], json.loads(event["regions"] or "null"), event["reason"])
        for event in _latest_events(workspace, pool, image).values()
        if event["verdict"] != "withdrawn"
    ]
    outcome = resolve(requests, answers, workspace.config.review.agreement_iou)
    regions, reason = (outcome.answer.regions, outcome.answer.reason) if outcome.answer else (None, "")
    if outcome.ask_again:
        shown = shown_regions(workspace, pool, image, len(requests) - 1) if regions is None else regions
        add_request(workspace, pool, image, outcome.state, _WHY_AGAIN[outcome.state].format(reason=reason), shown)
    event = outcome.answer.event if outcome.answer and outcome.state in DECIDED else None
    labels = format_labels(as_boxes(regions or {}).tidied()[0]) if event and outcome.state != "rejected" else None
    workspace.db.execute(
        "UPDATE members SET state = ?, reason = ?, labels = ?, answer = ? WHERE pool = ? AND image = ?",
        [outcome.state, reason, labels, event, pool, image],
    )
