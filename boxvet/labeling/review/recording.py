"""Writes answers into the ledger, as review events."""

import json
import sqlite3
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from boxvet.formats.label_studio import is_rejected_by_reviewer
from boxvet.labeling.proposals.proposals import go_back_to_shown
from boxvet.labeling.review.edits import find_edits
from boxvet.labeling.review.judging import Question, judge
from boxvet.labeling.review.recovery import recover_request
from boxvet.labeling.review.rounds import (
    RESTORED,
    WITHDRAWN,
    has_request,
    history_of,
    settle,
    shown_regions,
    shows_rejection,
)
from boxvet.labeling.review.states import CHECK_ROUND, OPEN
from boxvet.labeling.studio.client import Json
from boxvet.labeling.studio.editor import parse_task_key
from boxvet.workspace import Workspace

UNSENT_EDIT = "an edit was never sent with Update, so the submitted answer stands"


@dataclass
class Changes:
    """What a pull found."""

    answers: int = 0
    """New or edited, skips included."""
    withdrawn: int = 0
    foreign_tasks: int = 0
    """Tasks that are not about any image of this workspace."""
    warnings: Counter[str] = field(default_factory=Counter)


def identify(workspace: Workspace, task: Json) -> tuple[str, str, int] | None:
    """The pool, image and round that a task asks about, by the key that we put in its data."""
    if (key := parse_task_key(task)) is None:
        return None
    identity = (str(task["data"].get("pool")), *key)
    return identity if has_request(workspace, *identity) else None


def record_tasks(
    workspace: Workspace,
    tasks: Iterable[Json],
    changes: Changes,
    users: Mapping[int, str],
    live: bool,
    without_picture: Container[int] = (),
) -> None:
    """Take in whole tasks, `live` from the server or else from an export. Call inside a transaction.

    `without_picture` has the ids of tasks whose picture the server does not serve.
    """
    touched = set()
    for task in tasks:
        known = identify(workspace, task)
        if not known:
            recover_request(workspace, task)
        identity = known or identify(workspace, task)
        if identity is None:
            changes.foreign_tasks += 1
            continue
        events = _new_events(workspace, task, identity, changes, users, live, task["id"] not in without_picture)
        append_events(workspace, events)
        if (events or not known) and identity[2] != CHECK_ROUND:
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
    changes: Changes,
    users: Mapping[int, str],
    live: bool,
    picture_is_served: bool,
) -> list[Json]:
    pool, image, round_number = identity
    annotations = {_name(annotation): annotation for annotation in task.get("annotations") or ()}
    version = max(_moment(item["updated_at"]) for item in (task, *annotations.values()))
    place = {"pool": pool, "image": image, "round": round_number, "task": _name(task), "task_version": version}
    all_history = history_of(workspace, pool, image)
    history = [event for event in all_history if event["task"] == place["task"]]
    # An old export, or a server that was restored from a backup or whose clock went back, deletes nothing.
    outdated = any(event["task_version"] > version for event in history)
    if outdated and not live:
        changes.warnings["a task is older than what was pulled before, and was ignored"] += 1
        return []

    if annotations and round_number == 0 and all(event["round"] == CHECK_ROUND for event in all_history):
        go_back_to_shown(workspace, pool, image, task, next(iter(annotations.values())))
    events = []
    for name, annotation in sorted(annotations.items(), key=lambda item: _moment(item[1]["updated_at"])):
        if _is_new(annotation, history, live):
            event = _answer_event(annotation, _question(workspace, *identity, picture_is_served), users)
            events.append(place | event | {"answer": name})
            changes.answers += 1
            if event["reason"]:
                prefix = "an answer is suspect: " if event["verdict"] == "suspect" else ""
                changes.warnings[prefix + event["reason"]] += 1
    for name, last in {event["answer"]: event for event in history}.items():
        if not outdated and name not in annotations and last["verdict"] not in (WITHDRAWN, RESTORED):
            events.append(place | _mark(WITHDRAWN, version) | {"answer": name})
            changes.withdrawn += 1
        elif live and name in annotations and last["verdict"] == WITHDRAWN:
            # The server was restored from a backup.
            events.append(place | _mark(RESTORED, version) | {"answer": name})
            changes.answers += 1
    return events


def _is_new(annotation: Json, history: list[sqlite3.Row], live: bool) -> bool:
    """Whether the ledger lacks this version of an answer."""
    version = (_name(annotation), _moment(annotation["updated_at"]))
    recorded = [
        event
        for event in history
        if (event["answer"], event["answered_at"]) == version and event["verdict"] not in (WITHDRAWN, RESTORED)
    ]
    if not recorded:
        return True
    # A review need not change an answer's time. So an export, which may be old, cannot take a rejection back.
    last = recorded[-1]
    was_rejected = last["verdict"] == "suspect" and is_rejected_by_reviewer(json.loads(last["payload"]))
    if is_rejected_by_reviewer(annotation):
        return not was_rejected and last["verdict"] != "skipped"
    return was_rejected and live


def _question(workspace: Workspace, pool: str, image: str, round_number: int, picture_is_served: bool) -> Question:
    width, height = workspace.db.execute("SELECT width, height FROM images WHERE id = ?", [image]).fetchone()
    return Question(
        proposal=shown_regions(workspace, pool, image, min(round_number, 0)),
        shown=shown_regions(workspace, pool, image, round_number),
        class_ids={name: index for index, name in enumerate(workspace.classes)},
        width=width,
        height=height,
        shows_rejection=shows_rejection(workspace, pool, image, round_number),
        picture_is_served=picture_is_served,
    )


def _mark(verdict: str, moment: str) -> Json:
    blank = {"annotator": "", "seconds": None, "reason": "", "regions": None, "edits": "[]", "payload": "{}"}
    return blank | {"verdict": verdict, "answered_at": moment}


def append_events(workspace: Workspace, events: Iterable[Json]) -> None:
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
        last = {(event["task"], event["answer"]): event for event in history_of(workspace, pool, image)}
        if withdrawn := [event for event in last.values() if event["verdict"] == WITHDRAWN]:
            append_events(workspace, [dict(event) | _mark(RESTORED, now) for event in withdrawn])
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
