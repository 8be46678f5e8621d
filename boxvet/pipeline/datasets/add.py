"""Takes in a pool that comes with labels, as from a simulator."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from boxvet.arguments import as_list
from boxvet.errors import BoxvetError
from boxvet.formats.class_rules import plan_attachments, read_renames
from boxvet.formats.dataset import REPEATED_SPLIT, Dataset, Finding
from boxvet.formats.yolo_labels import boxes_of, format_labels
from boxvet.labeling.cycle import write_pools
from boxvet.labeling.pool.contents import state_counts
from boxvet.labeling.pool.intake import admit, check_pool_name
from boxvet.labeling.prelabel import Prelabelled, prelabel
from boxvet.labeling.proposals.class_names import map_classes
from boxvet.labeling.review.edits import as_regions
from boxvet.labeling.review.rounds import update_review
from boxvet.pipeline.datasets.curation import Curation, curate
from boxvet.pipeline.datasets.init import read_dataset
from boxvet.pipeline.studies.results import write_results
from boxvet.terms import Cause, State
from boxvet.workspace import Workspace
from boxvet.workspace.findings_file import write_findings
from boxvet.workspace.store import Incoming

_WHY = "These boxes came with the picture. Check them, and look for missed objects."


@dataclass(frozen=True)
class Added:
    pool: str
    new_images: int
    states: Counter[str]
    findings: Counter[str]
    pushed: Prelabelled | None
    """Set if the labels went for audit."""


def add(
    workspace: Workspace,
    dataset: Path | str,
    *,
    pool: str,
    map: Sequence[str] = (),
    audit: bool = False,
    curation: Curation | None = None,
    format: str | None = None,
    images: Path | str | None = None,
    exif_frame: str | None = None,
) -> Added:
    """Take all splits of a labelled dataset into a pool. With `audit`, annotators check its labels first.

    Classes are matched by name. `map` holds rules such as "pedestrian=person", or "tree=" to drop a class.
    """
    check_pool_name(workspace, pool)
    curation = curation or Curation()
    with workspace.scratch() as scratch:
        given = read_dataset(dataset, scratch, curation, format, images, exif_frame, split_lists=False)
        vehicles_of = plan_attachments(given.classes, as_list(curation.attach))
        new_class_of = _map_classes(workspace, given, as_list(map), gone=list(vehicles_of))
        # A pool has no splits to repeat.
        findings = [finding for finding in given.findings if finding.what != REPEATED_SPLIT]
        # Unlike a real image, one that nobody labelled is not taken for background.
        findings += [
            Finding("no label file, left out", sample.source) for sample in given.samples if not sample.has_labels
        ]
        labelled = [sample for sample in given.samples if sample.has_labels]
        curated = curate(labelled, curation, vehicles_of, new_class_of, findings)
        if not curated:
            raise BoxvetError(f"No image of {dataset} can be used: {findings[-1].what}.")
        curated.sort(key=lambda item: not len(item.sample.boxes))  # Of copies, one with boxes stays.
        samples = [item.sample for item in curated]
        with_crowds = [sample.source for sample in samples if len(sample.crowds)]
        findings += [Finding("crowd or difficult region: not taught", source) for source in with_crowds]
        pictures = (Incoming(Path(item.sample.path), item.reshaping) for item in curated)
        labels = [format_labels(sample.boxes) for sample in samples]
        new_images = admit(workspace, pool, [sample.source for sample in samples], pictures, labels, findings)
    return finish_adding(workspace, pool, new_images, audit)


def finish_adding(workspace: Workspace, pool: str, new_images: int, audit: bool) -> Added:
    """With `audit`, the pool's provided labels become proposals, and are pushed."""
    if audit:
        with workspace.lock_pool(pool), workspace.transaction() as transaction:
            for member in transaction.members.of_pool(pool, [State.PROVIDED]):
                proposal = as_regions(boxes_of(member.labels or ""))
                transaction.requests.add_round(pool, member.image, Cause.PROPOSAL, _WHY, proposal)
                update_review(workspace, transaction, pool, member.image)
    write_pools(workspace, [pool])
    write_findings(workspace)
    write_results(workspace)
    pushed = prelabel(workspace, pool=pool) if audit else None
    return Added(pool, new_images, state_counts(workspace, pool), workspace.ledger.findings.counts(pool), pushed)


def _map_classes(workspace: Workspace, dataset: Dataset, rules: Sequence[str], gone: Sequence[int]) -> list[int]:
    renamed = read_renames(dataset.classes, rules, "--map", may_drop=True)
    used = {class_id for sample in dataset.samples for class_id in sample.boxes.classes.tolist()} - set(gone)
    return map_classes(workspace, dataset.classes, renamed, used)
