"""Finds a YOLO dataset's description, classes and images, wherever it was made."""

import os
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Any, override

import yaml

from boxvet.errors import BoxvetError
from boxvet.formats.dataset import REPEATED_SPLIT, Finding, clean_name, split_named
from boxvet.formats.documents import load_lines, mentions
from boxvet.formats.tree import Tree

_SPLIT_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
_NOTHING = ("", "null", "~", "None")
_MOST_BYTES = 10_000_000
_MOST_CLASSES = 10_000


class _TextLoader(yaml.BaseLoader):
    """Reads every value as text, so that a class named `no` or `007` keeps its spelling."""

    @override
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if repeated := [key for key, count in keys.items() if count > 1]:
            raise yaml.YAMLError(f"the key {repeated[0]} is given twice")
        return super().construct_mapping(node, deep)


def find_descriptions(tree: Tree) -> list[Path]:
    """The file that names the classes: Ultralytics' YAML, else Darknet's .data, else a bare list."""
    yamls = [file for file in tree.files(".yaml", ".yml") if tree.only or _describes_data(file)]
    lists = tree.files(".names", "classes.txt", "_darknet.labels")
    if not yamls and not tree.only and len(tree.texts) <= len(tree.files("classes.txt")):
        return []
    darknet = [file for file in tree.files(".data") if mentions(file, b"names")]
    files = yamls or darknet or lists
    depth = min((len(file.parts) for file in (*yamls, *darknet, *lists)), default=0)
    if files is not lists and not any(len(file.parts) == depth for file in files):
        files = [*(file for file in lists if len(file.parts) == depth), *files]
    else:
        files = [file for file in files if len(file.parts) == depth]
        files = [file for file in files if file.stem.lower() == "data"] or files
    # Roboflow repeats one list of names in every split's folder.
    if len(files) > 1 and not (set(files) <= set(lists) and len({file.read_bytes() for file in files}) == 1):
        raise BoxvetError(f"{tree.root} has several descriptions ({', '.join(map(tree.source, files))}). Name one.")
    return files[:1]


def _describes_data(file: Path) -> bool:
    return file.stem.lower() in ("data", "dataset") or (mentions(file, b"names") and mentions(file, b"train"))


def read_description(path: Path) -> dict[str, Any]:
    """With the keys of Ultralytics' YAML, whichever kind of file it is."""
    if path.suffix.lower() == ".data":
        pairs = (line.partition("=") for line in load_lines(path) if not line.startswith("#"))
        keys = {key.strip().lower(): value.strip() for key, _, value in pairs}
        if (names := _locate(keys.get("names") or "obj.names", "", path.parent)) is None:
            raise BoxvetError(f"{path} gives `names = {keys.get('names')}`, which is not in {path.parent}.")
        return keys | {"names": load_lines(names), "nc": keys.get("classes", "")}
    if path.suffix.lower() not in (".yaml", ".yml"):
        return {"names": load_lines(path)}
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
    if not all(isinstance(name, str) and clean_name(name) for name in names):
        raise BoxvetError(f"Each entry under `names` in {path} must be a name. Quote one that holds a colon.")
    if count and count != str(len(names)):
        raise BoxvetError(f"{path} says `nc: {count}` but lists {len(names)} names. Correct one of them.")
    names = [clean_name(name) for name in names]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise BoxvetError(f"{path} lists the class {repeated[0]} twice. Rename one; --merge can join them.")
    return names


def split_images(
    description: dict[str, Any], path: Path, folder: Path, tree: Tree
) -> tuple[dict[str, list[str]], list[Finding]]:
    """The images of each split that the dataset has. If it tells no split apart, all are for training."""
    splits: dict[str, list[str]] = {}
    findings: list[Finding] = []
    for split in _SPLIT_NAMES:
        places = _places(split, description, path, folder, findings)
        images = list(dict.fromkeys(image for place in places for image in _images_at(place, folder)))
        if same := [name for name, others in splits.items() if set(images) == set(others)]:
            findings.append(Finding(REPEATED_SPLIT, f"{path.name}, {split}", same[0]))
        elif images:
            splits[split] = images
    if not splits:
        for image in tree.images:
            splits.setdefault(split_named(*reversed(tree.source(image).split("/")[:-1])), []).append(image)
    if not splits:
        raise BoxvetError(f"{path} comes with no image. Give their folder as `train:` there, or with --images DIR.")
    return splits, findings


def listed_splits(description: dict[str, Any], folder: Path) -> dict[str, str]:
    """The split of each stem that a list file names, for images that lie elsewhere than the list says."""
    split_of: dict[str, str] = {}
    for split, aliases in _SPLIT_NAMES.items():
        entries = [str(description.get(alias, f"{alias}.txt")) for alias in aliases]
        for place in filter(None, (_locate(entry, "", folder) for entry in entries if entry.endswith(".txt"))):
            split_of |= {PurePosixPath(line.replace("\\", "/")).stem: split for line in load_lines(place)}
    return split_of


def _places(split: str, description: dict[str, Any], path: Path, folder: Path, findings: list[Finding]) -> list[Path]:
    aliases = _SPLIT_NAMES[split]
    usual = [place for alias in aliases for place in (f"{alias}/images", f"images/{alias}")]
    given = next((description[alias] for alias in aliases if alias in description), None)
    if given is None:
        return [folder / place for place in (*usual, *aliases) if (folder / place).is_dir()][:1]
    places = []
    for entry in given if isinstance(given, list) else [given]:
        if not isinstance(entry, str):
            raise BoxvetError(f"`{split}` in {path} must be a folder, a list file or a list of them.")
        if place := _locate(entry, str(description.get("path", "")), folder):
            places.append(place)
        # Roboflow names all three splits even when it exports fewer.
        elif split != "train" and entry.rstrip("/").endswith(tuple(usual)):
            findings.append(Finding("split named but absent", path.name, f"{split}: {entry}"))
        else:
            raise BoxvetError(
                f"{path} gives `{split}: {entry}`, which is not in {folder}. Correct that line, or name the "
                "images' folder with --images DIR."
            )
    return places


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


def _images_at(place: Path, folder: Path) -> list[str]:
    if place.is_dir():
        return Tree(place).images
    return [
        str(_locate(line, "", place.parent) or _locate(line, "", folder) or place.parent / line)
        for line in load_lines(place)
    ]
