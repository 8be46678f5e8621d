"""What every reader returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from boxvet.boxes import Boxes


class Sample(NamedTuple):
    path: Path
    source: str
    """The path relative to the dataset, for messages and lists."""
    split: str
    boxes: Boxes


class Finding(NamedTuple):
    what: str
    source: str
    detail: str = ""


@dataclass
class Dataset:
    name: str
    classes: list[str]
    samples: list[Sample]
    findings: list[Finding]
