"""How far the reviewers can be trusted: their pace, the planted faults that they catch, and their agreement."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from boxvet.labeling.maths.faults import Fault
from boxvet.labeling.maths.right_box import Tolerance
from boxvet.labeling.review.edits import as_boxes
from boxvet.labeling.review.states import agree, standing_answers
from boxvet.workspace import Workspace

MOST_SECONDS = 300
"""Longer than this on one image is a tab left open."""


def reviewing(workspace: Workspace, pool: str) -> dict[str, Any]:
    """Counts every answer that was ever given, as each took someone's time: skips, checks and deleted ones too."""
    catches = _catches(workspace, pool)
    annotators = {}
    total_seconds = 0.0
    for annotator, times in sorted(workspace.ledger.events.seconds_by_annotator(pool, MOST_SECONDS).items()):
        known_times = [seconds for seconds in times if seconds is not None]
        total_seconds += sum(known_times)
        annotators[annotator] = {
            "answers": len(times),
            "seconds_per_image": mean_or_none(known_times),
            **_check_summary(catches.get(annotator, [])),
        }
    agreements = _agreements(workspace, pool)
    return {
        "annotators": annotators,
        "review_minutes": total_seconds / 60,
        **_check_summary([is_caught for own in catches.values() for is_caught in own]),
        "double_reviews": len(agreements),
        "agreement": mean_or_none(agreements),
    }


def catch_rate(workspace: Workspace, pool: str) -> float | None:
    return mean_or_none([is_caught for own in _catches(workspace, pool).values() for is_caught in own])


def mean_or_none(values: Sequence[float]) -> float | None:
    return statistics.fmean(values) if values else None


def _check_summary(catches: list[bool]) -> dict[str, Any]:
    return {"checks": len(catches), "catch_rate": mean_or_none(catches)}


def _catches(workspace: Workspace, pool: str) -> dict[str, list[bool]]:
    """By annotator, whether each of their answers to a check mended its fault."""
    least_iou = workspace.policy(pool).wrong_iou
    catches = defaultdict(list)
    for answer in workspace.ledger.events.check_answers(pool):
        is_caught = Fault(*answer.fault).is_caught(as_boxes(answer.regions), Tolerance(least_iou, answer.size))
        catches[answer.annotator].append(is_caught)
    return catches


def _agreements(workspace: Workspace, pool: str) -> list[bool]:
    """Of the first two people who answered a proposal. Neither saw the other's answer."""
    agreements = []
    events = workspace.ledger.events.repeated_first_reviews(pool)
    for _, own_events in itertools.groupby(events, lambda event: event.request):
        answers = standing_answers(own_events)
        if len(answers) >= 2:
            agreements.append(agree(answers[0], answers[1], workspace.config.review.agreement_iou))
    return agreements
