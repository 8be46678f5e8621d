"""Takes out the leaks that a workspace holds already, as those an earlier release let in. No answer is lost."""

from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.formats.dataset import Finding
from boxvet.labeling.pool.leaks import HeldOut, Suspect
from boxvet.labeling.pool.sources import RENAMED, Sources
from boxvet.workspace import Workspace
from boxvet.workspace.findings import FINDINGS_FILE, record_findings, write_findings

_REAL = "real"


class OnlyCopies(BoxvetError):
    """No training image would be left."""


def is_unchecked(workspace: Workspace, name: str) -> bool:
    return workspace.db.execute("SELECT 1 FROM unchecked_sets WHERE name = ?", [name]).fetchone() is not None


def leave_copies_out_of_training(workspace: Workspace) -> list[Finding]:
    """Take the copies of held-out images out of the real training split, and return what was found."""
    copies = HeldOut(workspace).copies_in_training()
    if len(copies) == len(workspace.real_labels("train")):
        raise OnlyCopies(
            "Every real training image is a copy of a validation or test image, so no score can be trusted. "
            "Make a workspace from other training images, or with `init --resplit`."
        )
    findings = []
    with workspace.transaction():
        for image, leak in copies.items():
            query = "DELETE FROM real_images WHERE image = ? RETURNING source"
            for (source,) in workspace.db.execute(query, [image]).fetchall():
                findings.append(Finding(f"copy of a {leak.split} image left out of train", source, leak.source))
                # It is no longer a near-duplicate in another split.
                workspace.db.execute("DELETE FROM findings WHERE scope = ? AND detail = ?", [_REAL, source])
        record_findings(workspace, _REAL, findings)
    return findings


def recheck_real(workspace: Workspace) -> None:
    if not is_unchecked(workspace, _REAL):
        return
    try:
        findings = leave_copies_out_of_training(workspace)
    except OnlyCopies as error:
        # The workspace must still open, for the answers that it holds.
        note(str(error))
        findings = []
    if findings:
        write_findings(workspace)
        note(
            f"{len(findings)} real training images are copies of validation or test images, and are left out from now "
            f"on; {FINDINGS_FILE} lists them. Runs that were trained on them are outdated."
        )
    workspace.db.execute("DELETE FROM unchecked_sets WHERE name = ?", [_REAL])


def recheck_pool(workspace: Workspace, pool: str) -> None:
    """The caller holds the pool's lock."""
    # First, as a copy in the training split would pass for the origin of a pool's leak.
    recheck_real(workspace)
    if not is_unchecked(workspace, pool):
        return
    db = workspace.db
    members = db.execute(
        """SELECT id, id || suffix AS name, thumbnail, source FROM members JOIN images ON id = image
        WHERE pool = ? ORDER BY images.rowid""",
        [pool],
    ).fetchall()
    suspects = [Suspect(member["id"], member["name"], member["thumbnail"], member["thumbnail"]) for member in members]
    leaks = HeldOut(workspace).leaks_among(suspects)
    sources, findings = Sources(in_pool=(), incoming=[member["source"] for member in members]), []
    with workspace.transaction():
        for member in members:
            key = {"pool": pool, "image": member["id"]}
            source = sources.take(member["source"])
            if source != member["source"]:
                query = "UPDATE members SET source = :source WHERE pool = :pool AND image = :image"
                db.execute(query, key | {"source": source})
                findings.append(Finding(RENAMED, source, member["source"]))
            if leak := leaks.get(member["id"]):
                db.execute(
                    """UPDATE members SET state = 'skipped', reason = :why, left_out = :why,
                        labels = NULL, answer = NULL
                    WHERE pool = :pool AND image = :image""",
                    key | {"why": leak.reason},
                )
                findings.append(Finding(leak.reason, source, leak.source))
        record_findings(workspace, pool, findings)
        db.execute("DELETE FROM unchecked_sets WHERE name = ?", [pool])
    if findings:
        write_findings(workspace)
    if leaks:
        note(
            f"{len(leaks)} images of {pool} were made from validation or test images, and are left out from now on; "
            f"{FINDINGS_FILE} lists them. Their answers are kept, and runs that were trained on them are outdated."
        )
