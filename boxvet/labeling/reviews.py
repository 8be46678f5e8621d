"""Writes requests and answers into the ledger, and keeps each image's state in step with them."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from boxvet.boxes import Boxes
from boxvet.formats.yolo_labels import format_labels
from boxvet.labeling.proposals import go_back_to_shown
from boxvet.labeling.regions import Regions, find_edits
from boxvet.labeling.states import CHECK_ROUND, DECIDED, OPEN, Answer, Outcome, Request, resolve
from boxvet.labeling.studio.editor import parse_task_key
from boxvet.labeling.verdicts import Question, judge
from boxvet.workspace import Workspace

Json = dict[str, Any]

UNSENT_EDIT = "an edit was never sent with Update, so the submitted answer stands"
_WITHDRAWN, _RESTORED = "withdrawn", "restored"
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
        """INSERT INTO requests (pool, image, round, cause, why, regions, after_event) VALUES (
            :pool, :image, (SELECT count(*) FROM requests WHERE pool = :pool AND image = :image AND round >= 0),
            :cause, :why, :shown, (SELECT coalesce(max(id), 0) FROM review_events))""",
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


def record_tasks(
    workspace: Workspace, tasks: Iterable[Json], changes: Changes, users: Mapping[int, str], live: bool
) -> None:
    """Take in whole tasks, `live` from the server or else from an export. Call inside a transaction."""
    class_ids = {name: index for index, name in enumerate(workspace.classes)}
    touched = set()
    for task in tasks:
        if (identity := identify(workspace, task)) is None:
            changes.foreign_tasks += 1
            continue
        if events := _new_events(workspace, task, identity, class_ids, changes, users, live):
            _append(workspace, events)
            if identity[2] != CHECK_ROUND:
                touched.add(identity[:2])
        if any(draft.get("annotation") for draft in task.get("drafts") or ()):
            changes.warnings[UNSENT_EDIT] += 1
    # Only now, so that answers which arrive together are weighed together.
    for pool, image in sorted(touched):
        settle(workspace, pool, image)


def _new_events(
    workspace: Workspace,
    task: Json,
    identity: tuple[str, str, int],
    class_ids: Mapping[str, int],
    changes: Changes,
    users: Mapping[int, str],
    live: bool,
) -> list[Json]:
    pool, image, round_number = identity
    annotations = {_name(annotation): annotation for annotation in task.get("annotations") or ()}
    version = max(_moment(item["updated_at"]) for item in (task, *annotations.values()))
    place = {"pool": pool, "image": image, "round": round_number, "task": _name(task), "task_version": version}
    all_history = _history(workspace, pool, image)
    history = [event for event in all_history if event["task"] == place["task"]]
    # An old export, or a server that was restored from a backup or whose clock went back, deletes nothing.
    outdated = any(event["task_version"] > version for event in history)
    if outdated and not live:
        changes.warnings["a task is older than what was pulled before, and was ignored"] += 1
        return []

    if annotations and round_number == 0 and all(event["round"] == CHECK_ROUND for event in all_history):
        go_back_to_shown(workspace, pool, image, task, next(iter(annotations.values())))
    events = []
    seen = {(event["answer"], event["answered_at"]) for event in history}
    for name, annotation in sorted(annotations.items(), key=lambda item: _moment(item[1]["updated_at"])):
        if (name, _moment(annotation["updated_at"])) not in seen:
            size = workspace.db.execute("SELECT width, height FROM images WHERE id = ?", [image]).fetchone()
            proposal, shown = (
                shown_regions(workspace, pool, image, number) for number in (min(round_number, 0), round_number)
            )
            event = _answer_event(annotation, Question(proposal, shown, class_ids, *size), users)
            events.append(place | event | {"answer": name})
            changes.answers += 1
            if event["reason"] and event["verdict"] in DECIDED:
                changes.warnings[event["reason"]] += 1
    for name, last in {event["answer"]: event for event in history}.items():
        if not outdated and name not in annotations and last["verdict"] not in (_WITHDRAWN, _RESTORED):
            events.append(place | _mark(_WITHDRAWN, version) | {"answer": name})
            changes.withdrawn += 1
        elif live and name in annotations and last["verdict"] == _WITHDRAWN:
            # The server was restored from a backup.
            events.append(place | _mark(_RESTORED, version) | {"answer": name})
            changes.answers += 1
    return events


def _mark(verdict: str, moment: str) -> Json:
    blank = {"annotator": "", "seconds": None, "reason": "", "regions": None, "edits": "[]", "payload": "{}"}
    return blank | {"verdict": verdict, "answered_at": moment}


def _append(workspace: Workspace, events: Iterable[Json]) -> None:
    workspace.db.executemany(
        """INSERT INTO review_events VALUES (NULL, :pool, :image, :round, :task, :task_version, :answer,
            :answered_at, :annotator, :seconds, :verdict, :reason, :regions, :edits, :payload)""",
        events,
    )


def restore_deleted(workspace: Workspace, pool: str) -> int:
    """Undo the withdrawals of answers about images that are open. Call inside a transaction."""
    count, now = 0, datetime.now(UTC).isoformat(timespec="microseconds")
    query = f"SELECT image FROM members WHERE pool = ? AND state IN {OPEN}"
    for (image,) in workspace.db.execute(query, [pool]).fetchall():
        last = {(event["task"], event["answer"]): event for event in _history(workspace, pool, image)}
        if withdrawn := [event for event in last.values() if event["verdict"] == _WITHDRAWN]:
            _append(workspace, [dict(event) | _mark(_RESTORED, now) for event in withdrawn])
            settle(workspace, pool, image)
            count += len(withdrawn)
    return count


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


def _history(workspace: Workspace, pool: str, image: str) -> list[sqlite3.Row]:
    query = "SELECT * FROM review_events WHERE pool = ? AND image = ? ORDER BY id"
    return workspace.db.execute(query, [pool, image]).fetchall()


def _live_answers(history: list[sqlite3.Row]) -> list[Answer]:
    first: dict[tuple[str, str], int] = {}
    latest, withdrawn = {}, {}
    for event in history:
        name = (event["task"], event["answer"])
        withdrawn[name] = event["verdict"] == _WITHDRAWN
        if event["verdict"] not in (_WITHDRAWN, _RESTORED):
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
    history = [event for event in _history(workspace, pool, image) if event["round"] != CHECK_ROUND]
    return [Request(*row) for row in workspace.db.execute(query, [pool, image])], _live_answers(history)


def before_second_review(workspace: Workspace, pool: str, image: str) -> Outcome:
    """What stands for a pending image until its second review comes."""
    requests, answers = _asked_and_answered(workspace, pool, image)
    return resolve(requests[:-1] or requests, answers, workspace.config.review.agreement_iou)


def settle(workspace: Workspace, pool: str, image: str) -> None:
    """Work out an image's state, and queue it again if its answers conflict or are suspect."""
    requests, answers = _asked_and_answered(workspace, pool, image)
    outcome = resolve(requests, answers, workspace.config.review.agreement_iou)
    regions, reason = (outcome.answer.regions, outcome.answer.reason) if outcome.answer else (None, "")
    if outcome.ask_again:
        shown = shown_regions(workspace, pool, image, len(requests) - 1) if regions is None else regions
        add_request(workspace, pool, image, outcome.state, _WHY_AGAIN[outcome.state].format(reason=reason), shown)
    event = outcome.answer.event if outcome.answer and outcome.state in DECIDED else None
    labels = format_labels(Boxes.tidy((regions or {}).values())[0]) if event and outcome.state != "rejected" else None
    workspace.db.execute(
        "UPDATE members SET state = ?, reason = ?, labels = ?, answer = ? WHERE pool = ? AND image = ?",
        [outcome.state, reason, labels, event, pool, image],
    )
