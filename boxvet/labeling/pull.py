"""Brings answers into the ledger and the pools from the server."""

from dataclasses import dataclass, field

from boxvet.labeling.policy.apply import publish_pool, steer, steer_pools
from boxvet.labeling.policy.certificate import Bound, current_bound
from boxvet.labeling.pool.contents import images_left, state_counts
from boxvet.labeling.review.recording import UNSENT_EDIT, Changes
from boxvet.labeling.studio.client import Studio
from boxvet.labeling.studio.connection import external_server
from boxvet.labeling.studio.embedded.server import EmbeddedServer
from boxvet.labeling.studio.projects import Project, check_not_elsewhere, connect_for, find_project, last_project
from boxvet.labeling.sync.fetch import count_unread_answers, refresh
from boxvet.labeling.sync.in_hand import count_in_hand, look_for_tasks_in_hand, offer_abandoned_tasks
from boxvet.labeling.sync.revise import FEWEST_REVISED, MOST_REVISED, keep_up
from boxvet.workspace import Workspace

_UNREAD = (
    "the server has answers about images that this ledger lacks, as after a backup was restored; "
    "they count once you give the same images to `boxvet prelabel IMAGES --pool {pool}`"
)


@dataclass
class Pulled(Changes):
    queued: int = 0
    """Tasks sent for images whose answers conflict or are suspect, or whose task was deleted."""
    states: dict[str, dict[str, int]] = field(default_factory=dict)
    """Each pool's count of images by state, after the pull."""
    unfinished: list[str] = field(default_factory=list)
    in_hand: dict[str, int] = field(default_factory=dict)
    """For pools whose audit has ended, how many tasks people are still working on. Their answers will count."""
    without_project: list[str] = field(default_factory=list)
    """Pools that await answers but have no project on this server."""
    bounds: dict[str, Bound] = field(default_factory=dict)
    """For the pools that asked for one."""


def pull(workspace: Workspace, pools: list[str], everything: bool = False) -> Pulled:
    pulled = Pulled()
    pushed = [pool for pool in pools if last_project(workspace, pool)]
    wanted = [pool for pool in pools if pool in pushed or (everything and _may_be_on_server(workspace, pool))]
    with_project = []
    if wanted:
        with connect_for(workspace, wanted) as studio:
            with_project = [pool for pool in wanted if _pull_pool(workspace, studio, pool, pulled, everything)]
    steer_pools(workspace, [pool for pool in pools if pool not in pushed and pool not in with_project])
    sum_up(workspace, pools, pulled)
    pulled.without_project = [pool for pool in pulled.unfinished if pool not in with_project]
    return pulled


def _may_be_on_server(workspace: Workspace, pool: str) -> bool:
    """A restored ledger can be older than the pool's first push."""
    has_server = external_server(workspace) or EmbeddedServer(workspace).credentials_file.exists()
    return bool(has_server and images_left(workspace, pool))


def sum_up(workspace: Workspace, pools: list[str], pulled: Pulled) -> None:
    pulled.states = {pool: dict(state_counts(workspace, pool)) for pool in pools}
    pulled.bounds = {pool: bound for pool in pools if (bound := current_bound(workspace, pool))}
    pulled.unfinished = [pool for pool in pools if images_left(workspace, pool)]
    in_hand = {pool: count_in_hand(workspace, pool) for pool in pools if pool not in pulled.unfinished}
    pulled.in_hand = {pool: count for pool, count in in_hand.items() if count}


def _pull_pool(workspace: Workspace, studio: Studio, pool: str, pulled: Pulled, everything: bool) -> bool:
    with workspace.lock_pool(pool):
        try:
            project = find_project(workspace, studio, pool)
            if project is None:
                check_not_elsewhere(workspace, studio, pool)
                return False
            _exchange(project, pulled, everything)
            return True
        finally:
            publish_pool(workspace, pool)


def _exchange(project: Project, pulled: Pulled, everything: bool) -> None:
    """Read the answers, apply the policy, and make the server match."""
    workspace, pool = project.workspace, project.pool
    was_open, answers_before = bool(images_left(workspace, pool)), pulled.answers
    refresh(project, pulled, everything)
    steer(workspace, pool)
    if was_open and not everything and not images_left(workspace, pool):
        # Training starts on this, so it does not rest on the server's clock alone.
        refresh(project, pulled, everything=True)
        steer(workspace, pool)
    while True:
        ahead = None if everything else _tasks_to_revise(project, pulled.answers - answers_before)
        pulled.queued += keep_up(project, ahead)
        unsent_edits = look_for_tasks_in_hand(project)
        if images_left(workspace, pool):
            offer_abandoned_tasks(project)
            break
        # Whoever submitted since the answers were read has no task in hand, and nothing would wait for that answer.
        news_before = pulled.answers + pulled.withdrawn
        refresh(project, pulled)
        if pulled.answers + pulled.withdrawn == news_before:
            break
        steer(workspace, pool)
    if unsent_edits:
        pulled.warnings[UNSENT_EDIT] += unsent_edits
    if unread := count_unread_answers(project):
        pulled.warnings[_UNREAD.format(pool=pool)] += unread


def _tasks_to_revise(project: Project, new_answers: int) -> int:
    """Enough to last until the next pull, if that comes as soon as this one did, and to reach a certificate."""
    bound = current_bound(project.workspace, project.pool)
    to_certificate = bound.reviews_left if bound and not bound.too_weak else 0
    return min(max(2 * new_answers, 2 * to_certificate, FEWEST_REVISED), MOST_REVISED)
