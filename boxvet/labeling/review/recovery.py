"""Makes up for requests that the server has tasks for and the ledger lacks, as after a backup was restored."""

from boxvet.labeling.policy.checks import plant_check
from boxvet.labeling.review.edits import as_boxes
from boxvet.labeling.review.rounds import ask_again, has_request, shown_regions
from boxvet.labeling.review.states import CHECK_ROUND
from boxvet.labeling.studio.client import Json
from boxvet.labeling.studio.editor import parse_task_key
from boxvet.workspace import Workspace

# No audit asks about one image this often, so a task that says so was not made by boxvet.
_MOST_ROUNDS = 100


def recover_request(workspace: Workspace, task: Json) -> None:
    """Enter the check or the later round that a task is about, if its image has a proposal.

    Call inside a transaction, once the answers to the image's earlier tasks are recorded: a request overrules the
    answers that came before it.
    """
    if (key := parse_task_key(task)) is None:
        return
    pool, (image, round_number) = str(task["data"].get("pool")), key
    if has_request(workspace, pool, image, round_number) or not has_request(workspace, pool, image, 0):
        return
    if round_number == CHECK_ROUND:
        # The fault is seeded, so the same proposal gives the same check again.
        plant_check(workspace, pool, image, as_boxes(shown_regions(workspace, pool, image, 0)), beside=image)
    elif round_number <= _MOST_ROUNDS:
        # The tasks of rounds in between may be gone.
        while not has_request(workspace, pool, image, round_number):
            ask_again(workspace, pool, image, str(task["data"].get("why", "")))
