"""What a pool's boxes are made from, and which proposals are in step with that."""

from dataclasses import dataclass, replace

from boxvet.labeling.proposals.patch_detector import PatchDetector
from boxvet.labeling.proposals.proposer import Proposer
from boxvet.labeling.proposals.teacher import Teacher, load_teacher
from boxvet.labeling.proposals.tightening import Tightener
from boxvet.terms import ProposerKind
from boxvet.workspace import Workspace
from boxvet.workspace.ledger import Transaction


@dataclass(frozen=True)
class Lineup:
    """The numbers are proposers' ids."""

    teacher: int | None = None
    brought: tuple[int, ...] = ()
    extras: tuple[int, ...] = ()
    """Those that have won a trial."""
    second_opinion: bool = False

    @property
    def models(self) -> tuple[int, ...]:
        """The proposers that can be run on any image."""
        return (self.teacher, *self.extras) if self.teacher else self.extras

    @property
    def proposers(self) -> tuple[int, ...]:
        return (*self.brought, *self.models)

    @property
    def quick(self) -> Lineup:
        """Without what would delay the first tasks."""
        return Lineup(self.teacher, self.brought)


def current_lineup(workspace: Workspace, pool: str) -> Lineup:
    stored = workspace.ledger.pools.get(pool).lineup
    teacher = workspace.ledger.teachers.latest()
    return Lineup(
        teacher.id if teacher and stored.get("uses_teacher", True) else None,
        tuple(stored.get("brought", ())),
        # Lost weights are no error, since a later trial trains them again.
        tuple(extra for extra in stored.get("extras", ()) if _has_its_weights(workspace, extra)),
        stored.get("second_opinion", False),
    )


def _has_its_weights(workspace: Workspace, extra: int) -> bool:
    settings = workspace.ledger.proposers.get(extra).settings
    return "weights" not in settings or workspace.root.joinpath(settings["weights"]).exists()


def load_models(workspace: Workspace, lineup: Lineup) -> list[Proposer]:
    """In the order in which they must run."""
    detectors: list[Proposer] = []
    tighteners = []
    for record in map(workspace.ledger.proposers.get, lineup.models):
        if record.kind is ProposerKind.TIGHTENER:
            others = [other for other in lineup.proposers if other != record.id]
            tighteners.append(Tightener(record.id, record.settings["model"], others))
        else:
            detectors.append(load_detector(workspace, record.id))
    return [*detectors, *tighteners]


def load_detector(workspace: Workspace, proposer: int) -> Teacher | PatchDetector:
    _, kind, origin, settings = workspace.ledger.proposers.get(proposer)
    if kind is ProposerKind.TEACHER:
        return load_teacher(workspace, proposer)
    if kind is ProposerKind.RESIZED:
        return replace(load_teacher(workspace, settings["teacher"]), id=proposer, imgsz=settings["imgsz"])
    weights, taught = workspace.root / settings["weights"], frozenset(settings["taught"])
    if kind is ProposerKind.POOL_REFIT:
        return Teacher(proposer, weights, origin, settings["imgsz"], list(range(len(workspace.classes))), taught=taught)
    return PatchDetector(proposer, weights, settings["encoder"], settings["patches"], taught)


def taught_images(workspace: Workspace, lineup: Lineup) -> set[str]:
    return {image for model in load_models(workspace, lineup) for image in model.taught}


def fusions_in_step(workspace: Workspace, pool: str) -> list[int] | None:
    """The proposers whose proposals need no renewing. None for a pool that has only ever had teachers' own boxes."""
    return workspace.ledger.pools.get(pool).lineup.get("in_step")


def set_uses_teacher(transaction: Transaction, pool: str, uses_teacher: bool) -> None:
    stored = transaction.pools.get(pool).lineup
    if uses_teacher != stored.get("uses_teacher", True):
        transaction.pools.update_lineup(pool, {"uses_teacher": uses_teacher})
        outdate_proposals(transaction, pool)


def add_brought(transaction: Transaction, pool: str, proposer: int, outdates_proposals: bool) -> None:
    stored = transaction.pools.get(pool).lineup
    brought = list(dict.fromkeys([*stored.get("brought", ()), proposer]))
    in_step = [] if outdates_proposals else stored.get("in_step", [])
    transaction.pools.update_lineup(pool, {"brought": brought, "in_step": in_step})


def outdate_proposals(transaction: Transaction, pool: str) -> None:
    transaction.pools.update_lineup(pool, {"in_step": []})


def note_fusion(transaction: Transaction, pool: str, fusion: int) -> None:
    """One more whose proposals are in step."""
    in_step = transaction.pools.get(pool).lineup.get("in_step", [])
    transaction.pools.update_lineup(pool, {"in_step": list(dict.fromkeys([*in_step, fusion]))})


def replace_lineup(transaction: Transaction, pool: str, lineup: Lineup) -> None:
    """From now on no proposal is in step."""
    stored = transaction.pools.get(pool).lineup
    # An answer can still come for the boxes that are retired now, and their origins must be known then.
    for proposer in stored.get("retired", ()):
        if transaction.proposers.get(proposer).kind is ProposerKind.FUSION:
            transaction.proposers.forget_unused_candidates(proposer)
    improvements = {"extras": lineup.extras, "second_opinion": lineup.second_opinion}
    transaction.pools.update_lineup(pool, {**improvements, "in_step": [], "retired": stored.get("in_step", [])})
