"""A proposer that finds no objects itself. It fits the other proposers' boxes to the outlines of what they hold."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from boxvet.boxes import Boxes
from boxvet.labeling.maths.fusion import Evidence, Fusion
from boxvet.labeling.maths.grouping import group
from boxvet.labeling.maths.thresholds import Cut
from boxvet.labeling.proposals.objects import boxes_worth_a_look
from boxvet.labeling.proposals.teacher import teachers_log
from boxvet.models.runtime.hub import fetch_model
from boxvet.models.segmenter.jobs import tighten
from boxvet.models.yolo.training import compute
from boxvet.workspace import LabelledImage, Workspace

_LEAST_CONFIDENCE = 0.3
_SAME_OBJECT = 0.5
_REMEDY = "Name a folder that holds a SAM 2 model as `segmenter` under [improve] in boxvet.toml."


@dataclass(frozen=True)
class Tightener:
    id: int
    model: str
    """A name on the hub, or a folder."""
    others: Sequence[int]
    """The proposers whose stored candidates it starts from."""
    taught: frozenset[str] = frozenset()

    def propose(
        self, workspace: Workspace, images: Sequence[LabelledImage], conf: float
    ) -> Generator[tuple[int, Boxes]]:
        folder = workspace.root / Path(self.model).expanduser()
        weights = fetch_model(str(folder) if folder.is_dir() else self.model, _REMEDY)
        paths = [workspace.store.location(image.name) for image in images]
        prompts = list(zip(paths, self._loose_boxes(workspace, images), strict=True))
        return tighten(weights, prompts, compute(workspace), teachers_log(workspace))

    def _loose_boxes(self, workspace: Workspace, images: Sequence[LabelledImage]) -> list[Boxes]:
        class_count, most = len(workspace.classes), boxes_worth_a_look(workspace)
        least = [_LEAST_CONFIDENCE] * class_count
        cut = Cut(least, least, _SAME_OBJECT)
        stored = [workspace.ledger.proposers.candidates(other, [image.id for image in images]) for other in self.others]
        loose = []
        for image in images:
            groups = group([own.get(image.id) for own in stored], class_count)
            evidence = Evidence(groups, (image.width, image.height), np.zeros(class_count, dtype=bool))
            loose.append(cut.apply(Fusion().apply(evidence).candidates)[:most])
        return loose
