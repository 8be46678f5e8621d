"""The layouts that a generator such as GLIGEN was given: for each picture a prompt, and boxes with their phrases."""

from pathlib import Path
from typing import Any

from boxvet.boxes import Box
from boxvet.errors import refuse_all
from boxvet.formats.dataset import Annotations, number
from boxvet.formats.documents import first_of, mentions, noting_problem
from boxvet.formats.predictions.records import Predictions, Record, all_or_none_scored, confidence, load_document
from boxvet.formats.prompts.texts import NAME_KEYS, prompt_in
from boxvet.formats.tree import Tree

_BOX_KEYS = ("bboxes", "boxes", "locations", "gligen_boxes")
_PHRASE_KEYS = ("phrases", "gligen_phrases", "labels", "label", "classes")
# GLIGEN's own script names the folder that a layout's pictures go to.
_NAME_KEYS = (*NAME_KEYS, "save_folder_name")
_EXPECTED = '{"file_name": "0001.png", "prompt": "a cat", "phrases": ["cat"], "boxes": [[0.1, 0.2, 0.5, 0.9]]}'
_MOST_SHARE = 1.1


def find(tree: Tree) -> list[Path]:
    return [file for file in tree.files(".json", ".jsonl") if _holds_layouts(file)]


def _holds_layouts(file: Path) -> bool:
    if not any(mentions(file, f'"{key}"'.encode()) for key in _BOX_KEYS):
        return False
    return any(map(_is_layout, _layouts_in(file)))


def _is_layout(content: object) -> bool:
    return isinstance(content, dict) and any(key in content for key in _BOX_KEYS)


def _layouts_in(file: Path) -> list[Any]:
    """A file is a list of layouts, one picture's layout under that picture's name, or layouts by file name."""
    content = load_document(file)
    if _is_layout(content):
        return [content if first_of(content, _NAME_KEYS) is not None else content | {"file_name": file.stem}]
    if isinstance(content, dict):
        return [{"file_name": name} | layout for name, layout in content.items() if _is_layout(layout)]
    return content if isinstance(content, list) else []


def read(path: Path, tree: Tree, files: list[Path]) -> Predictions:
    phrases = Annotations("layouts", in_pixels=False)
    records = []
    problems: list[str] = []
    scored = 0
    for file in files:
        name = tree.source(file)
        for index, layout in enumerate(_layouts_in(file), start=1):
            with noting_problem(problems, f"{name}, layout {index}"):
                records.append(_read_layout(layout, phrases))
                scored += len(layout.get("scores") or ())
    if problems:
        raise refuse_all(f"Correct these layouts in {path}. Each is like {_EXPECTED}:", problems)
    has_scores = all_or_none_scored(path, scored, sum(len(record.rows) for record in records))
    return Predictions(records, phrases.classes, in_pixels=False, has_scores=has_scores, is_layout=True)


def _read_layout(layout: dict[str, Any], known: Annotations) -> Record:
    name = first_of(layout, _NAME_KEYS)
    if not isinstance(name, str | int):
        raise ValueError("it names no picture; give the name as `file_name`")
    if not _is_layout(layout):
        raise ValueError("it has no `boxes`")
    boxes = first_of(layout, _BOX_KEYS) or []
    phrases = first_of(layout, _PHRASE_KEYS) or []
    if isinstance(phrases, str):
        phrases = [phrases] * len(boxes)
    scores = layout.get("scores") or [1] * len(boxes)
    for key, values in (("phrases", phrases), ("scores", scores)):
        if len(values) != len(boxes):
            raise ValueError(f"it has {len(boxes)} boxes but {len(values)} `{key}`; give one for each box")
    rows = [
        Box(known.class_id(phrase), *_corners(box), confidence(score))
        for phrase, box, score in zip(phrases, boxes, scores, strict=True)
    ]
    return Record(str(name), rows, prompt=prompt_in(layout))


def _corners(box: object) -> tuple[float, float, float, float]:
    if not isinstance(box, list) or len(box) != 4:
        raise ValueError(f"a box must be [left, top, right, bottom], and not {str(box)[:60]}")
    left, top, right, bottom = map(number, box)
    if max(left, top, right, bottom) > _MOST_SHARE:
        raise ValueError(f"{box} must be shares of the picture from 0 to 1; divide pixels by its size")
    if right < left or bottom < top:
        raise ValueError(f"{box} ends before it starts; give corners, and not a width and height")
    return left, top, right, bottom
