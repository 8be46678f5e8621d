"""What a pool holds: how far its audit is, which images can be trained on, and in what order mixes take them."""

import math
from collections import Counter
from collections.abc import Mapping

from boxvet.shuffle import shuffle_key
from boxvet.terms import LABELLED, OPEN, State
from boxvet.workspace import Workspace
from boxvet.workspace.ledger.tables.images import LabelledImage

REAL = "real"
REPEATED_REAL = "repeated-real"


def state_counts(workspace: Workspace, pool: str) -> Counter[str]:
    """By the states' plain names, as users see them."""
    return Counter({state.value: count for state, count in workspace.ledger.members.state_counts(pool).items()})


def images_left(workspace: Workspace, pool: str) -> dict[State, int]:
    """The open states and their counts; empty once the audit is finished."""
    counts = workspace.ledger.members.state_counts(pool)
    return {state: counts[state] for state in OPEN if counts[state]}


def describe_left(left: Mapping[State, int]) -> str:
    return ", ".join(f"{count} {state}" for state, count in left.items())


def usable_states(workspace: Workspace) -> tuple[State, ...]:
    return (*LABELLED, State.EMPTY) if workspace.config.review.keep_empty else LABELLED


def hopeful_states(workspace: Workspace) -> tuple[State, ...]:
    """An image in one of these is usable, or may yet prove so."""
    return (*usable_states(workspace), *OPEN, State.SPARE)


def usable_images(workspace: Workspace, pool: str) -> list[LabelledImage]:
    return workspace.ledger.members.labelled(pool, usable_states(workspace))


def mix_position(workspace: Workspace, name: str, shuffle: int = 0) -> bytes:
    """Mixes take a pool's images in the order of this key."""
    seed = workspace.config.mix.seed
    return shuffle_key(name, f"{seed} {shuffle}" if shuffle else seed)


def images_for(ratio: float, real_count: int) -> int:
    """How many synthetic images a ratio stands for. Halves round up, and no ratio above 0 gives none."""
    return max(1, math.floor(round(ratio * real_count, 6) + 0.5)) if ratio else 0
