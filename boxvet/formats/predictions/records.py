"""What every reader of predictions returns, and the rules that they share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from boxvet.boxes import Box
from boxvet.errors import BoxvetError
from boxvet.formats.dataset import number
from boxvet.formats.documents import load_json, load_json_lines


@dataclass(slots=True)
class Record:
    """One image's boxes, in the file's order and units."""

    reference: str
    """How the file names the image."""
    rows: list[Box] = field(default_factory=list)
    is_number: bool = False
    """The reference is a bare number, which is taken for the image's stem."""
    declared_size: tuple[float, float] | None = None
    prompt: str = ""


@dataclass
class Predictions:
    records: list[Record]
    classes: list[str] | None
    """The names that the rows' classes stand for. None if there are only numbers."""
    in_pixels: bool
    has_scores: bool
    first_number: int | None = 0
    """Where there are only numbers, that of the first class, if it is known."""
    omits_empty: bool = False
    """An image in which nothing was found has no record."""
    is_layout: bool = False
    absent: list[str] = field(default_factory=list)
    """Images that the reader has already looked for in vain."""


def confidence(value: object) -> float:
    score = number(value)
    if not 0 <= score <= 1:
        raise ValueError(f"its confidence is {score:g}, and must be from 0 to 1; divide a percentage by 100")
    return score


def all_or_none_scored(path: Path, scored: int, count: int) -> bool:
    """Whether the boxes have confidences. A mixture is refused, as those without would outrank all others."""
    if 0 < scored < count:
        raise BoxvetError(
            f"Only {scored} of the {count} boxes in {path} have a confidence. Give each one, or name a file or "
            "folder that holds the predictions and no labels."
        )
    return scored > 0


def load_document(file: Path) -> Any:
    try:
        return load_json_lines(file) if file.suffix.lower() == ".jsonl" else load_json(file)
    except ValueError as error:
        raise BoxvetError(f"{file}: {error}.") from None
