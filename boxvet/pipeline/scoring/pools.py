"""Scores a workspace's pools, and the synthetic part of each mix."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from boxvet.errors import BoxvetError
from boxvet.labeling.cycle import update_pools
from boxvet.labeling.pool.contents import hopeful_states, images_for, mix_position
from boxvet.models.encoders import View
from boxvet.models.yolo.training import compute
from boxvet.pipeline.scoring.samples import ImageSet, Picture, Sampler
from boxvet.pipeline.scoring.saved import rows_to_keep
from boxvet.pipeline.scoring.table import Scored, score_sets
from boxvet.pipeline.scoring.teacher_map import teacher_scores
from boxvet.pipeline.studies.mixes import Mixer
from boxvet.pipeline.studies.results import write_results
from boxvet.terms import State
from boxvet.workspace import Workspace
from boxvet.workspace.ledger.tables.members import Member

_SAMPLE_SHARE = 0.1


def score(
    workspace: Workspace,
    *,
    pools: Sequence[str] = (),
    ratios: Sequence[float] | None = None,
    encoders: Sequence[str] | None = None,
    dinov2: str | None = None,
    inception: str | None = None,
    size: int | None = None,
    trials: int | None = None,
    seed: int | None = None,
) -> Scored:
    """Compare each pool, and each mix's share of it, with the real training split. Writes scores.csv and nearest.csv.

    An audit need not be finished: images that await review count for the metrics that need no labels.
    """
    # A path in an option is relative to the current folder; one in boxvet.toml, to the workspace.
    dinov2, inception = (str(Path(p).resolve()) if p and Path(p).exists() else p for p in (dinov2, inception))
    options = {"encoders": encoders, "dinov2": dinov2, "inception": inception, "size": size, "trials": trials}
    settings = workspace.config.score.overridden(**options, seed=seed)
    ratios = sorted(set(workspace.config.mix.overridden(ratios=ratios).ratios))
    if not (pools := workspace.pools(pools)):
        raise BoxvetError("There is no pool to score. Make one, or score folders with --real DIR --synthetic DIR.")
    other_pools = set(workspace.pools()) - set(pools)
    rows_to_keep(workspace.root, other_pools)  # So that a table which cannot be read is refused before the work.
    update_pools(workspace, pools, reorder=False)
    real, held_out = real_pictures(workspace, "train"), real_pictures(workspace, "val")
    mixer, cache = Mixer(workspace), workspace.root / "embeddings"
    sets = [own for pool in pools for own in _pool_sets(workspace, pool, ratios, len(real), cache)]
    # Now, as a pull may change the labels while the images are embedded.
    finished = [own for own in sets if own.ratio and not own.problem and not own.facts["unreviewed"]]
    digests = {
        (own.generator, own.ratio): mix.digest for own in finished if (mix := mixer.draw(own.generator, own.ratio or 0))
    }
    matched = min(settings.size or images_for(_SAMPLE_SHARE, len(real)), len(real))
    sampler = Sampler(matched, settings.trials, settings.seed)
    scored = score_sets(real, held_out, sets, sampler, settings, workspace.root, cache, compute(workspace))

    with workspace.transaction() as transaction:
        for row in scored.rows:
            if digest := digests.get((row["generator"], row["ratio"])):
                transaction.runs.store_dataset_scores(digest, _without_nan(row))
    scored.write(workspace.root, rows_to_keep(workspace.root, other_pools))
    write_results(workspace)
    return scored


def _without_nan(row: Mapping[str, Any]) -> dict[str, Any]:
    """JSON has no NaN."""
    return {name: None if isinstance(value, float) and math.isnan(value) else value for name, value in row.items()}


def member_picture(workspace: Workspace, member: Member) -> Picture:
    view = View(member.image, workspace.store.location(member.name))
    return Picture(view, member.source, member.width, member.height, member.labels)


def real_pictures(workspace: Workspace, split: str) -> list[Picture]:
    pictures = []
    for real in workspace.ledger.real.images(split):
        image = real.image
        view = View(image.id, workspace.store.location(image.name))
        pictures.append(Picture(view, real.source, image.width, image.height, image.labels))
    return pictures


def _pool_sets(
    workspace: Workspace, pool: str, ratios: Sequence[float], real_count: int, cache: Path
) -> list[ImageSet]:
    """The whole pool, and what each ratio takes of it if every open image proves usable."""
    members = workspace.ledger.members.of_pool(pool, hopeful_states(workspace))
    members.sort(key=lambda member: mix_position(workspace, member.name))
    # A mix ends at the first spare.
    members = list(itertools.takewhile(lambda member: member.state is not State.SPARE, members))
    pictures = [member_picture(workspace, member) for member in members]
    of_teacher = teacher_scores(workspace, pool, cache)
    sets = []
    for ratio in (None, *ratios):
        count = len(pictures) if ratio is None else images_for(ratio, real_count)
        problem = f"the pool has {len(pictures)} usable images" if len(pictures) < max(count, 1) else None
        facts = {
            "unreviewed": sum(picture.labels is None for picture in pictures[:count]),
            "certified": sum(member.state is State.CERTIFIED for member in members[:count]),
            **of_teacher,
        }
        sets.append(ImageSet(pool, ratio, pictures[:count], problem, facts, of_teacher.reasons))
    return sets
