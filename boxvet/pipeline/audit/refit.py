"""`teacher --refit`: pull, train, and renew the tasks that nobody has touched."""

from collections.abc import Sequence
from dataclasses import dataclass

from boxvet.errors import BoxvetError
from boxvet.labeling.cycle import update_pools
from boxvet.labeling.proposals.lineup import fusions_in_step, outdate_proposals
from boxvet.labeling.proposals.refit import Trial, refit
from boxvet.labeling.proposals.renewing import catch_up, renew_with_teacher
from boxvet.labeling.proposals.teacher import Teacher, current_teacher
from boxvet.pipeline.audit.answers import pull_if_possible
from boxvet.workspace import Workspace
from boxvet.workspace.ledger.tables.teachers import REFITTED


@dataclass(frozen=True)
class Refitted(Trial):
    renewed: int
    """Proposals."""


def refit_teacher(
    workspace: Workspace,
    *,
    pools: Sequence[str] = (),
    epochs: int | None = None,
    imgsz: int | None = None,
    batch: int | None = None,
    seed: int = 0,
) -> Refitted:
    """Train the teacher further on the real training split and the reviews of `pools`.

    It is adopted only if it makes held-out reviews quicker to correct. It then renews those pools' untouched tasks.
    """
    pools, teacher = workspace.pools(pools), current_teacher(workspace)
    if teacher is None:
        raise BoxvetError("There is no teacher to refit. Run `boxvet teacher` first.")
    if not teacher.is_yolo:
        raise BoxvetError(
            "Only a YOLO teacher can be refitted. `boxvet improve` learns from the reviews for any teacher."
        )
    defaults = workspace.config.teacher
    settings = defaults.overridden(epochs=epochs or defaults.refit_epochs, imgsz=imgsz or teacher.imgsz, batch=batch)
    pull_if_possible(workspace, pools)
    trial = refit(workspace, pools, settings, seed)
    renewed = 0
    teacher = trial.teacher if trial.adopted else teacher
    # Also if this refit lost: the one before may have been killed while it renewed.
    if teacher.origin.startswith(REFITTED):
        pull_if_possible(workspace, pools)
        renewed = sum(_renew(workspace, pool, teacher, trial.adopted) for pool in pools)
        update_pools(workspace, pools, afresh=True)
        pull_if_possible(workspace, pools, full=True)
    return Refitted(**vars(trial), renewed=renewed)


def _renew(workspace: Workspace, pool: str, teacher: Teacher, is_new: bool) -> int:
    if fusions_in_step(workspace, pool) is None:
        return renew_with_teacher(workspace, pool, teacher)
    # The pool's other sources keep their say.
    with workspace.lock(f"improving-{pool}"):
        if is_new:
            with workspace.transaction() as transaction:
                outdate_proposals(transaction, pool)
        return catch_up(workspace, pool, "teacher --refit")
