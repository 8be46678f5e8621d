"""What an annotator's browser does on the server, for the simulated annotator."""

import secrets
from collections.abc import Sequence

import httpx

from boxvet.boxes import Regions
from boxvet.errors import BoxvetError
from boxvet.labeling.studio.client import NotFound, Studio
from boxvet.labeling.studio.task_json import REJECTION, editor_regions
from boxvet.labeling.studio.tasks import SentTask, parse_sent_task


def sign_up(studio: Studio, name: str = "simulated-annotator") -> Studio:
    """Join by the invitation link, as a colleague would, so that the ledger names who answered."""
    with httpx.Client(base_url=studio.url, trust_env=False, timeout=60) as browser:
        page = f"/user/signup/?token={studio.invitation_token()}"
        browser.get(page)
        form = {
            "email": f"{name}-{secrets.token_hex(4)}@boxvet.invalid",
            "password": secrets.token_urlsafe(),
            "csrfmiddlewaretoken": browser.cookies.get("csrftoken"),
            "how_find_us": "Other",
        }
        browser.post(page, data=form)
        token = browser.get("/api/current-user/token")
    if not token.is_success:
        raise BoxvetError(f"The simulated annotator could not sign up at {studio.url}.")
    return Studio(studio.url, token.json()["token"])


def take_next_task(annotator: Studio, project_id: int) -> SentTask | None:
    """From the queue, which locks it for this person. None if the queue is empty."""
    try:
        return parse_sent_task(annotator.call("GET", f"/api/projects/{project_id}/next/"))
    except NotFound:
        return None


def submit(
    annotator: Studio, task: SentTask, regions: Regions, classes: Sequence[str], is_rejection: bool, seconds: float
) -> None:
    result = editor_regions(regions, classes)
    if is_rejection:
        result.append(REJECTION)
    annotation = {"result": result, "parent_prediction": task.prediction_id, "lead_time": seconds}
    annotator.call("POST", f"/api/tasks/{task.id}/annotations/", json=annotation)
