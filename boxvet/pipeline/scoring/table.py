"""From sets of pictures to rows of scores, wherever the pictures come from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np

from boxvet.console import note
from boxvet.errors import BoxvetError
from boxvet.files import write_table
from boxvet.labeling.pool.contents import REAL
from boxvet.metrics import nearest
from boxvet.metrics.arrays import centre
from boxvet.metrics.neighbours import Cloud
from boxvet.models import encoders
from boxvet.models.runtime.devices import Compute
from boxvet.pipeline.scoring import bootstrap
from boxvet.pipeline.scoring.bootstrap import Embeddings, Row
from boxvet.pipeline.scoring.comparability import differences
from boxvet.pipeline.scoring.samples import ImageSet, Picture, Sampler
from boxvet.pipeline.scoring.saved import NEAREST_FILE, SCORES_FILE
from boxvet.workspace.config import ScoreSettings

_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Scored:
    rows: list[Row]
    """As in scores.csv; an undefined metric is NaN."""
    nearest: list[Row]
    """As in nearest.csv."""
    warnings: list[str]

    def write(self, folder: Path, kept: Mapping[str, list[Row]] | None = None) -> None:
        """`kept` has earlier rows that stay, by file name."""
        for name, rows in ((SCORES_FILE, self.rows), (NEAREST_FILE, self.nearest)):
            write_table(folder / name, rows + (kept or {}).get(name, []))


def score_sets(
    real: Sequence[Picture],
    held_out: Sequence[Picture],
    sets: Sequence[ImageSet],
    sampler: Sampler,
    settings: ScoreSettings,
    base: Path,
    cache: Path,
    compute: Compute,
) -> Scored:
    """The first row is real against real, if there are real images to spare. `base` is for relative paths."""
    trials = sampler.real_trials(real, held_out)
    scorable = [own for own in sets if not own.problem]
    samples = [[sampler.draw(own.pictures, number) for number in range(len(trials))] for own in scorable]
    if trials[0].other_real:
        samples.insert(0, [trial.other_real for trial in trials])
        scorable.insert(0, ImageSet(REAL, None, real))
    labelled = [bootstrap.has_labels(real) and bootstrap.has_labels(own.pictures) for own in scorable]
    whole = [own for own in sets if own.ratio is None and own.pictures]
    warnings = [warning for own in whole for warning in differences(own.generator, real, own.pictures)]

    all_views = [picture.view for own in (real, *(own.pictures for own in whole)) for picture in own]
    views = [picture.view for trial in trials for picture in trial.held_out]
    for own_samples, has_labels in (*zip(samples, labelled, strict=True), ([t.real for t in trials], any(labelled))):
        views += [picture.view for sample in own_samples for picture in sample]
        views += [crop for sample in own_samples if has_labels for crop in bootstrap.crops(sample)]
    found, labels = _embed(views, all_views, settings, base, cache, compute, warnings)

    in_order: dict[str, Embeddings] = {kind: found[kind] for kind in settings.encoders if kind in found}
    scores = bootstrap.run_trials(trials, samples, labelled, in_order, sampler.seed)
    by_set = {(own.generator, own.ratio): trial_scores for own, trial_scores in zip(scorable, scores, strict=True)}
    rows = []
    for own in [*scorable[: bool(trials[0].other_real)], *sets]:
        values, reasons = (
            ({}, {"all": own.problem}) if own.problem else bootstrap.sum_up(by_set[own.generator, own.ratio])
        )
        facts = {
            "images": len(own.pictures),
            "sample": sampler.size,
            "trials": len(trials),
            "seed": sampler.seed,
            **own.facts,
        }
        closing = {"encoders": " ".join(labels), "undefined": bootstrap.describe_reasons(reasons | own.reasons)}
        rows.append({"generator": own.generator, "ratio": own.ratio, **facts, **closing, **values})
    metrics = {name: math.nan for row in rows for name in row if isinstance(row[name], float) and name != "ratio"}
    return Scored([row | (metrics | row) for row in rows], _nearest(real, whole, *next(iter(found.items()))), warnings)


def _embed(
    sampled: list[encoders.View],
    for_nearest: list[encoders.View],
    settings: ScoreSettings,
    base: Path,
    cache: Path,
    compute: Compute,
    warnings: list[str],
) -> tuple[dict[str, Embeddings], list[str]]:
    """The embeddings of each encoder that can be had, and the names. Only the first has the views `for_nearest`."""
    found: dict[str, Embeddings] = {}
    labels, problems = {}, []
    # DINOv2's neighbours are the nearer to what people call alike.
    for kind in sorted(set(settings.encoders), key=lambda kind: kind != "dinov2"):
        views = list(dict.fromkeys(sampled if found else for_nearest + sampled))
        try:
            encoder = encoders.find_encoder(kind, getattr(settings, kind), base)
            found[kind], precision = encoders.embed(encoder, views, cache, compute)
            labels[kind] = f"{encoder.label}:{precision}"
        except BoxvetError as error:
            problems.append(str(error))
            note(f"{kind} is left out.")
    if not found:
        raise BoxvetError("\n".join(problems))
    warnings += problems
    return found, [labels[kind] for kind in dict.fromkeys(settings.encoders) if kind in labels]


def _nearest(real: Sequence[Picture], sets: Sequence[ImageSet], kind: str, embeddings: Embeddings) -> list[Row]:
    targets = bootstrap.matrix(embeddings, real)
    usual = float(np.sqrt(np.median(Cloud(targets, centre(targets)).own_neighbours()[:, 0]).clip(min=0)))
    rows = []
    for own in sets:
        parts = (nearest(targets, bootstrap.matrix(embeddings, part)) for part in batched(own.pictures, _ROWS_AT_ONCE))
        indices, distances = map(np.concatenate, zip(*parts, strict=True))
        for position in distances.argsort(kind="stable"):
            picture, neighbour, distance = own.pictures[position], real[indices[position]], float(distances[position])
            rows.append(
                {
                    "generator": own.generator,
                    "source": picture.source,
                    "nearest_real": neighbour.source,
                    "distance": distance,
                    "relative_distance": distance / usual if 0 < usual < math.inf else math.nan,
                    "encoder": kind,
                    "image": picture.view.image,
                    "nearest_image": neighbour.view.image,
                }
            )
    return rows
