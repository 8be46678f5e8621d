"""Finds a YOLO dataset's description, classes and images, wherever it was made."""

import os
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from boxvet.errors import BoxvetError
from boxvet.files import display_path, find_images
from boxvet.formats.dataset import Finding

_SPLIT_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test",)}
_NOTHING = ("", "null", "~", "None")
_MOST_BYTES = 10_000_000
_MOST_CLASSES = 10_000


class _TextLoader(yaml.BaseLoader):
    """Reads every value as text, so that a class named `no` or `007` keeps its spelling."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if repeated := [key for key, count in keys.items() if count > 1]:
            raise yaml.YAMLError(f"the key {repeated[0]} is given twice")
        return super().construct_mapping(node, deep)


def find_description(dataset: Path) -> Path:
    if dataset.is_file() and dataset.suffix.lower() in (".yaml", ".yml"):
        return dataset
    if not dataset.is_dir():
        problem = "is not a YAML file or a folder" if dataset.exists() else "does not exist"
        raise BoxvetError(f"{dataset} {problem}. Name a YOLO dataset's folder or its data.yaml.")
    found = sorted(
        path for path in dataset.iterdir() if path.suffix.lower() in (".yaml", ".yml") and path.name[0] != "."
    )
    found = [path for path in found if path.stem.lower() == "data"] or found
    if len(found) == 1:
        return found[0]
    if found:
        raise BoxvetError(f"{dataset} has several YAML files ({', '.join(p.name for p in found)}). Name one.")
    raise BoxvetError(
        f"{dataset} has no data.yaml. Add one with the class names and the splits, such as:\n"
        "  names: [cat, dog]\n  train: images/train\n  val: images/val"
    )


def read_description(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MOST_BYTES:
        raise BoxvetError(f"{path} is over the limit of {_MOST_BYTES // 10**6} MB for a dataset's YAML file.")
    try:
        content = yaml.load(path.read_bytes(), _TextLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise BoxvetError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise BoxvetError(f"{path} must hold keys such as `train:` and `names:`.")
    return {key.lower(): value for key, value in content.items() if value not in _NOTHING}


def class_names(description: dict[str, Any], path: Path) -> list[str]:
    names, count = description.get("names"), str(description.get("nc", ""))
    if names is None and count.isdecimal() and int(count) <= _MOST_CLASSES:
        names = [f"class_{index}" for index in range(int(count))]
    if isinstance(names, dict):
        if set(names) != {str(index) for index in range(len(names))}:
            raise BoxvetError(f"The ids under `names` in {path} must run from 0 to {len(names) - 1} with no gap.")
        names = [names[str(index)] for index in range(len(names))]
    if not isinstance(names, list) or not 0 < len(names) <= _MOST_CLASSES:
        raise BoxvetError(f"{path} needs `names`: a list of 1 to {_MOST_CLASSES:,} classes, such as [cat, dog].")
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise BoxvetError(f"Each entry under `names` in {path} must be a name. Quote one that holds a colon.")
    if count and count != str(len(names)):
        raise BoxvetError(f"{path} says `nc: {count}` but lists {len(names)} names. Correct one of them.")
    names = [" ".join(name.split()) for name in names]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise BoxvetError(f"{path} lists the class {repeated[0]} twice. Rename one; --merge can join them.")
    return names


def split_images(description: dict[str, Any], path: Path) -> tuple[dict[str, list[Path]], list[Finding]]:
    """The images of each split that the dataset has."""
    splits: dict[str, list[Path]] = {}
    findings = []
    for split, aliases in _SPLIT_NAMES.items():
        usual = [place for alias in aliases for place in (f"{alias}/images", f"images/{alias}")]
        given = next((description[alias] for alias in aliases if alias in description), None)
        if given is None:
            places = [path.parent / place for place in (*usual, *aliases) if (path.parent / place).is_dir()][:1]
        else:
            places = []
            for entry in given if isinstance(given, list) else [given]:
                if not isinstance(entry, str):
                    raise BoxvetError(f"`{split}` in {path} must be a folder, a list file or a list of them.")
                if place := _locate(entry, str(description.get("path", "")), path.parent):
                    places.append(place)
                # Roboflow names all three splits even when it exports fewer.
                elif split != "train" and entry.endswith(tuple(usual)):
                    findings.append(Finding("split named but absent", path.name, f"{split}: {entry}"))
                else:
                    raise BoxvetError(
                        f"{path} gives `{split}: {entry}`, which is not in {path.parent}. Correct that line."
                    )
        images = list(dict.fromkeys(image for place in places for image in _images_at(place, path.parent)))
        if same := [name for name, others in splits.items() if set(images) == set(others)]:
            findings.append(Finding(f"{split} split is the {same[0]} split again, so it is drawn anew", path.name))
        elif images:
            splits[split] = images
    if "train" not in splits:
        raise BoxvetError(f"No training images were found. Give their folder as `train:` in {path}.")
    return splits, findings


def _locate(entry: str, declared_root: str, folder: Path) -> Path | None:
    """Where `entry` lies, though it may have been written on another computer."""
    relative = PurePosixPath(entry.replace("\\", "/"))
    declared = PurePosixPath(declared_root.replace("\\", "/")) / relative
    exact = [place for place in (folder / declared, folder / relative) if place.exists()]
    parts = [part for part in declared.parts if part not in ("/", "..")]
    # A tail of just "images" would be every split's images.
    tails = [parts[start:] for start in range(len(parts)) if parts[start:] != ["images"]]
    within = next((place for tail in tails if (place := folder.joinpath(*tail)).exists()), None)
    if exact and within and relative.parts[:1] == ("..",) and not within.samefile(exact[0]):
        raise BoxvetError(
            f"`{entry}` in the YAML file could mean {exact[0].resolve()} or {within}. Write the full path there."
        )
    # Links are not followed: labels lie beside the link, not beside its target.
    return Path(os.path.normpath(exact[0])) if exact else within


def _images_at(place: Path, folder: Path) -> list[Path]:
    if place.is_dir():
        return find_images(place)
    try:
        lines = [line.strip() for line in place.read_text(encoding="utf-8-sig").splitlines()]
    except UnicodeDecodeError as error:
        raise BoxvetError(f"{display_path(place, folder)} must list image paths as UTF-8 text.") from error
    return [
        _locate(line, "", place.parent) or _locate(line, "", folder) or place.parent / line for line in lines if line
    ]
