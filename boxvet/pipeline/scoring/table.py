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
        kept = kept or {}
        write_table(folder / SCORES_FILE, self.rows + kept.get(SCORES_FILE, []))
        write_table(folder / NEAREST_FILE, self.nearest + kept.get(NEAREST_FILE, []))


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
    scorable = [image_set for image_set in sets if not image_set.problem]
    samples = []
    for image_set in scorable:
        samples.append([sampler.draw(image_set.pictures, number) for number in range(len(trials))])
    listed_sets = list(sets)
    if trials[0].other_real:
        real_set = ImageSet(REAL, None, real)
        listed_sets.insert(0, real_set)
        scorable.insert(0, real_set)
        samples.insert(0, [trial.other_real for trial in trials])
    labelled = [bootstrap.has_labels(real) and bootstrap.has_labels(image_set.pictures) for image_set in scorable]

    whole_sets = [image_set for image_set in sets if image_set.ratio is None and image_set.pictures]
    warnings = []
    views_for_nearest = [picture.view for picture in real]
    for image_set in whole_sets:
        warnings += differences(image_set.generator, real, image_set.pictures)
        views_for_nearest += [picture.view for picture in image_set.pictures]

    sampled_views = _views_of([trial.held_out for trial in trials], with_crops=False)
    for samples_of_set, is_labelled in zip(samples, labelled, strict=True):
        sampled_views += _views_of(samples_of_set, with_crops=is_labelled)
    sampled_views += _views_of([trial.real for trial in trials], with_crops=any(labelled))
    found, labels = _embed(sampled_views, views_for_nearest, settings, base, cache, compute, warnings)

    in_order: dict[str, Embeddings] = {kind: found[kind] for kind in settings.encoders if kind in found}
    scores = bootstrap.run_trials(trials, samples, labelled, in_order, sampler.seed)
    by_set = {
        (image_set.generator, image_set.ratio): trial_scores
        for image_set, trial_scores in zip(scorable, scores, strict=True)
    }
    rows = []
    for image_set in listed_sets:
        if image_set.problem:
            values: Row = {}
            reasons = {"all": image_set.problem}
        else:
            values, reasons = bootstrap.sum_up(by_set[image_set.generator, image_set.ratio])
        rows.append(
            {
                "generator": image_set.generator,
                "ratio": image_set.ratio,
                "images": len(image_set.pictures),
                "sample": sampler.size,
                "trials": len(trials),
                "seed": sampler.seed,
                **image_set.facts,
                "encoders": " ".join(labels),
                "undefined": bootstrap.describe_reasons(reasons | image_set.reasons),
                **values,
            }
        )
    _fill_missing_metrics(rows)
    first_kind = next(iter(found))
    return Scored(rows, _nearest(real, whole_sets, first_kind, found[first_kind]), warnings)


def _views_of(samples: Sequence[Sequence[Picture]], with_crops: bool) -> list[encoders.View]:
    views = [picture.view for sample in samples for picture in sample]
    if with_crops:
        views += [crop for sample in samples for crop in bootstrap.crops(sample)]
    return views


def _fill_missing_metrics(rows: Sequence[Row]) -> None:
    """Give each row NaN for the metrics that only other rows have."""
    metrics = []
    for row in rows:
        metrics += [name for name, value in row.items() if isinstance(value, float) and name != "ratio"]
    for metric in dict.fromkeys(metrics):
        for row in rows:
            row.setdefault(metric, math.nan)


def _embed(
    sampled: list[encoders.View],
    for_nearest: list[encoders.View],
    settings: ScoreSettings,
    base: Path,
    cache: Path,
    compute: Compute,
    warnings: list[str],
) -> tuple[dict[str, Embeddings], list[str]]:
    """The embeddings of each encoder that works, and those encoders' labels. One that fails adds to `warnings`.

    Only the first encoder in the result has embedded the views `for_nearest`.
    """
    found: dict[str, Embeddings] = {}
    labels = {}
    problems = []
    # DINOv2 goes first, as its nearest neighbours agree better with what people call alike.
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
    # Distances are also given relative to the usual one between a real image and its nearest real neighbour.
    squared_distances = Cloud(targets, centre(targets)).own_neighbours()[:, 0]
    usual = float(np.sqrt(np.median(squared_distances).clip(min=0)))
    rows = []
    for image_set in sets:
        batches = batched(image_set.pictures, _ROWS_AT_ONCE)
        parts = [nearest(targets, bootstrap.matrix(embeddings, batch)) for batch in batches]
        indices = np.concatenate([part_indices for part_indices, _ in parts])
        distances = np.concatenate([part_distances for _, part_distances in parts])
        for position in distances.argsort(kind="stable"):
            picture = image_set.pictures[position]
            neighbour = real[indices[position]]
            distance = float(distances[position])
            rows.append(
                {
                    "generator": image_set.generator,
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
