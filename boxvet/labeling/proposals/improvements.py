"""The ways in which a pool's boxes may get better. Each offers a new lineup, which must then win a trial."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxvet.labeling.maths.edits import ADJUST
from boxvet.labeling.proposals.in_use import costs_in_use
from boxvet.labeling.proposals.judging_set import is_held_out, reviewed_images
from boxvet.labeling.proposals.lineup import Lineup, load_detector
from boxvet.labeling.proposals.objects import object_sides
from boxvet.labeling.proposals.patch_detector import PatchDetector, patches_for
from boxvet.labeling.proposals.pool_refit import refit_for_pool, size_at, size_for_refit
from boxvet.labeling.proposals.renewing import MOST_JUDGED_BY_MODELS
from boxvet.labeling.proposals.teacher import load_teacher
from boxvet.terms import ProposerKind
from boxvet.workspace import LabelledImage, Workspace

# If a pool's objects are about as large as the real ones, a somewhat larger view is still worth a try.
_USUAL_ZOOM = 1.4
# Tightening is tried only if adjusting boxes takes this share of the correcting.
_LEAST_ADJUSTING = 0.25
_MOST_REAL_IMAGES, _MOST_REVIEWS = 300, 600


class Offer(NamedTuple):
    workspace: Workspace
    pool: str
    lineup: Lineup
    """The one in use."""
    folder: Path
    """For weights. It is deleted unless the offer is adopted."""


class Improvement(NamedTuple):
    name: str
    offer: Callable[[Offer], Lineup | None]
    """Does the slow work. None if it has nothing to offer this pool now."""
    fewest_reviews: int = 0
    most_judged: int = MOST_JUDGED_BY_MODELS
    """On how many reviews, and validation images, it is run for its trial."""


def _fitted_weights(offer: Offer) -> Lineup:
    return offer.lineup


def _second_opinion(offer: Offer) -> Lineup | None:
    return None if offer.lineup.second_opinion else replace(offer.lineup, second_opinion=True)


def _size(offer: Offer) -> Lineup | None:
    """The size at which the pool's objects look as large as those that the teacher has learnt."""
    workspace, pool, lineup, _ = offer
    reviews = reviewed_images(workspace, pool)
    real_sides, pool_sides = object_sides(workspace.real_images("train")), object_sides(reviews)
    if lineup.teacher is None or not len(real_sides) or not len(pool_sides):
        return None
    teacher = load_teacher(workspace, lineup.teacher)
    if not teacher.is_yolo:
        return None  # Many of those take only one size, and all are slow.
    zoom = float(np.exp(np.log(real_sides).mean() - np.log(pool_sides).mean()))
    imgsz = size_at(teacher, zoom, reviews)
    if imgsz == teacher.imgsz:
        imgsz = size_at(teacher, _USUAL_ZOOM, reviews)
    if imgsz == teacher.imgsz:
        return None
    settings = {"teacher": teacher.id, "imgsz": imgsz}
    offered = _with_extra(offer, ProposerKind.RESIZED, f"teacher {teacher.id} at size {imgsz}", settings)
    return None if set(offered.extras) == set(lineup.extras) else offered


def _second_detector(offer: Offer) -> Lineup | None:
    workspace, pool, _, folder = offer
    reviews = _teachable(workspace, pool)
    real = sorted(image for image in workspace.real_images("train") if not image.crowds)[:_MOST_REAL_IMAGES]
    last = _extra(offer, ProposerKind.PATCH_DETECTOR)
    needed = patches_for(reviews or real)
    if needed is None:
        return None
    # Keeping the number of patches keeps the features that have been computed.
    patches = workspace.ledger.proposers.get(last).settings["patches"] if last else needed
    taught, encoder = frozenset(image.id for image in reviews), workspace.config.improve.encoder
    detector = PatchDetector(0, folder / "head.pt", encoder, patches, taught)
    detector.train(workspace, [*reviews, *real])
    settings = {**_trained(workspace, detector.weights, taught), "encoder": encoder, "patches": patches}
    origin = f"second detector from {len(real)} real images and {len(reviews)} reviews"
    return _with_extra(offer, ProposerKind.PATCH_DETECTOR, origin, settings)


def _tightening(offer: Offer) -> Lineup | None:
    costs = costs_in_use(offer.workspace, offer.pool)
    adjusting = sum(cost.weight * ADJUST * cost.work.adjusted for cost in costs)
    correcting = sum(cost.weight * cost.work.correcting for cost in costs)
    if _extra(offer, ProposerKind.TIGHTENER) or adjusting <= _LEAST_ADJUSTING * correcting:
        return None
    # Its boxes depend on the pool's other proposers, so pools cannot share them.
    settings = {"model": offer.workspace.config.improve.segmenter, "pool": offer.pool}
    return _with_extra(offer, ProposerKind.TIGHTENER, "tightening", settings)


def _refit(offer: Offer) -> Lineup | None:
    workspace, pool, lineup, folder = offer
    reviews = _teachable(workspace, pool)
    if lineup.teacher is None or not any(image.labels for image in reviews):
        return None
    teacher = load_teacher(workspace, lineup.teacher)
    if not teacher.is_yolo:
        return None
    # Each refit is short, so it goes on from the one before.
    start = load_detector(workspace, _extra(offer, ProposerKind.POOL_REFIT) or teacher.id)
    imgsz = size_for_refit(teacher, reviews)
    tiled_at = imgsz if imgsz > teacher.imgsz else None
    seer = _extra(offer, ProposerKind.RESIZED) or teacher.id
    candidates = workspace.ledger.proposers.candidates(seer, [image.id for image in reviews])
    weights = refit_for_pool(workspace, start.weights, reviews, tiled_at, candidates, imgsz, folder)
    settings = {**_trained(workspace, weights, start.taught | {image.id for image in reviews}), "imgsz": imgsz}
    origin = f"teacher {teacher.id} refitted on {len(reviews)} reviews, at size {imgsz}"
    return _with_extra(offer, ProposerKind.POOL_REFIT, origin, settings)


def _teachable(workspace: Workspace, pool: str) -> list[LabelledImage]:
    return [image for image in reviewed_images(workspace, pool) if not is_held_out(workspace, image)][:_MOST_REVIEWS]


def _trained(workspace: Workspace, weights: Path, taught: frozenset[str]) -> dict[str, Any]:
    return {"weights": weights.relative_to(workspace.root).as_posix(), "taught": sorted(taught)}


def _extra(offer: Offer, kind: ProposerKind) -> int | None:
    """A lineup has at most one of each kind."""
    proposers = offer.workspace.ledger.proposers
    return next((extra for extra in offer.lineup.extras if proposers.get(extra).kind is kind), None)


def _with_extra(offer: Offer, kind: ProposerKind, origin: str, settings: dict[str, Any]) -> Lineup:
    with offer.workspace.transaction() as transaction:
        new = transaction.proposers.find_or_add(kind, origin, settings)
    replaced = _extra(offer, kind)
    return replace(offer.lineup, extras=(*(extra for extra in offer.lineup.extras if extra != replaced), new))


FITTED_WEIGHTS = Improvement("fitted weights", _fitted_weights)
IMPROVEMENTS = (
    Improvement("size", _size, fewest_reviews=20),
    Improvement("second opinion", _second_opinion),
    Improvement("second detector", _second_detector),
    Improvement("tightening", _tightening, most_judged=30),
    Improvement("refit", _refit, fewest_reviews=40),
)
"""Those that run a network, in the order in which they are tried. The setting `tries` names them."""
