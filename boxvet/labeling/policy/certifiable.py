"""Which images a certificate may cover. People review all the others."""

from boxvet.terms import State
from boxvet.workspace import Workspace
from boxvet.workspace.ledger.tables.members import Untouched


def may_be_certified(member: Untouched) -> bool:
    """An image with no proposed box is always put to a person, so that no unseen image becomes background."""
    return member.has_boxes and member.state is not State.SPARE and not member.was_rejected_as_check


def certifiable_images(workspace: Workspace, pool: str) -> set[str]:
    return {member.image for member in workspace.ledger.members.untouched(pool) if may_be_certified(member)}
