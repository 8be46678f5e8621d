"""The patch detector's jobs, as the rest of boxvet calls them."""

from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from boxvet.boxes import Boxes
from boxvet.console import progress
from boxvet.models.runtime.devices import Compute
from boxvet.models.runtime.process import run_job


class Encoding(NamedTuple):
    """How pictures become patch features."""

    weights: Path
    patches: int
    """About how many a picture is cut into."""
    cache: Path
    """A folder for the features of these weights at this number of patches."""
    device: str
    precision: str

    @classmethod
    def of(cls, weights: Path, digest: str, patches: int, folder: Path, compute: Compute) -> Encoding:
        return cls(weights, patches, folder / f"patches-{digest[:16]}-{patches}", compute.device, compute.precision)


def train(encoding: Encoding, images: Sequence[tuple[str, Boxes]], class_count: int, out: Path, log: Path) -> None:
    """Fit a head to each (path, true boxes), and save it as `out`."""
    labelled = [(path, truth.to_rows()) for path, truth in images]
    request = {"encoding": encoding, "images": labelled, "class_count": class_count, "out": out}
    with progress("Encoding pictures", len(images)) as advance:
        for _ in run_job("patch_detector.child.fit", request, log):
            advance(1)


def predict(
    encoding: Encoding, head: Path, paths: Sequence[str], conf: float, log: Path
) -> Generator[tuple[int, Boxes]]:
    """Yield each picture's index and boxes."""
    request = {"encoding": encoding, "head": head, "paths": paths, "conf": conf}
    with closing(run_job("patch_detector.child.predict", request, log)) as messages:
        for index, message in enumerate(messages):
            yield index, Boxes.from_rows(message["boxes"])
