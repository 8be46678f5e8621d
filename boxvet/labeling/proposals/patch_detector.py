"""A second detector, on DINOv2's features. It knows much of the world already, which a weak teacher does not."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from boxvet.boxes import Boxes
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.proposals.objects import object_sides
from boxvet.labeling.proposals.teacher import teachers_log
from boxvet.models.encoders import find_encoder
from boxvet.models.patch_detector import jobs
from boxvet.models.yolo.training import compute
from boxvet.workspace import LabelledImage, Workspace

ENCODER_SETTING = "`encoder` under [improve] in boxvet.toml"
# Time grows faster than the number of patches, so a picture gets the fewest that its smaller objects need.
_PATCH_COUNTS = (256, 400, 800)
_PATCHES_ACROSS_SMALL_OBJECT = 2
_SMALL_QUANTILE = 0.25
# Its head is overconfident, and so would otherwise give hundreds of weak boxes for each image.
_LEAST_CONFIDENCE = 0.2


@dataclass(frozen=True)
class PatchDetector:
    id: int
    weights: Path
    encoder: str
    patches: int
    taught: frozenset[str]

    def propose(
        self, workspace: Workspace, images: Sequence[LabelledImage], conf: float
    ) -> Generator[tuple[int, Boxes]]:
        paths = [workspace.store.location(image.name) for image in images]
        conf = max(conf, _LEAST_CONFIDENCE)
        return jobs.predict(self._encoding(workspace), self.weights, paths, conf, teachers_log(workspace))

    def train(self, workspace: Workspace, images: Sequence[LabelledImage]) -> None:
        """Writes `weights`."""
        labelled = [(workspace.store.location(image.name), boxes_of(image.labels)) for image in images]
        jobs.train(self._encoding(workspace), labelled, len(workspace.classes), self.weights, teachers_log(workspace))

    def _encoding(self, workspace: Workspace) -> jobs.Encoding:
        encoder = find_encoder("dinov2", self.encoder, workspace.root, ENCODER_SETTING)
        cache = workspace.root / "embeddings"
        return jobs.Encoding.of(encoder.weights, encoder.digest, self.patches, cache, compute(workspace))


def patches_for(images: Sequence[LabelledImage]) -> int | None:
    """How many patches these images need. None if most of their objects would be lost within one patch."""
    sides = object_sides(images)
    if not len(sides) or np.median(sides) * np.sqrt(_PATCH_COUNTS[-1]) < 1:
        return None
    needed = (_PATCHES_ACROSS_SMALL_OBJECT / np.quantile(sides, _SMALL_QUANTILE)) ** 2
    return next((count for count in _PATCH_COUNTS if count >= needed), _PATCH_COUNTS[-1])
