"""The jobs of a transformers detector, as the rest of boxvet calls them."""

from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from boxvet.boxes import Boxes
from boxvet.models.runtime.devices import Compute
from boxvet.models.runtime.process import run_job


class Description(NamedTuple):
    classes: list[str] | None
    """By label id, with "" for an id that is not used. None for an open-vocabulary detector."""
    imgsz: int
    """The longer side that its processor scales to, at most."""


def describe(folder: Path, log: Path) -> Description:
    """Refuses a folder that holds no detector, or only some of one's weights."""
    (message,) = run_job("hub_detectors.child.describe", {"folder": folder}, log)
    return Description(message["classes"], message["imgsz"])


def predict(
    folder: Path,
    images: Sequence[tuple[str, int, int]],
    *,
    imgsz: int | None,
    conf: float,
    class_map: Sequence[int],
    prompts: Sequence[str] | None,
    most_objects: int,
    compute: Compute,
    log: Path,
) -> Generator[tuple[int, Boxes]]:
    """Yield the index and boxes of each (path, width, height). They are computed in fp32, whatever `compute` allows.

    `imgsz` is the longer side, for a model that can take another than its own. `prompts` are what an open-vocabulary
    detector looks for. `class_map` gives our class for each label id or prompt, or -1 to ignore it. `most_objects`, in
    any one image of the real data, sets how many unsure boxes are kept.
    """
    if not images:
        return
    request = {
        "folder": folder,
        "paths": [Path(path) for path, _, _ in images],
        "imgsz": imgsz,
        "conf": conf,
        "class_map": class_map,
        "prompts": prompts,
        "most_objects": most_objects,
        "device": compute.device,
    }
    with closing(run_job("hub_detectors.child.predict", request, log)) as messages:
        for message in messages:
            yield message["index"], Boxes.from_rows(message["rows"])
