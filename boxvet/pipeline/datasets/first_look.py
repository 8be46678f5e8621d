"""A first look at the real data: its regime, its class balance, and contact sheets."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont, ImageOps

from boxvet.files import replacing
from boxvet.formats.yolo_labels import boxes_of
from boxvet.labeling.studio.editor import class_colour
from boxvet.metrics.regime import regime
from boxvet.pipeline.datasets.real import NEAR_DUPLICATE
from boxvet.shuffle import shuffle_key
from boxvet.workspace import SPLITS, LabelledImage, Workspace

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
    # Images are named by hashes, so their order is a shuffle.
    drawn = _tiles(workspace, "split = 'train' AND labels != '' ORDER BY image LIMIT ?", [_TILES])
    _write_sheet(workspace, folder / "boxes.png", list(drawn.values()))

    query = "SELECT source, detail FROM findings WHERE scope = 'real' AND what = ?"
    pairs = sorted(workspace.db.execute(query, [NEAR_DUPLICATE]), key=lambda pair: shuffle_key(pair[0], 0))
    if sources := [source for pair in pairs[: _TILES // 2] for source in pair]:
        alike = _tiles(workspace, f"source IN ({', '.join('?' * len(sources))})", sources)
        _write_sheet(workspace, folder / "near-duplicates.png", [alike[source] for source in sources])


def _tiles(workspace: Workspace, condition: str, values: Sequence[object]) -> dict[str, tuple[str, LabelledImage]]:
    """Captions and images, by source."""
    rows = workspace.db.execute(
        f"""SELECT source, split, id || suffix, width, height, labels, crowds
        FROM real_images JOIN images ON id = image WHERE {condition}""",
        values,
    )
    return {source: (f"{split}: {source.rpartition('/')[2]}", LabelledImage(*image)) for source, split, *image in rows}


def _write_sheet(workspace: Workspace, path: Path, tiles: Sequence[tuple[str, LabelledImage]]) -> None:
    across, down = _TILE + _GAP, _TILE + _CAPTION + _GAP
    sheet = Image.new(
        "RGB", (min(len(tiles), _COLUMNS) * across + _GAP, -(-len(tiles) // _COLUMNS) * down + _GAP), "white"
    )
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(11)
    for index, (caption, image) in enumerate(tiles):
        left, top = _GAP + index % _COLUMNS * across, _GAP + index // _COLUMNS * down
        tile = picture_with_boxes(workspace, image)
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
