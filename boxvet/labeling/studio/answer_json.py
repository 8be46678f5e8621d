"""Reads Label Studio's tasks and annotations, from the server or from an export, into our own types."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from boxvet.errors import BoxvetError
from boxvet.formats.documents import MALFORMED, MOST_JSON_BYTES
from boxvet.formats.label_studio import LOAD_MARKER, REJECT, VERDICT_CONTROL, is_rejected_by_reviewer, read_rectangle
from boxvet.labeling.review.tasks import Shape, Submission, Task, as_moment
from boxvet.labeling.studio.client import Json
from boxvet.labeling.studio.task_json import parse_task_key

_NOT_SHAPES = ("choices", "relation", "textarea", "rating")
_NOTE_GROUPS = "note"
"""Groups of choices whose names start like this have no say in an answer."""
_LONGEST_CHOICE = 60
_NO_SUCH_VERSION = -1
_EXPORT_REMEDY = "In Label Studio, choose Export and then JSON, not JSON-MIN."


def read_export(export: Path) -> list[Task]:
    if not export.is_file():
        raise BoxvetError(f"{export} is not a file. {_EXPORT_REMEDY}")
    if export.stat().st_size > MOST_JSON_BYTES:
        raise BoxvetError(f"{export} is over the limit of 2 GB. Pull from the server, or export in parts.")
    try:
        # Each task is converted as soon as it is read, since all of them as dicts take six times the file's size.
        content = json.loads(export.read_bytes(), object_hook=_parse_if_task)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BoxvetError(f"{export} is not valid JSON ({error}). {_EXPORT_REMEDY}") from error
    except MALFORMED as error:
        raise BoxvetError(
            f"{export} is not a whole JSON export of Label Studio ({type(error).__name__}: {error}). "
            "Nothing was changed. Export the project again and leave the file as it is."
        ) from error
    if isinstance(content, Task):
        return [content]
    tasks = content.get("tasks") if isinstance(content, dict) else content
    if not isinstance(tasks, list) or not all(isinstance(task, Task) for task in tasks):
        raise BoxvetError(f"{export} is not a list of tasks with their annotations. {_EXPORT_REMEDY}")
    return tasks


def _parse_if_task(item: Json) -> Json | Task:
    is_task = isinstance(item.get("data"), dict) and isinstance(item.get("annotations"), list)
    return parse_task(item, user_names={}) if is_task else item


def parse_task(task: Json, user_names: Mapping[int, str]) -> Task:
    if (key := parse_task_key(task)) is None:
        return Task(key=None)
    parsed = (parse_annotation(annotation, user_names) for annotation in task["annotations"])
    submissions = list({submission.name: submission for submission in parsed}.values())
    version = str(task["data"].get("version", 0))
    return Task(
        key,
        name=_name(task),
        changed_at=max([_moment(task["updated_at"]), *(submission.answered_at for submission in submissions)]),
        proposal_version=int(version) if version.isdecimal() and len(version) < 10 else _NO_SUCH_VERSION,
        why=str(task["data"].get("why", "")),
        submissions=submissions,
        has_unsent_edit=any(draft.get("annotation") for draft in task.get("drafts") or ()),
    )


def parse_annotation(annotation: Json, user_names: Mapping[int, str]) -> Submission:
    result = annotation.get("result")
    is_well_formed = isinstance(result, list) and all(isinstance(item, dict) for item in result)
    items: list[Json] = annotation["result"] if is_well_formed else []
    shapes = [item for item in items if item.get("type") not in _NOT_SHAPES]
    drawn = [item for item in shapes if item.get("id") != LOAD_MARKER]
    reasons_to_reject, unknown_choices = _read_choices(items, drawn)
    return Submission(
        name=_name(annotation),
        answered_at=_moment(annotation["updated_at"]),
        annotator=_annotator(annotation, user_names),
        seconds=annotation.get("lead_time"),
        payload=json.dumps(annotation),
        is_skip=bool(annotation.get("was_cancelled")),
        is_rejected_by_reviewer=is_rejected_by_reviewer(annotation),
        is_malformed=not is_well_formed,
        picture_had_loaded=all(_was_measured(shape, annotation) for shape in shapes) if shapes else None,
        was_prefilled=bool(annotation.get("parent_prediction") or annotation.get("parent_annotation")),
        shapes=[_read_shape(item) for item in drawn],
        is_rejection=bool(reasons_to_reject),
        added_reason_to_reject=next((reason for reason in reasons_to_reject if reason != REJECT), None),
        unknown_choice=next(iter(unknown_choices), None),
    )


def _read_shape(item: Json) -> Shape:
    region_id = str(item.get("id"))
    try:
        (class_name,) = item["value"]["rectanglelabels"]
        rectangle = read_rectangle(item["value"])
    except MALFORMED:
        return Shape(region_id, None, None)
    return Shape(region_id, class_name if isinstance(class_name, str) else None, rectangle)


def _read_choices(items: Sequence[Json], drawn: Sequence[Json]) -> tuple[list[str], list[str]]:
    """What was ticked about the whole picture: the reasons to reject it, and the choices whose meaning is unknown."""
    box_ids = {str(item["id"]) for item in drawn if "id" in item}
    reasons_to_reject, unknown = [], []
    for item in items:
        value, group = item.get("value"), str(item.get("from_name"))
        if item.get("type") != "choices" or not isinstance(value, dict) or not isinstance(value.get("choices"), list):
            continue
        is_about_a_box = str(item.get("id")) in box_ids
        for choice in value["choices"]:
            if choice == REJECT or group == VERDICT_CONTROL:
                reasons_to_reject.append(str(choice)[:_LONGEST_CHOICE])
            elif not is_about_a_box and not group.startswith(_NOTE_GROUPS):
                unknown.append(str(choice)[:_LONGEST_CHOICE])
    return reasons_to_reject, unknown


def _was_measured(shape: Json, annotation: Json) -> bool:
    """With no picture, the editor hands a predicted region back as it came, with only `origin` appended."""
    if "origin" not in shape:
        # It came through the API, so there was no editor in which the picture could fail to load.
        return True
    predicted = (annotation.get("prediction") or {}).get("result") or []
    is_handed_back = any(
        region.get("id") == shape.get("id") and [*region, "origin"] == [*shape] for region in predicted
    )
    return not is_handed_back and shape.get("original_width") not in (None, 0, 1)


def _annotator(annotation: Json, user_names: Mapping[int, str]) -> str:
    """Anyone can overwrite another's answer, and only `updated_by` shows it."""
    user = annotation.get("updated_by") or annotation.get("completed_by")
    if isinstance(user, dict):
        return str(user.get("email") or f"user {user.get('id')}")
    return user_names.get(user or 0, f"user {user}")


def _name(item: Json) -> str:
    """Ids start again on a new server, so the time of creation is part of a task's or an answer's name."""
    return f"{item['id']} {_moment(item['created_at'])}"


def _moment(timestamp: str) -> str:
    return as_moment(datetime.fromisoformat(timestamp))
