"""Fits a pool's fusion to the images whose true boxes are known, and applies it to the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boxvet.labeling.maths.crops import CropClassifier, fit_crop_classifier
from boxvet.labeling.maths.fusion import Evidence, Fused, Fusion, Lesson, fit_fusion
from boxvet.labeling.maths.grouping import group
from boxvet.labeling.maths.prompted import classes_named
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
    lessons = [Lesson(own, each.truth, each.weight) for each, own in zip(judged, evidence, strict=True)]

    least_iou = workspace.policy(pool).wrong_iou
    folds = [_fold(each.image.id) for each in judged]
    without_fold = {
        fold: fit_fusion([lesson for lesson, own in zip(lessons, folds, strict=True) if own != fold], least_iou)
        for fold in set(folds)
    }
    held_out = [
        (each, _as_stored(lineup, each.image, without_fold[fold].apply(own)))
        for each, own, fold in zip(judged, evidence, folds, strict=True)
    ]
    return Fuser(pool, lineup, fit_fusion(lessons, least_iou), classifier, held_out)


def _seen_by(workspace: Workspace, lineup: Lineup, judged: Sequence[Judged]) -> list[Judged]:
    """The images that every model has seen and, if boxes were brought, that some of those cover."""
    seen = {each.image.id for each in judged}
    for model in lineup.models:
        seen &= workspace.ledger.proposers.images_seen(model)
    if lineup.brought:
        seen &= set().union(*map(workspace.ledger.proposers.images_seen, lineup.brought))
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
