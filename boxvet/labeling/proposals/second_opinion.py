"""Embeds the crops of a pool's boxes, and gathers those whose classes are known."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from boxvet.boxes import Boxes, Floats
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.maths.crops import Crops, KnownCrops, boxes_to_crop, with_missed
from boxvet.labeling.proposals.judging_set import Judged, reviewed_images
from boxvet.labeling.proposals.objects import boxes_worth_a_look
from boxvet.labeling.proposals.patch_detector import ENCODER_SETTING
from boxvet.models.encoders import Encoder, View, embed, find_encoder
from boxvet.models.yolo.training import compute
from boxvet.workspace import LabelledImage, Workspace

# Of a box's size, on each side. The encoder should see where the object ends.
_MARGIN = 0.15
_MOST_REAL_CROPS, _MOST_JUDGED_CROPS = 900, 2000


class Cropper:
    def __init__(self, workspace: Workspace, proposers: Sequence[int]) -> None:
        self._workspace = workspace
        self._proposers = proposers
        self._most_each = boxes_worth_a_look(workspace)

    def crops(self, images: Sequence[LabelledImage]) -> list[Crops]:
        return self._embed(images, self._proposed(images))

    def known_crops(self, pool: str, judged: Sequence[Judged]) -> dict[str, KnownCrops]:
        """By image: those of the `judged`, of further reviews, and of the real training split."""
        by_id = {
            image.id: image for image in [*(each.image for each in judged), *reviewed_images(self._workspace, pool)]
        }
        images = list(by_id.values())[:_MOST_JUDGED_CROPS]
        proposed = self._proposed(images)
        affordable = np.searchsorted(np.cumsum([len(corners) for corners in proposed]), _MOST_JUDGED_CROPS)
        count = max(len(judged), int(affordable))
        images, proposed = images[:count], proposed[:count]
        truths = [boxes_of(image.labels) for image in images]
        corners = list(map(with_missed, proposed, truths, strict=True))

        for image, sample in self._real_sample():
            if image.id not in by_id:
                images.append(image)
                proposed.append(sample.xyxy[:0])
                truths.append(sample)
                corners.append(sample.xyxy)
        columns = zip(images, self._embed(images, corners), truths, proposed, strict=True)
        return {image.id: KnownCrops(crops, truth, len(own)) for image, crops, truth, own in columns}

    def _real_sample(self) -> list[tuple[LabelledImage, Boxes]]:
        """True boxes, with as many of a rare class as of a common one if there are."""
        most_of_class = _MOST_REAL_CROPS // len(self._workspace.classes) + 1
        taken: Counter[int] = Counter()
        sample = []
        for image in sorted(self._workspace.real_images("train")):
            truth = boxes_of(image.labels)
            wanted = truth[np.array([taken[class_id] < most_of_class for class_id in truth.classes], dtype=bool)]
            taken.update(wanted.classes.tolist())
            if len(wanted):
                sample.append((image, wanted))
        return sample

    def _proposed(self, images: Sequence[LabelledImage]) -> list[Floats]:
        ids = [image.id for image in images]
        stored = [self._workspace.ledger.proposers.candidates(proposer, ids) for proposer in self._proposers]
        return [boxes_to_crop([own.get(image, Boxes.from_rows()) for own in stored], self._most_each) for image in ids]

    def _embed(self, images: Sequence[LabelledImage], corners: Sequence[Floats]) -> list[Crops]:
        workspace = self._workspace
        views = [_views(workspace, image, own) for image, own in zip(images, corners, strict=True)]
        all_views = [view for own in views for view in own]
        embeddings: dict[str, NDArray[np.float32]] = {}
        if all_views:
            embeddings, _ = embed(self._encoder, all_views, workspace.root / "embeddings", compute(workspace))
        return [
            Crops(own_corners, np.array([embeddings[view.key] for view in own_views]))
            for own_corners, own_views in zip(corners, views, strict=True)
        ]

    @cached_property
    def _encoder(self) -> Encoder:
        workspace = self._workspace
        return find_encoder("dinov2-crops", workspace.config.improve.encoder, workspace.root, ENCODER_SETTING)


def _views(workspace: Workspace, image: LabelledImage, corners: Floats) -> list[View]:
    pixels = corners * ([image.width, image.height] * 2)
    margins = _MARGIN * (pixels[:, 2:] - pixels[:, :2])
    windows = np.hstack([np.floor(pixels[:, :2] - margins), np.ceil(pixels[:, 2:] + margins)]).astype(int)
    path = workspace.store.location(image.name)
    return [View(image.id, path, tuple(window)) for window in windows.tolist()]
