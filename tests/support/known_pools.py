"""Pools whose teacher's boxes and true boxes a test states itself."""

import numpy as np
from helpers import noise, stand_in_teacher
from ledger_edits import set_workspace_id

from boxvet.boxes import Boxes
from boxvet.labeling.cycle import update_pools
from boxvet.labeling.policy.apply import set_policy
from boxvet.labeling.pool.intake import take_in
from boxvet.labeling.proposals.proposing import record_first_proposals
from boxvet.pipeline.demo import simulated

OBJECT, ELSEWHERE = [0, 0.1, 0.1, 0.4, 0.4], [1, 0.6, 0.6, 0.9, 0.9]


def mostly_right(index, random):
    """One image in twelve has a missed object, and the teacher is less sure of those."""
    if index % 12:
        return [[*OBJECT, random.uniform(0.75, 0.99)]], [OBJECT]
    return [[*OBJECT, random.uniform(0.45, 0.7)]], [OBJECT, ELSEWHERE]


def always_wrong(index, random):
    return [[*OBJECT, random.uniform(0.45, 0.99)]], [OBJECT, ELSEWHERE]


def false_alarms(index, random):
    """A higher threshold would make every proposal right."""
    return [[*OBJECT, random.uniform(0.9, 0.99)], [*ELSEWHERE, random.uniform(0.35, 0.5)]], [OBJECT]


def known_pool(workspace, folder, count, scene=mostly_right, first=0, size=(32, 24), **policy):
    """Take `count` images into the pool "gen", and return their true boxes by source."""
    for index in range(count):
        noise(folder / f"part-{first}" / str(first) / f"{index:04}.png", 1000 + first + index, size)
    take_in(workspace, folder / f"part-{first}", "gen")
    set_workspace_id(workspace, f"seeded {folder.name}")
    set_policy(workspace, "gen", policy)
    random, truth, found = np.random.default_rng(first), {}, []
    for index, member in enumerate(workspace.ledger.members.without_proposal("gen")):
        candidates, truth[member.source] = map(Boxes.from_rows, scene(index, random))
        found.append((member.image, candidates))
    record_first_proposals(workspace, "gen", stand_in_teacher(workspace), found, conf=None)
    update_pools(workspace, ["gen"], afresh=True)
    return truth


def next_in_queue(workspace, count):
    """The sources of the pending images that a server would serve next."""
    return workspace.ledger.proposals.sources_next_in_queue("gen", count)


def review(workspace, truth, count=10**6):
    """Answer the queue with no server, applying the policy after every ten. Returns the sources in their order."""
    served = []
    while sources := next_in_queue(workspace, min(10, count - len(served))):
        simulated.review_without_server(workspace, "gen", sources, truth)
        served += sources
    update_pools(workspace, ["gen"])
    return served
