"""Predictions in any format that datasets come in."""

from collections.abc import Mapping
from pathlib import Path

from boxvet.boxes import Box
from boxvet.errors import BoxvetError, refuse_all
from boxvet.files import IMAGE_SUFFIXES
from boxvet.formats.dataset import ABSENT, Annotations
from boxvet.formats.documents import noting_problem
from boxvet.formats.measuring import measure
from boxvet.formats.predictions.records import Predictions, Record, all_or_none_scored, confidence
from boxvet.formats.reading import ImagesAbsent, read_annotations

_ALSO_READ = (
    "--proposals also reads YOLO rows that end in a confidence, COCO results and generators' layouts. It has no "
    "--format or --images: name the one annotation file or folder to read."
)


def read(path: Path, dataset: Path, scratch: Path, pictures: Mapping[str, Path]) -> Predictions:
    """`dataset` is `path`, or the folder that it was unpacked to."""
    folder = scratch / "pictures"
    name_of = _link(pictures, folder)
    try:
        name, annotations = read_annotations(dataset, scratch, images=folder, split_lists=False)
    except ImagesAbsent as error:
        return Predictions([], [], in_pixels=False, has_scores=False, absent=error.names)
    except BoxvetError as error:
        message = str(error).replace(str(dataset), str(path))
        is_about_options = "--format" in message or "--images" in message or "known format" in message
        raise BoxvetError(f"{message}\n{_ALSO_READ}" if is_about_options else message) from None
    # Measuring checks the scale, and moves the rows of pictures that were resized.
    measure(name, annotations)

    entries = [entry for entry in annotations.entries if entry.has_labels]
    all_or_none_scored(path, sum(len(entry.scores) for entry in entries), sum(len(entry.rows) for entry in entries))
    records = []
    problems: list[str] = []
    for entry in entries:
        with noting_problem(problems, entry.source):
            scores = [confidence(score) for score in entry.scores] or [1.0] * len(entry.rows)
            rows = [Box(*row, score) for row, score in zip(entry.rows, scores, strict=True)]
            records.append(Record(name_of.get(entry.source, entry.source), rows))
    if problems:
        raise refuse_all(f"Correct the boxes of these images in {path}:", problems)
    # Some tools give every label a score of 1.
    has_scores = any(row.score < 1 for record in records for row in record.rows)
    return Predictions(
        records,
        annotations.classes,
        annotations.in_pixels,
        has_scores,
        omits_empty=has_scores and annotations.format == "CSV",
        absent=_absent(annotations),
    )


def _absent(annotations: Annotations) -> list[str]:
    return [finding.source for finding in annotations.findings if finding.what == ABSENT]


def _link(pictures: Mapping[str, Path], folder: Path) -> dict[str, str]:
    """The readers look for files, so each picture is linked under its name. Returns the names by their links."""
    folder.mkdir()
    name_of = {}
    for name, file in pictures.items():
        place = "/".join(part for part in name.split("/") if part not in ("", ".", ".."))
        if Path(place).suffix.lower() not in IMAGE_SUFFIXES:
            place += file.suffix  # A row of a .npz has no suffix.
        if place not in name_of:
            name_of[place] = name
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            (folder / place).symlink_to(file.absolute())
    return name_of
