"""Pools whose teacher's boxes and true boxes a test states itself."""

import numpy as np
from helpers import noise

from boxvet.boxes import Boxes
from boxvet.labeling.policy.apply import set_policy, steer_pools
from boxvet.labeling.pool.intake import take_in
from boxvet.labeling.proposals.proposals import set_proposal, store_candidates
from boxvet.labeling.proposals.thresholds import pool_cut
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
    workspace.db.execute("UPDATE workspace SET id = ?", [f"seeded {folder.name}"])
    set_policy(workspace, "gen", policy)
    random, truth = np.random.default_rng(first), {}
    with workspace.transaction():
        workspace.db.execute("INSERT OR IGNORE INTO teachers VALUES (1, 'none.pt', 'fixed boxes', 64, '[]', 0, 0)")
        members = workspace.db.execute("SELECT image, source FROM members WHERE teacher IS NULL ORDER BY source")
        for index, (image, source) in enumerate(members.fetchall()):
            candidates, truth[source] = map(Boxes.from_rows, scene(index, random))
            store_candidates(workspace, 1, [(image, candidates)])
            set_proposal(workspace, "gen", image, 1, candidates, pool_cut(workspace, "gen", 1))
    steer_pools(workspace, ["gen"], afresh=True)
    return truth


def review(workspace, truth, count=10**6):
    """Answer the queue with no server, steering after every ten. Returns the sources in their order."""
    served = []
    while sources := simulated.next_in_queue(workspace, "gen", min(10, count - len(served))):
        simulated.review_without_server(workspace, "gen", sources, truth)
        served += sources
    steer_pools(workspace, ["gen"])
    return served
