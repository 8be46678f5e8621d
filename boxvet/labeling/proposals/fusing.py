"""Fits a pool's fusion to the images whose true boxes are known, and applies it to the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boxvet.labeling.maths.crops import CropClassifier, fit_crop_classifier
from boxvet.labeling.maths.fusion import Evidence, Fused, Fusion, Lesson, fit_fusion
from boxvet.labeling.maths.grouping import group
from boxvet.labeling.maths.prompted import classes_named
from boxvet.labeling.maths.trial import held_out_costs
from boxvet.labeling.proposals.judging_set import Judged, judging_set
from boxvet.labeling.proposals.lineup import Lineup, taught_images
from boxvet.labeling.proposals.second_opinion import Cropper
from boxvet.shuffle import shuffle_key
from boxvet.terms import ProposerKind
from boxvet.workspace import LabelledImage, Workspace
from boxvet.workspace.ledger import Transaction
from boxvet.workspace.ledger.tables.proposers import FusedCandidates

_FOLDS = 4
_MOST_LESSONS = 300
_FEWEST_REVIEWS_ALONE = 10


@dataclass(frozen=True)
class Fuser:
    """It reads the candidates that the lineup's proposers have stored, and runs none of them."""

    pool: str
    lineup: Lineup
    fusion: Fusion
    classifier: CropClassifier | None
    held_out: list[tuple[Judged, FusedCandidates]]
    """What it gives for the images that it was fitted to, each time as if that image had been left out."""

    def fuse(self, workspace: Workspace, images: Sequence[LabelledImage]) -> list[FusedCandidates]:
        evidence = _gather(workspace, self.pool, self.lineup, images)
        if self.classifier:
            crops = Cropper(workspace, self.lineup.proposers).crops(images)
            evidence = [
                own._replace(opinion=self.classifier.opinion(own.groups, own_crops))
                for own, own_crops in zip(evidence, crops, strict=True)
            ]
        return [
            _as_stored(self.lineup, image, self.fusion.apply(own)) for image, own in zip(images, evidence, strict=True)
        ]

    def register(self, transaction: Transaction, reason: str) -> int:
        """Returns the id under which its candidates are stored."""
        settings = {"proposers": self.lineup.proposers, "second_opinion": self.lineup.second_opinion, "reason": reason}
        names = [transaction.proposers.get(proposer).name for proposer in self.lineup.proposers]
        fusion = transaction.proposers.add(ProposerKind.FUSION, f"fused from: {'; '.join(names)}", settings)
        # Thresholds and risks are chosen on these.
        transaction.proposers.store_fused(fusion, [fused for _, fused in self.held_out])
        return fusion


def judged_for(workspace: Workspace, pool: str, lineup: Lineup, limit: int = _MOST_LESSONS) -> list[Judged]:
    """The images that none of the lineup has learnt from. Brought boxes do not cover the validation split."""
    return judging_set(workspace, pool, limit, taught_images(workspace, lineup), validation=not lineup.brought)


def fit_fuser(workspace: Workspace, pool: str, lineup: Lineup) -> Fuser:
    judged = _seen_by(workspace, lineup, judged_for(workspace, pool, lineup))
    evidence = _gather(workspace, pool, lineup, [each.image for each in judged])
    classifier = None
    if lineup.second_opinion:
        classifier, evidence = _with_opinions(workspace, pool, lineup, judged, evidence)
    cases = list(zip(judged, evidence, strict=True))
    reviews = [case for case in cases if case[0].is_review]
    least_iou = workspace.policy(pool).wrong_iou

    held_out = _cross_validated(cases, least_iou)
    if _FEWEST_REVIEWS_ALONE <= len(reviews) < len(cases):
        # If the pool is unlike the real images, those teach the wrong weights.
        held_out_alone = _cross_validated(reviews, least_iou)
        if _seconds(workspace, held_out_alone, least_iou) < _seconds(workspace, held_out, least_iou):
            cases, held_out = reviews, held_out_alone
    stored = [(each, _as_stored(lineup, each.image, fused)) for each, fused in held_out]
    return Fuser(pool, lineup, _fit(cases, least_iou), classifier, stored)


def _fit(cases: Sequence[tuple[Judged, Evidence]], least_iou: float) -> Fusion:
    return fit_fusion([Lesson(evidence, each.truth, each.weight) for each, evidence in cases], least_iou)


def _cross_validated(cases: Sequence[tuple[Judged, Evidence]], least_iou: float) -> list[tuple[Judged, Fused]]:
    without_fold = {
        fold: _fit([(each, evidence) for each, evidence in cases if _fold(each.image.id) != fold], least_iou)
        for fold in {_fold(each.image.id) for each, _ in cases}
    }
    return [(each, without_fold[_fold(each.image.id)].apply(evidence)) for each, evidence in cases]


def _seconds(workspace: Workspace, held_out: Sequence[tuple[Judged, Fused]], least_iou: float) -> float:
    """What the reviews among these would take to correct."""
    examples = [each.example(fused.candidates) for each, fused in held_out if each.is_review]
    return sum(cost.work.correcting for cost in held_out_costs(examples, len(workspace.classes), least_iou))


def _seen_by(workspace: Workspace, lineup: Lineup, judged: Sequence[Judged]) -> list[Judged]:
    """The images that every model has seen and, if boxes were brought, that some of those cover."""
    ids, proposers = [each.image.id for each in judged], workspace.ledger.proposers
    seen = set(ids).intersection(*(proposers.seen_among(model, ids) for model in lineup.models))
    if lineup.brought:
        seen &= set().union(*(proposers.seen_among(brought, ids) for brought in lineup.brought))
    return [each for each in judged if each.image.id in seen]


def _gather(workspace: Workspace, pool: str, lineup: Lineup, images: Sequence[LabelledImage]) -> list[Evidence]:
    ids, class_count = [image.id for image in images], len(workspace.classes)
    stored = [workspace.ledger.proposers.candidates(proposer, ids) for proposer in lineup.proposers]
    prompts = workspace.ledger.prompts.of(pool, ids)
    evidence = []
    for image in images:
        is_prompted = np.zeros(class_count, dtype=bool)
        is_prompted[classes_named(prompts.get(image.id, ""), workspace.classes)] = True
        groups = group([own.get(image.id) for own in stored], class_count)
        evidence.append(Evidence(groups, (image.width, image.height), is_prompted))
    return evidence


def _with_opinions(
    workspace: Workspace, pool: str, lineup: Lineup, judged: Sequence[Judged], evidence: Sequence[Evidence]
) -> tuple[CropClassifier, list[Evidence]]:
    """A classifier that has learnt from all known crops, and each image's opinion from one that has not seen it."""
    known = Cropper(workspace, lineup.proposers).known_crops(pool, judged)
    class_count = len(workspace.classes)
    # Real training images are never judged, so every fold may learn from them.
    judged_fold = {each.image.id: _fold(each.image.id) for each in judged}
    without_fold = {
        fold: fit_crop_classifier([own for image, own in known.items() if judged_fold.get(image) != fold], class_count)
        for fold in set(judged_fold.values())
    }
    with_opinions = []
    for each, own in zip(judged, evidence, strict=True):
        crops, _, proposed = known[each.image.id]
        # The crops of missed objects would give the truth away.
        crops = crops._replace(corners=crops.corners[:proposed])
        with_opinions.append(own._replace(opinion=without_fold[_fold(each.image.id)].opinion(own.groups, crops)))
    return fit_crop_classifier(list(known.values()), class_count), with_opinions


def _fold(image: str) -> int:
    return shuffle_key(image, "fold")[0] % _FOLDS


def _as_stored(lineup: Lineup, image: LabelledImage, fused: Fused) -> FusedCandidates:
    proposers = np.array(lineup.proposers)
    origins = [proposers[backers].tolist() for backers in fused.backers]
    return FusedCandidates(image.id, fused.candidates, origins, fused.disagreement)
