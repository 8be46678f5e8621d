"""A simulated annotator, who answers from known boxes. For demos, tests and benchmarks."""

import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from boxvet.boxes import Boxes, Rectangle, Regions
from boxvet.labeling.maths.edits import Work, pair_up, work
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.labeling.policy.apply import apply_policy
from boxvet.labeling.review.edits import as_boxes, as_regions
from boxvet.labeling.review.recording import Changes, record_tasks
from boxvet.labeling.review.tasks import Shape, Submission, Task, as_moment
from boxvet.labeling.studio.annotator import submit, take_next_task
from boxvet.labeling.studio.client import Studio
from boxvet.labeling.studio.tasks import ProjectTasks, SentTask
from boxvet.terms import RequestKey
from boxvet.workspace import Workspace

_ANNOTATOR = "simulated"

type Truth = Mapping[str, Boxes | None]
"""The true boxes by source, or None for an image to reject."""


def correct(shown: Regions, truth: Boxes, tolerance: Tolerance) -> Regions:
    """Leave the right boxes alone, and mend, delete or draw the others in the cheapest way."""
    region_ids = list(shown)
    pairs = {pair.true: pair for pair in pair_up(as_boxes(shown), truth, tolerance)}
    answer: Regions = {}
    for index, true_box in enumerate(as_regions(truth).values()):
        pair = pairs.get(index)
        if pair is None:
            answer[f"drawn{secrets.token_hex(4)}"] = true_box
            continue
        region_id = region_ids[pair.proposed]
        answer[region_id] = true_box if pair.needs_adjusting else shown[region_id]._replace(class_id=true_box.class_id)
    return answer


def audit(workspace: Workspace, annotator: Studio, project_id: int, truth: Truth, leave: int = 0) -> int:
    """Answer all but `leave` of a project's open tasks, and return how many."""
    tasks = ProjectTasks(annotator, project_id, workspace.classes)
    open_ids = [task.id for task in tasks.listed() if not task.answers][leave:]
    for task in tasks.as_sent(open_ids):
        _answer_task(workspace, annotator, task, truth)
    return len(open_ids)


def work_queue(workspace: Workspace, annotator: Studio, project_id: int, truth: Truth, count: int) -> list[SentTask]:
    """Answer up to `count` tasks as the queue serves them, and return those."""
    tasks: list[SentTask] = []
    while len(tasks) < count and (task := take_next_task(annotator, project_id)):
        _answer_task(workspace, annotator, task, truth)
        tasks.append(task)
    return tasks


def review_without_server(workspace: Workspace, pool: str, sources: Sequence[str], truth: Truth) -> list[Work]:
    """Answer these images' proposals and apply the policy, as a pull would. A second answer is an edit."""
    now = as_moment(datetime.now(UTC))
    tasks, done = [], []
    for proposal in workspace.ledger.proposals.with_sources(pool, sources):
        key, true_boxes = RequestKey(pool, proposal.image), truth[proposal.source]
        regions, own_work = _review(workspace, key, proposal.regions, true_boxes)
        shapes = [Shape(name, workspace.classes[box.class_id], Rectangle.of(box)) for name, box in regions.items()]
        submission = Submission(
            proposal.image, now, _ANNOTATOR, own_work.seconds, shapes=shapes, is_rejection=true_boxes is None
        )
        tasks.append(Task(key, proposal.image, now, proposal.version, submissions=[submission]))
        done.append(own_work)
    with workspace.lock_pool(pool) as lock:
        with workspace.transaction() as transaction:
            record_tasks(workspace, transaction, tasks, Changes(), live=False)
        apply_policy(lock)
    return done


def _answer_task(workspace: Workspace, annotator: Studio, task: SentTask, truth: Truth) -> None:
    if task.key is None or not workspace.ledger.requests.has(task.key):
        return
    request = workspace.ledger.requests.content(task.key)
    true_boxes = truth[request.source]
    regions, done = _review(workspace, task.key, request.regions, true_boxes)
    submit(annotator, task, regions, workspace.classes, is_rejection=true_boxes is None, seconds=done.seconds)


def _review(workspace: Workspace, key: RequestKey, shown: Regions, truth: Boxes | None) -> tuple[Regions, Work]:
    """The boxes that the annotator leaves, and the work that it took."""
    if truth is None:
        return shown, Work(len(shown))
    picture = workspace.ledger.images.get(key.image)
    tolerance = Tolerance(workspace.policy(key.pool).wrong_iou, (picture.width, picture.height))
    return correct(shown, truth, tolerance), work(as_boxes(shown), truth, tolerance)
