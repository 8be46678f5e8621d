"""Holds back the images that no planned mix will use, for `--only-needed`."""

from functools import partial

from boxvet.labeling.pool.contents import hopeful_states, images_for, mix_position
from boxvet.terms import Handling, State
from boxvet.workspace import Workspace
from boxvet.workspace.ledger import Transaction


def set_spares_aside(workspace: Workspace, transaction: Transaction, pool: str) -> None:
    spares = _unneeded_images(workspace, pool) if workspace.policy(pool).only_needed else set()
    spares_before = transaction.members.ids(pool, [State.SPARE])
    transaction.members.set_handling(pool, spares - spares_before, Handling.SPARE)
    transaction.members.set_handling(pool, spares_before - spares, Handling.AS_REVIEWED)


def _unneeded_images(workspace: Workspace, pool: str) -> set[str]:
    """The untouched images that come after the largest mix in the pool's shuffle, if every open one proves usable."""
    ledger = workspace.ledger
    needed = images_for(max(workspace.config.mix.ratios), ledger.real.count("train"))
    hopeful = sorted(ledger.members.names(pool, hopeful_states(workspace)), key=partial(mix_position, workspace))
    beyond_the_mixes = {name.partition(".")[0] for name in hopeful[needed:]}
    movable = {member.image for member in ledger.members.untouched(pool) if member.state is not State.CERTIFIED}
    return beyond_the_mixes & movable
