"""A simulated annotator, who answers from known boxes. For demos, tests and benchmarks."""

import json
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import httpx

from boxvet.boxes import Boxes
from boxvet.errors import BoxvetError
from boxvet.formats.label_studio import REJECT
from boxvet.labeling.maths.edits import Work, pair_up, work
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.labeling.policy.apply import steer
from boxvet.labeling.proposals.proposals import PROPOSED
from boxvet.labeling.review.edits import Regions, as_boxes
from boxvet.labeling.review.recording import Changes, identify, record_tasks
from boxvet.labeling.review.rounds import shown_regions
from boxvet.labeling.studio.client import Json, NotFound, Studio
from boxvet.labeling.studio.editor import editor_regions, task_key
from boxvet.workspace import Workspace

_LONG_AGO = "2000-01-01T00:00:00Z"
_REJECTION = {"from_name": "verdict", "to_name": "image", "type": "choices", "value": {"choices": [REJECT]}}

type Truth = Mapping[str, Boxes | None]
"""The true boxes by source, or None for an image to reject."""


def sign_up(studio: Studio, name: str = "simulated-annotator") -> Studio:
    """Join by the invitation link, as a colleague would, so that the ledger names who answered."""
    invitation = studio.call("GET", "/api/invite")["token"]
    with httpx.Client(base_url=studio.url, trust_env=False, timeout=60) as browser:
        page = f"/user/signup/?token={invitation}"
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


def correct(shown: Regions, truth: Boxes, tolerance: Tolerance) -> Regions:
    """Leave the right boxes alone, and mend, delete or draw the others in the cheapest way."""
    region_ids, true_rows = list(shown), truth.to_rows()
    pairs = {pair.true: pair for pair in pair_up(as_boxes(shown), truth, tolerance)}
    answer: Regions = {}
    for index, true_row in enumerate(true_rows):
        pair = pairs.get(index)
        if pair is None:
            answer[f"drawn{secrets.token_hex(4)}"] = true_row
            continue
        region_id = region_ids[pair.proposed]
        answer[region_id] = true_row if pair.needs_adjusting else [true_row[0], *shown[region_id][1:]]
    return answer


def audit(workspace: Workspace, annotator: Studio, project: int, truth: Truth, leave: int = 0) -> int:
    """Answer all but `leave` of a project's open tasks, and return how many."""
    open_ids = [task["id"] for task in annotator.list_tasks(project) if not task["total_annotations"]][leave:]
    for tasks in annotator.fetch_tasks(project, open_ids, predictions=True):
        for task in tasks:
            _submit(workspace, annotator, task, truth)
    return len(open_ids)


def work_queue(workspace: Workspace, annotator: Studio, project: int, truth: Truth, count: int) -> list[Json]:
    """Answer up to `count` tasks as "Label All Tasks" serves them, and return those."""
    tasks = []
    with suppress(NotFound):
        for _ in range(count):
            tasks.append(annotator.call("GET", f"/api/projects/{project}/next/"))
            _submit(workspace, annotator, tasks[-1], truth)
    return tasks


def _submit(workspace: Workspace, annotator: Studio, task: Json, truth: Truth) -> None:
    if identity := identify(workspace, task):
        pool, image, round_number = identity
        shown = shown_regions(workspace, pool, image, round_number)
        result, done = _answer(workspace, pool, image, shown, truth[task["data"]["source"]])
        annotation = {"result": result, "parent_prediction": task["predictions"][0]["id"], "lead_time": done.seconds}
        annotator.call("POST", f"/api/tasks/{task['id']}/annotations/", json=annotation)


def _answer(
    workspace: Workspace, pool: str, image: str, shown: Regions, truth: Boxes | None
) -> tuple[list[Json], Work]:
    """The result that the editor would submit, and the work that it took."""
    if truth is None:
        return [*editor_regions(shown, workspace.classes), _REJECTION], Work(len(shown))
    width, height = workspace.db.execute("SELECT width, height FROM images WHERE id = ?", [image]).fetchone()
    tolerance = Tolerance(workspace.policy(pool).wrong_iou, (width, height))
    answer = correct(shown, truth, tolerance)
    return editor_regions(answer, workspace.classes), work(as_boxes(shown), truth, tolerance)


def next_in_queue(workspace: Workspace, pool: str, count: int) -> list[str]:
    """The sources of the pending images that a server would serve next."""
    query = f"SELECT source FROM {PROPOSED} WHERE members.pool = ? AND state = 'pending' ORDER BY place, source LIMIT ?"
    return [source for (source,) in workspace.db.execute(query, [pool, count])]


def review_without_server(workspace: Workspace, pool: str, sources: Sequence[str], truth: Truth) -> list[Work]:
    """Answer these proposals and steer, as a pull would. Only wrong boxes are touched; a second answer is an edit."""
    now = datetime.now(UTC).isoformat()
    tasks, done = [], []
    members = workspace.db.execute(
        f"""SELECT source, members.image, version, regions FROM {PROPOSED}
        WHERE members.pool = ? AND source IN (SELECT value FROM json_each(?))""",
        [pool, json.dumps(list(sources))],
    )
    for source, image, version, regions in members.fetchall():
        result, own_work = _answer(workspace, pool, image, json.loads(regions), truth[source])
        done.append(own_work)
        stamp = {"id": image, "created_at": _LONG_AGO, "updated_at": now}
        answer = {"parent_prediction": 1, "lead_time": own_work.seconds, "completed_by": {"email": "simulated"}}
        answer["result"] = result
        data = {"pool": pool, "key": task_key(image, 0), "version": version}
        tasks.append(stamp | {"data": data, "annotations": [stamp | answer]})
    with workspace.lock_pool(pool):
        with workspace.transaction():
            record_tasks(workspace, tasks, Changes(), {}, live=False)
        steer(workspace, pool)
    return done
