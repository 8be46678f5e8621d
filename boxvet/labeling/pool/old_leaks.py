"""Takes out the leaks that a workspace holds already, as those an earlier release let in. No answer is lost."""

from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.formats.dataset import Finding
from boxvet.labeling.pool.contents import REAL
from boxvet.labeling.pool.leaks import Arrival, HeldOut
from boxvet.labeling.pool.sources import RENAMED, Sources
from boxvet.terms import Handling
from boxvet.workspace import Workspace
from boxvet.workspace.findings_file import FINDINGS_FILE, write_findings
from boxvet.workspace.locks import PoolLock


class OnlyCopies(BoxvetError):
    """No training image would be left."""


def leave_copies_out_of_training(workspace: Workspace) -> list[Finding]:
    """Take the copies of held-out images out of the real training split, and return what was found."""
    copies = HeldOut(workspace).copies_in_training()
    if len(copies) == workspace.ledger.real.count("train"):
        raise OnlyCopies(
            "Every real training image is a copy of a validation or test image, so no score can be trusted. "
            "Make a workspace from other training images, or with `init --resplit`."
        )
    findings = []
    with workspace.transaction() as transaction:
        for image, leak in copies.items():
            # Another command may have taken it out meanwhile.
            if source := transaction.real.source_of(image):
                transaction.real.delete(image)
                findings.append(Finding(f"copy of a {leak.split} image left out of train", source, leak.source))
                # Held-out images were listed as its near-duplicates, which they no longer are.
                transaction.findings.forget_detail(REAL, source)
        transaction.findings.record(REAL, findings)
    return findings


def recheck_real(workspace: Workspace) -> None:
    if not workspace.ledger.findings.is_unchecked(REAL):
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
    with workspace.transaction() as transaction:
        transaction.findings.mark_checked(REAL)


def recheck_pool(lock: PoolLock) -> None:
    """Also gives a source of its own to each image that shares one."""
    workspace, pool = lock.workspace, lock.pool
    # First, as a copy in the training split would pass for the origin of a pool's leak.
    recheck_real(workspace)
    if not workspace.ledger.findings.is_unchecked(pool):
        return
    images = workspace.ledger.images.of_pool(pool)
    given_sources = workspace.ledger.members.sources(pool)
    arrivals = [Arrival(image.id, image.name, image.thumbnail, image.thumbnail) for image in images]
    leaks = HeldOut(workspace).leaks_among(arrivals)
    sources = Sources(in_pool=(), incoming=given_sources.values())
    findings = []
    with workspace.transaction() as transaction:
        for image in images:
            given = given_sources[image.id]
            source = sources.take(given)
            if source != given:
                transaction.members.set_source(pool, image.id, source)
                findings.append(Finding(RENAMED, source, given))
            if leak := leaks.get(image.id):
                transaction.members.set_handling(pool, [image.id], Handling.LEAK, leak.reason)
                findings.append(Finding(leak.reason, source, leak.source))
        transaction.findings.record(pool, findings)
        transaction.findings.mark_checked(pool)
    if findings:
        write_findings(workspace)
    if leaks:
        note(
            f"{len(leaks)} images of {pool} were made from validation or test images, and are left out from now on; "
            f"{FINDINGS_FILE} lists them. Their answers are kept, and runs that were trained on them are outdated."
        )
