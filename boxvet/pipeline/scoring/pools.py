"""Scores a workspace's pools, and the synthetic part of each mix."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path

from boxvet.errors import BoxvetError
from boxvet.labeling.policy.apply import steer_pools
from boxvet.labeling.pool.contents import images_for, mix_position, usable_states
from boxvet.labeling.review.states import OPEN
from boxvet.models.encoders import View
from boxvet.models.yolo.training import compute
from boxvet.pipeline.scoring.samples import ImageSet, Picture, Sampler
from boxvet.pipeline.scoring.saved import rows_to_keep
from boxvet.pipeline.scoring.table import Scored, score_sets
from boxvet.pipeline.scoring.teacher_map import teacher_scores
from boxvet.pipeline.studies.mixes import Mixer
from boxvet.pipeline.studies.results import write_results
from boxvet.workspace import Workspace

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
    steer_pools(workspace, pools, reorder=False)
    real, held_out = _real_pictures(workspace, "train"), _real_pictures(workspace, "val")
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

    workspace.db.executemany(
        "INSERT OR REPLACE INTO scores VALUES (?, ?)",
        [
            (digest, json.dumps({name: None if value != value else value for name, value in row.items()}))
            for row in scored.rows
            if (digest := digests.get((row["generator"], row["ratio"])))
        ],
    )
    scored.write(workspace.root, rows_to_keep(workspace.root, other_pools))
    write_results(workspace)
    return scored


def members_as_pictures(workspace: Workspace, rows: Iterable[sqlite3.Row]) -> list[Picture]:
    return [
        Picture(View(image, workspace.store.location(image + suffix)), source, width, height, labels)
        for image, suffix, source, width, height, labels, *_ in rows
    ]


def _real_pictures(workspace: Workspace, split: str) -> list[Picture]:
    query = (
        "SELECT id, suffix, source, width, height, labels FROM real_images JOIN images ON id = image WHERE split = ?"
    )
    return members_as_pictures(workspace, workspace.db.execute(query, [split]))


def _pool_sets(
    workspace: Workspace, pool: str, ratios: Sequence[float], real_count: int, cache: Path
) -> list[ImageSet]:
    """The whole pool, and what each ratio takes of it if every open image proves usable."""
    members = workspace.db.execute(
        f"""SELECT id, suffix, source, width, height, labels, state FROM members JOIN images ON id = image
        WHERE pool = ? AND state IN {(*usable_states(workspace), *OPEN, "spare")}""",
        [pool],
    ).fetchall()
    members.sort(key=lambda member: mix_position(workspace, member["id"] + member["suffix"]))
    states = [member["state"] for member in members]
    pictures = members_as_pictures(workspace, members[: (*states, "spare").index("spare")])
    of_teacher = teacher_scores(workspace, pool, cache)
    sets = []
    for ratio in (None, *ratios):
        count = len(pictures) if ratio is None else images_for(ratio, real_count)
        problem = f"the pool has {len(pictures)} usable images" if len(pictures) < max(count, 1) else None
        facts = {
            "unreviewed": sum(picture.labels is None for picture in pictures[:count]),
            "certified": states[:count].count("certified"),
            **of_teacher,
        }
        sets.append(ImageSet(pool, ratio, pictures[:count], problem, facts, of_teacher.reasons))
    return sets
