"""Writes a request as the JSON that Label Studio's editor takes. `answer_json` reads what comes back."""

from collections.abc import Sequence
from typing import NamedTuple

from boxvet.boxes import Box, Regions
from boxvet.formats.label_studio import LOAD_MARKER, REJECT, VERDICT_CONTROL
from boxvet.labeling.studio.client import Json
from boxvet.terms import RequestKey, TaskKind
from boxvet.workspace.ledger.tables.requests import RequestContent

MODEL_VERSION = "boxvet"
"""The editor pre-fills only predictions of the project's own model version, so it is the same for every teacher."""

REJECTION = {"from_name": VERDICT_CONTROL, "to_name": "image", "type": "choices", "value": {"choices": [REJECT]}}
# Only a region shows whether the picture had loaded, so a task with no box gets this one, which is not drawn.
_LOAD_MARKER_REGION = {
    "id": LOAD_MARKER,
    "from_name": "label",
    "to_name": "image",
    "type": "rectanglelabels",
    "readonly": True,
    "value": {"x": 0, "y": 0, "width": 0, "height": 0, "rotation": 0, "rectanglelabels": []},
}
# A task's key shows in the table of tasks, where a check should pass for a first review.
_CHECK_MARK = "00"
# In characters. More would push the instructions out of a small window.
_MOST_PROMPT_SHOWN = 200


class TaskContent(NamedTuple):
    key: RequestKey
    request: RequestContent
    shows_rejection: bool
    picture_url: str


def task_data(content: TaskContent) -> Json:
    return {
        "image": content.picture_url,
        "pool": content.key.pool,
        "source": content.request.source,
        "why": _why(content.request),
        "key": task_key(content.key),
        "teacher": content.request.teacher,
        "version": content.request.version,
    }


def _why(request: RequestContent) -> str:
    """The prompt has no field of its own in the layout, since the server would refuse older tasks that lack it."""
    if not request.prompt:
        return request.why
    prompt = request.prompt
    if len(prompt) > _MOST_PROMPT_SHOWN:
        prompt = prompt[:_MOST_PROMPT_SHOWN] + "\N{HORIZONTAL ELLIPSIS}"
    return f'{request.why} The generator was asked for: "{prompt}"'


def task_prediction(content: TaskContent, classes: Sequence[str]) -> Json:
    """The boxes that the task opens with. The queue serves the lowest score first."""
    result = editor_regions(content.request.regions, classes) or [_LOAD_MARKER_REGION]
    if content.shows_rejection:
        result.append(REJECTION)
    return {"model_version": MODEL_VERSION, "score": content.request.place, "result": result}


def task_key(key: RequestKey) -> str:
    """Tasks are recognised by this and their pool's name. Their ids change when they are sent again."""
    return f"{key.image}-{_CHECK_MARK if key.kind is TaskKind.CHECK else key.round}"


def parse_task_key(task: Json) -> RequestKey | None:
    pool = str(task["data"].get("pool"))
    image, _, round_number = str(task["data"].get("key")).rpartition("-")
    if image and round_number == _CHECK_MARK:
        return RequestKey.of_check(pool, image)
    if image and round_number.isdecimal() and len(round_number) < 9:
        return RequestKey(pool, image, int(round_number))
    return None


def editor_regions(regions: Regions, classes: Sequence[str]) -> list[Json]:
    """The picture's size is left out on purpose. The editor adds it only if the picture has loaded, which is how an
    answer about a broken picture is recognised.

    So are the scores, which the editor would print on the boxes in place of their class names.
    """
    # The first box lies on top, and a box that lay behind a larger one could not be clicked.
    smallest_first = sorted(regions, key=lambda region_id: _area(regions[region_id]))
    return [_editor_region(region_id, regions[region_id], classes) for region_id in smallest_first]


def _editor_region(region_id: str, box: Box, classes: Sequence[str]) -> Json:
    value = {
        "x": round(100 * box.left, 4),
        "y": round(100 * box.top, 4),
        "width": round(100 * (box.right - box.left), 4),
        "height": round(100 * (box.bottom - box.top), 4),
        "rotation": 0,
        "rectanglelabels": [classes[box.class_id]],
    }
    return {"id": region_id, "from_name": "label", "to_name": "image", "type": "rectanglelabels", "value": value}


def _area(box: Box) -> float:
    """Rounded, so that boxes of one size keep their order."""
    return round((box.right - box.left) * (box.bottom - box.top), 9)
