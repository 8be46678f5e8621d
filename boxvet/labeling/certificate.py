"""Certifies a pool's unseen images while its sample bears that out, and takes that back when it does not."""

import json
from dataclasses import asdict, dataclass

from boxvet.boxes import Boxes
from boxvet.console import note
from boxvet.formats.yolo_labels import format_labels
from boxvet.labeling.policy.bound import allowed_wrong, level, worth_certifying
from boxvet.labeling.pools import state_counts
from boxvet.labeling.proposals import PROPOSED
from boxvet.labeling.reviewers import catch_rate
from boxvet.labeling.sampling import Listed, sample_row
from boxvet.labeling.states import OPEN
from boxvet.workspace import Workspace


@dataclass(frozen=True)
class Bound:
    max_error: float
    confidence: float
    wrong_iou: float
    certified: int
    error_at_most: float | None
    """The share of the pool's images that could be wrong if the audit stopped now."""
    draws: int
    wrong_draws: int
    """Of the random draws that were decided."""
    reviews_left: int
    """A forecast."""
    too_weak: bool
    """The forecast is that no certificate will come."""
    provided: int
    """Images that came with labels, which the bound is not about."""
    catch_rate: float | None
    """The share of planted faults that reviewers caught. The bound covers only what they would catch."""


def current_bound(workspace: Workspace, pool: str) -> Bound | None:
    """As of the last pull. None unless the pool has asked for one."""
    row = sample_row(workspace, pool)
    return Bound(**json.loads(row["standing"])) if row and row["standing"] else None


def certify(workspace: Workspace, pool: str, listed: Listed | None) -> None:
    """Call inside a transaction. With no sample, no image stays certified."""
    row, policy, counts = sample_row(workspace, pool), workspace.policy(pool), state_counts(workspace, pool)
    covered, standing = [], None
    if listed and row:
        sample, unseen = listed.sample, listed.unseen
        allowed = allowed_wrong(policy.max_error, listed.usable)
        most_wrong = sample.most_wrong(level(policy.confidence, listed.number))
        if most_wrong <= allowed and (counts["certified"] or worth_certifying(len(unseen), allowed, listed.usable)):
            covered = unseen
        spared = len(covered) or min(row["expected_unseen"], len(unseen) - 1)
        too_weak = not covered and not worth_certifying(spared, allowed, listed.usable)
        standing = Bound(
            policy.max_error,
            policy.confidence,
            policy.wrong_iou,
            len(covered),
            most_wrong / listed.usable if listed.usable else None,
            int((sample.drawn & (sample.right | sample.wrong)).sum()),
            int((sample.drawn & sample.wrong).sum()),
            sum(counts[state] for state in (*OPEN, "certified")) - (0 if too_weak else spared),
            too_weak,
            counts["provided"],
            catch_rate(workspace, pool),
        )
    if counts["certified"] and not covered:
        note(f"The certificate of {pool} no longer stands, so its unseen images await review again.")
    _mark_certified(workspace, pool, set(covered))
    stored = json.dumps(asdict(standing)) if standing else None
    workspace.db.execute("UPDATE samples SET standing = ? WHERE pool = ?", [stored, pool])


def _mark_certified(workspace: Workspace, pool: str, images: set[str]) -> None:
    db = workspace.db
    before = {
        image for (image,) in db.execute("SELECT image FROM members WHERE pool = ? AND state = 'certified'", [pool])
    }
    changes: list[tuple[str, str | None, str]] = [("pending", None, image) for image in before - images]
    for image in images - before:
        query = f"SELECT regions FROM {PROPOSED} WHERE members.pool = ? AND members.image = ?"
        regions = json.loads(db.execute(query, [pool, image]).fetchone()[0])
        changes.append(("certified", format_labels(Boxes.tidy(regions.values())[0]), image))
    db.executemany(
        "UPDATE members SET state = ?, labels = ? WHERE image = ? AND pool = ?", [(*row, pool) for row in changes]
    )
