"""A simulated annotator, who answers from known boxes through Label Studio's API. For demos and tests."""

import secrets
import time
from collections.abc import Mapping
from typing import Any

import httpx

from boxvet.boxes import Boxes, iou
from boxvet.errors import BoxvetError
from boxvet.formats.label_studio import REJECT
from boxvet.labeling.regions import Regions, as_boxes
from boxvet.labeling.reviews import identify, shown_regions
from boxvet.labeling.studio.client import Studio
from boxvet.labeling.studio.editor import editor_regions
from boxvet.workspace import Workspace

_CLOSE_ENOUGH = 0.8
_SAME_OBJECT = 0.3
_REJECTION = {"from_name": "verdict", "to_name": "image", "type": "choices", "value": {"choices": [REJECT]}}


def sign_up(studio: Studio, name: str = "simulated-annotator") -> Studio:
    """Join by the invitation link, as a colleague would, so that the ledger names who answered."""
    invitation = studio.call("GET", "/api/invite")["token"]
    with httpx.Client(base_url=studio.url, trust_env=False, timeout=60) as browser:
        page = f"/user/signup/?token={invitation}"
        browser.get(page)
        form = {
            "email": f"{name}-{secrets.token_hex(2)}@boxvet.invalid",
            "password": secrets.token_urlsafe(),
            "csrfmiddlewaretoken": browser.cookies.get("csrftoken"),
            "how_find_us": "Other",
        }
        browser.post(page, data=form)
        token = browser.get("/api/current-user/token")
    if not token.is_success:
        raise BoxvetError(f"The simulated annotator could not sign up at {studio.url}.")
    return Studio(studio.url, token.json()["token"])


def correct(shown: Regions, truth: Boxes) -> Regions:
    """Keep close boxes, move loose ones, delete the rest and draw what is missing."""
    overlaps = iou(truth.xyxy, as_boxes(shown).xyxy)
    region_ids = list(shown)
    answer: Regions = {}
    for index, true_row in enumerate(truth.to_rows()):
        if not shown or overlaps[index].max() < _SAME_OBJECT:
            answer[f"drawn{secrets.token_hex(4)}"] = true_row
            continue
        best = int(overlaps[index].argmax())
        close = overlaps[index, best] >= _CLOSE_ENOUGH
        answer[region_ids[best]] = [true_row[0], *shown[region_ids[best]][1:]] if close else true_row
        overlaps[:, best] = 0
    return answer


def audit(
    workspace: Workspace, annotator: Studio, project: int, truth: Mapping[str, Boxes | None], leave: int = 0
) -> int:
    """Answer all but `leave` of a project's open tasks, and return how many.

    `truth` has the true boxes by source, or None for an image to reject.
    """
    open_ids = [task["id"] for task in annotator.list_tasks(project) if not task["total_annotations"]][leave:]
    for tasks in annotator.fetch_tasks(project, open_ids, predictions=True):
        for task in tasks:
            began = time.monotonic()
            if identity := identify(workspace, task):
                shown, true_boxes = shown_regions(workspace, *identity), truth[task["data"]["source"]]
                answer = shown if true_boxes is None else correct(shown, true_boxes)
                annotation: dict[str, Any] = {
                    "result": editor_regions(answer, workspace.classes) + [_REJECTION] * (true_boxes is None),
                    "parent_prediction": task["predictions"][0]["id"],
                    "lead_time": time.monotonic() - began,
                }
                annotator.call("POST", f"/api/tasks/{task['id']}/annotations/", json=annotation)
    return len(open_ids)
