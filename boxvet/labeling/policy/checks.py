"""Spreads check tasks through the queue, to measure how many faults the reviewers catch."""

from collections.abc import Container, Iterable

from boxvet.boxes import Boxes
from boxvet.labeling.maths.risk import mean_confidence
from boxvet.labeling.review.checks import plant_check
from boxvet.shuffle import is_among
from boxvet.terms import RequestKey, State
from boxvet.workspace import Workspace
from boxvet.workspace.ledger import Transaction
from boxvet.workspace.ledger.tables.proposals import Proposal
from boxvet.workspace.ledger.tables.requests import PlantedCheck


def plant_checks(workspace: Workspace, transaction: Transaction, pool: str) -> None:
    """Put a check beside the policy's share of the waiting images."""
    share = workspace.policy(pool).checks
    if not share:
        return
    checks = transaction.requests.checks(pool)
    waiting = transaction.proposals.untouched(pool, [State.PENDING])
    accompanied = {check.beside for check in checks}
    free_places = [
        proposal.image
        for proposal in waiting
        if proposal.image not in accompanied and is_among(proposal.image, share, "check")
    ]

    for check in checks:
        # A check that was recovered from the server has no place yet, and so stands beside its own image.
        lacks_place = check.image == check.beside
        if lacks_place and free_places and not transaction.events.has_any(RequestKey.of_check(pool, check.image)):
            transaction.requests.move_check(pool, check.image, beside=free_places.pop())

    if free_places:
        for image, boxes in _most_confident_first(waiting, {check.image for check in checks}):
            if plant_check(workspace, transaction, pool, PlantedCheck(image, beside=free_places[-1]), boxes):
                free_places.pop()
            if not free_places:
                break
    transaction.requests.place_checks(pool)


def _most_confident_first(waiting: Iterable[Proposal], used: Container[str]) -> list[tuple[str, Boxes]]:
    """The proposals to plant faults in.

    A confident proposal is probably right, so the planted fault is probably its only one. And the image's own task is
    far back in the queue, so people are unlikely to notice that they see it twice.
    """
    hosts = {proposal.image: proposal.boxes for proposal in waiting if proposal.image not in used}
    ordered = sorted(hosts, key=lambda image: (-mean_confidence(hosts[image]), image))
    return [(image, hosts[image]) for image in ordered]
