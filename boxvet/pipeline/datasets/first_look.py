"""A first look at the real data: its regime, its class balance, and contact sheets."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont, ImageOps

from boxvet.files import replacing
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.pool.contents import REAL
from boxvet.labeling.studio.label_config import class_colour
from boxvet.metrics.regime import regime
from boxvet.pipeline.datasets.real import NEAR_DUPLICATE
from boxvet.shuffle import shuffle_key
from boxvet.workspace import SPLITS, LabelledImage, Workspace
from boxvet.workspace.ledger.tables.real import RealImage

_COLUMNS, _TILES = 6, 24
_TILE, _CAPTION, _GAP = 256, 18, 6
_CAPTION_LENGTH = 40
_CROWD_COLOUR = "#bbbbbb"


def first_look(workspace: Workspace) -> dict[str, Any]:
    """The regime of the training split, the boxes of each class by split, and the paths of the contact sheets."""
    labels = {split: workspace.real_labels(split) for split in SPLITS}
    counts = {
        split: Counter(int(row.partition(" ")[0]) for rows in own for row in rows.splitlines())
        for split, own in labels.items()
    }
    folder = workspace.root / "first-look"
    if not folder.exists():
        write_contact_sheets(workspace)
    return {
        "regime": regime([boxes_of(rows) for rows in labels["train"]]),
        "balance": {name: {split: counts[split][i] for split in SPLITS} for i, name in enumerate(workspace.classes)},
        "contact_sheet": folder / "boxes.png",
        "near_duplicates": path if (path := folder / "near-duplicates.png").exists() else None,
    }


def write_contact_sheets(workspace: Workspace) -> None:
    folder = workspace.root / "first-look"
    _write_sheet(workspace, folder / "boxes.png", workspace.ledger.real.training_images_with_boxes(_TILES))

    findings = workspace.ledger.findings.of_kind(REAL, NEAR_DUPLICATE)
    shown = sorted(findings, key=lambda finding: shuffle_key(finding.source, 0))[: _TILES // 2]
    # Each such finding names a pair of look-alikes, which go side by side.
    if sources := [source for finding in shown for source in (finding.source, finding.detail)]:
        by_source = {real.source: real for real in workspace.ledger.real.with_sources(sources)}
        _write_sheet(workspace, folder / "near-duplicates.png", [by_source[source] for source in sources])


def _write_sheet(workspace: Workspace, path: Path, tiles: Sequence[RealImage]) -> None:
    across, down = _TILE + _GAP, _TILE + _CAPTION + _GAP
    columns, rows = min(len(tiles), _COLUMNS), math.ceil(len(tiles) / _COLUMNS)
    sheet = Image.new("RGB", (columns * across + _GAP, rows * down + _GAP), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(11)
    for index, real in enumerate(tiles):
        caption = f"{real.split}: {real.source.rpartition('/')[2]}"
        left, top = _GAP + index % _COLUMNS * across, _GAP + index // _COLUMNS * down
        tile = picture_with_boxes(workspace, real.image)
        sheet.paste(tile, (left, top))
        pen.text((left, top + tile.height + 2), " ".join(caption.split())[:_CAPTION_LENGTH], fill="black", font=font)
    with replacing(path) as temporary:
        sheet.save(temporary, "PNG", compress_level=1)


def picture_with_boxes(workspace: Workspace, image: LabelledImage) -> Image.Image:
    with Image.open(workspace.store.path(image.name)) as file:
        tile = ImageOps.contain(file, (_TILE, _TILE))
    pen, font = ImageDraw.Draw(tile), ImageFont.load_default(11)
    for rows, is_crowd in ((image.crowds, True), (image.labels, False)):
        for class_id, left, top, right, bottom, _ in boxes_of(rows).to_rows():
            colour = _CROWD_COLOUR if is_crowd else class_colour(int(class_id))
            corners = (left * tile.width, top * tile.height, right * tile.width, bottom * tile.height)
            pen.rectangle(corners, outline=colour, width=2)
            name = "ignored" if is_crowd else workspace.classes[int(class_id)]
            pen.text(
                (corners[0], max(corners[1] - 14, 0)),
                name,
                fill="white",
                font=font,
                stroke_width=1,
                stroke_fill="black",
            )
    return tile
