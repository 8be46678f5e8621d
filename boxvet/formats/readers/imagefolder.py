"""Hugging Face's imagefolder: metadata.jsonl, with a line for each image."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from boxvet.formats.class_lists import MOST_CLASSES, checked_names, listed_names, numbered_names
from boxvet.formats.dataset import Annotations, Entry, declared_size, folders_upwards, is_set, sized_row, split_named
from boxvet.formats.documents import (
    MOST_YAML_BYTES,
    decode_json,
    decode_yaml,
    first_bytes,
    load_text,
    mentions,
    noting_problem,
)
from boxvet.formats.tree import Tree

_CLASS_KEYS = ("categories", "category", "category_id", "label", "labels")
# The library takes these words in a folder's name for splits too.
_MORE_SPLIT_WORDS = {"dev": "val", "eval": "test", "evaluation": "test"}
_CARD_HEADER = re.compile(rb"---\r?\n(.*?)\n---", re.DOTALL)


def find(tree: Tree) -> list[Path]:
    files = [file for file in tree.files(".jsonl") if tree.only or file.name.lower() == "metadata.jsonl"]
    return files if any(mentions(file, b'"file_name"', b'"bbox"') for file in files) else []


def read(tree: Tree, files: list[Path]) -> Annotations:
    annotations = Annotations("Hugging Face imagefolder", in_pixels=True)
    names = listed_names(tree) or _names_on_card(tree, annotations) or []
    for name in names:
        annotations.class_id(name)
    known_names = names or numbered_names(MOST_CLASSES)
    for file in files:
        with noting_problem(annotations.problems, tree.source(file)):
            _read_file(tree, file, known_names, annotations)
    if not names:
        _order_classes(annotations, known_names)
    return annotations


def _read_file(tree: Tree, file: Path, names: list[str], annotations: Annotations) -> None:
    source = tree.source(file)
    for line_number, line in enumerate(load_text(file).encode().splitlines(), start=1):
        if not line.strip():
            continue
        with noting_problem(annotations.problems, f"{source}, line {line_number}"):
            record = decode_json(line)
            entry = _add_entry(tree, file, record, annotations)
            for item in _objects(record):
                class_id = annotations.class_id(_class_name(item, names))
                row = sized_row(class_id, item["bbox"])
                if is_set(item.get("iscrowd")):
                    entry.crowds.append(row)
                else:
                    entry.rows.append(row)


def _add_entry(tree: Tree, file: Path, record: dict[str, Any], annotations: Annotations) -> Entry:
    place = file.parent / record["file_name"].replace("\\", "/")
    folders = folders_upwards(tree.source(place))
    split = split_named(*(_MORE_SPLIT_WORDS.get(folder.lower(), folder) for folder in folders))
    entry = tree.add_entry_at(annotations, place, split, origin=tree.source(file))
    entry.declared_size = declared_size(record.get("width"), record.get("height"))
    return entry


def _objects(record: dict[str, Any]) -> list[dict[str, Any]]:
    """Objects come as a list, or more often as a list for each of their fields."""
    objects = record["objects"] or []
    if isinstance(objects, list):
        return objects
    boxes = objects["bbox"] or []
    fields = {key: objects[key] for key in (*_CLASS_KEYS, "iscrowd") if objects.get(key)}
    for key, values in fields.items():
        if not isinstance(values, list) or len(values) != len(boxes):
            raise ValueError(f"`{key}` must be a list with one value for each of the {len(boxes)} boxes")
    return [{"bbox": box} | {key: values[index] for key, values in fields.items()} for index, box in enumerate(boxes)]


def _class_name(item: dict[str, Any], names: list[str]) -> str:
    given = next((item[key] for key in _CLASS_KEYS if item.get(key) is not None), None)
    if given is None:
        raise ValueError(f"an object has no class; give it as one of {', '.join(_CLASS_KEYS)}")
    digits = str(given).removesuffix(".0")
    if isinstance(given, str) and (not digits.isdecimal() or given in names):
        return given
    if not digits.isdecimal() or int(digits) >= len(names):
        raise ValueError(f"class {digits[:30]} is not one of the dataset's, which run from 0 to {len(names) - 1}")
    return names[int(digits)]


def _order_classes(annotations: Annotations, numbered: list[str]) -> None:
    """Classes that are only numbers keep them as their ids."""
    id_of = {name: index for index, name in enumerate(numbered)}
    if annotations.classes and all(name in id_of for name in annotations.classes):
        highest_id = max(id_of[name] for name in annotations.classes)
        annotations.order_classes(numbered[: highest_id + 1])
    else:
        annotations.sort_classes()


def _names_on_card(tree: Tree, annotations: Annotations) -> list[str] | None:
    """The header of a dataset's README.md may give the names, as a `class_label` among the fields of `objects`."""
    for card in map(Path, tree.all_files("readme.md")):
        header = _CARD_HEADER.match(first_bytes(card, MOST_YAML_BYTES))
        if header and b"class_label" in header[1]:
            with noting_problem(annotations.problems, tree.source(card)):
                objects = _features_named(("objects",), decode_yaml(header[1]))
                class_features = _features_named(_CLASS_KEYS, objects)
                labels = [part for part in _mappings_in(class_features) if "names" in part]
                if labels:
                    return checked_names(labels[0]["names"], card)
    return None


def _features_named(names: tuple[str, ...], content: object) -> list[dict[str, Any]]:
    return [part for part in _mappings_in(content) if part.get("name") in names]


def _mappings_in(content: object) -> Iterator[dict[str, Any]]:
    if isinstance(content, dict):
        yield content
        content = list(content.values())
    if isinstance(content, list):
        for part in content:
            yield from _mappings_in(part)
