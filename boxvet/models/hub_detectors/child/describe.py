"""Reports a detector's classes and image size."""

from collections.abc import Callable, Mapping
from pathlib import Path

from boxvet.models.hub_detectors.child.loading import load_detector
from boxvet.models.hub_detectors.child.pictures import own_imgsz

# What models trained on COCO call the ids that the dataset skips.
_UNUSED = "N/A"


def run(send: Callable[..., None], folder: str) -> None:
    detector = load_detector(Path(folder))
    classes = None if detector.family.is_open_vocabulary else _class_names(detector.network.config.id2label)
    send(classes=classes, imgsz=own_imgsz(detector))


def _class_names(name_by_id: Mapping[int, str]) -> list[str]:
    names = [name_by_id.get(label_id, _UNUSED) for label_id in range(max(name_by_id) + 1)]
    return ["" if name == _UNUSED else name for name in names]
