"""The segmenter's job, as the rest of boxvet calls it."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from boxvet.boxes import Boxes
from boxvet.models.runtime.devices import Compute
from boxvet.models.runtime.process import run_job


def tighten(
    weights: Path, images: Sequence[tuple[str, Boxes]], compute: Compute, log: Path
) -> Generator[tuple[int, Boxes]]:
    """Yield the index and the new boxes of each (path, boxes).

    A box keeps its class, and its score is multiplied by how sure the network is of the outline.
    """
    if not images:
        return
    request = {"weights": weights, "images": [(path, boxes.to_rows()) for path, boxes in images], **asdict(compute)}
    with closing(run_job("segmenter.outlining", request, log)) as messages:
        for message in messages:
            yield message["index"], Boxes.from_rows(message["boxes"])
