"""Scores each set on samples of one size, against the same real samples, and sums the trials up."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from boxvet.console import progress
from boxvet.cores import core_count
from boxvet.metrics import Layout, Reference, Scores, compare_boxes
from boxvet.metrics.catalogue import BOX_METRICS, COLUMNS, OBJECT_METRICS
from boxvet.metrics.layouts import strata_distance
from boxvet.models.encoders import View
from boxvet.pipeline.scoring.samples import Picture, Trial

type Embeddings = Mapping[str, NDArray[np.float32]]
type Row = dict[str, Any]

_UNLABELLED = "it needs labels, and some of these images are not reviewed yet"


def matrix(embeddings: Embeddings, items: Iterable[Picture | View]) -> NDArray[np.float32]:
    views = (item.view if isinstance(item, Picture) else item for item in items)
    return np.array([embeddings[view.key] for view in views], dtype=np.float32)


def has_labels(pictures: Iterable[Picture]) -> bool:
    return all(picture.labels is not None for picture in pictures)


def run_trials(
    trials: Sequence[Trial],
    samples: Sequence[Sequence[list[Picture]]],
    labelled: Sequence[bool],
    encoders: Mapping[str, Embeddings],
    seed: int,
) -> list[list[Scores]]:
    """`samples` has, for each set, its sample for each trial; the result has their scores."""
    # Importing scikit-learn brings a thread pool that the limit below must know of.
    import sklearn.cluster  # noqa: F401

    workers = min(len(trials), core_count(), 4)
    with progress("Scoring", len(trials) * len(samples)) as advance:

        def run_trial(number: int) -> list[Scores]:
            scorer = _Scorer(trials[number], encoders, seed + number)
            scores = []
            for samples_of_set, is_labelled in zip(samples, labelled, strict=True):
                scores.append(scorer.score(samples_of_set[number], is_labelled))
                advance(1)
            return scores

        # Small matrices gain nothing from the libraries' own threads. OpenMP's limit is set for each thread.
        limit = partial(threadpool_limits, 1 if workers > 1 else None)
        with limit(), ThreadPoolExecutor(workers, initializer=limit) as threads:
            by_trial = list(threads.map(run_trial, range(len(trials))))
    return [list(scores) for scores in zip(*by_trial, strict=True)]


class _Scorer:
    def __init__(self, trial: Trial, encoders: Mapping[str, Embeddings], seed: int) -> None:
        self._real = trial.real
        self._encoders = encoders
        self._seed = seed
        self._references = {
            kind: Reference(matrix(found, trial.real), matrix(found, trial.held_out), seed)
            for kind, found in encoders.items()
        }

    @cached_property
    def _crop_references(self) -> dict[str, Reference]:
        views = crops(self._real)
        return {kind: Reference(matrix(found, views), seed=self._seed) for kind, found in self._encoders.items()}

    def score(self, sample: list[Picture], labelled: bool) -> Scores:
        scores = Scores()
        for kind, embeddings in self._encoders.items():
            points = matrix(embeddings, sample)
            encoder_scores = self._references[kind].compare(points)
            if labelled:
                encoder_scores.absorb(self._object_metrics(sample, points, kind))
            elif has_labels(self._real):
                encoder_scores.leave_out(OBJECT_METRICS, _UNLABELLED)
            scores.absorb(encoder_scores, f"_{kind}")
        if labelled:
            scores.absorb(compare_boxes(_layouts(self._real), _layouts(sample)))
        elif has_labels(self._real):
            scores.leave_out(BOX_METRICS, _UNLABELLED)
        return scores

    def _object_metrics(self, sample: list[Picture], points: NDArray[np.float32], kind: str) -> Scores:
        embeddings = self._encoders[kind]
        on_crops = self._crop_references[kind].compare(matrix(embeddings, crops(sample)), only=["fd", "kd"])
        scores = Scores()
        for name, value in on_crops.items():
            scores[f"crop_{name}"] = value
            if name in on_crops.reasons:
                scores.leave_out([f"crop_{name}"], "there are too few objects")
        real = matrix(embeddings, self._real)
        real_layouts, layouts = _layouts(self._real), _layouts(sample)
        scores.attempt(["strata_kd"], lambda: [strata_distance(real, real_layouts, points, layouts, self._seed)])
        return scores


def _layouts(pictures: Iterable[Picture]) -> list[Layout]:
    return [picture.layout for picture in pictures]


def crops(sample: Sequence[Picture]) -> list[View]:
    """At most as many crops as the sample has images. Sets need one size, as FD grows when a set shrinks."""
    return [crop for picture in sample for crop in picture.crops][: len(sample)]


def sum_up(trials: Sequence[Scores]) -> tuple[Row, dict[str, str]]:
    """Each metric's mean and standard deviation, and the reason for each that most trials left undefined."""
    row: Row = {}
    reasons = {}
    for name in sorted(trials[0], key=list(COLUMNS).index):
        values = [scores[name] for scores in trials if name not in scores.reasons]
        if 2 * len(values) < len(trials):
            reasons[name] = statistics.mode(scores.reasons[name] for scores in trials if name in scores.reasons)
            values = []
        row[name] = statistics.fmean(values) if values else math.nan
        row[f"{name}_sd"] = statistics.stdev(values) if len(values) > 1 else math.nan
    return row, reasons


def describe_reasons(reasons: Mapping[str, str]) -> str:
    names = defaultdict(list)
    for name, reason in reasons.items():
        names[reason].append(name)
    return "; ".join(f"{', '.join(metrics)}: {reason}" for reason, metrics in names.items())
