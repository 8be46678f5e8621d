"""Makes a check task: a proposal with a planted fault. `policy.checks` decides which images get one."""

from boxvet.boxes import Boxes
from boxvet.labeling.maths.faults import plant
from boxvet.labeling.maths.reasons import why
from boxvet.labeling.review.edits import as_regions
from boxvet.shuffle import seeded_random
from boxvet.workspace import Workspace
from boxvet.workspace.ledger import Transaction
from boxvet.workspace.ledger.tables.requests import PlantedCheck


def plant_check(
    workspace: Workspace, transaction: Transaction, pool: str, check: PlantedCheck, proposal: Boxes
) -> bool:
    """Returns whether the proposal had room for a fault. The same proposal always gets the same one."""
    if not len(proposal):
        return False
    planted = plant(proposal, len(workspace.classes), seeded_random(f"{workspace.id} {check.image}"))
    if not planted:
        return False
    shown, fault = planted
    transaction.requests.add_check(pool, check, fault, why(shown, shown, workspace.classes), as_regions(shown))
    return True
