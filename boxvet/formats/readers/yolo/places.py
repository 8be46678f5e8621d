"""Follows the paths of a YOLO dataset, which may have been written on another computer."""

import os
from pathlib import Path, PurePosixPath

from boxvet.errors import BoxvetError


def locate(entry: str, declared_root: str, folder: Path) -> Path | None:
    """Where `entry` lies: as it is written, or else at the longest end of its path that exists within `folder`."""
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


def label_places(image: str) -> list[str]:
    """Under `labels` in place of an `images` folder, the last one first; else beside the image."""
    parts = f"{image.rpartition('.')[0]}.txt".split(os.sep)
    places = []
    for index in reversed(range(len(parts))):
        if parts[index].lower() in ("images", "jpegimages"):
            labels_folder = "Labels" if parts[index] == "Images" else "labels"
            places.append(os.sep.join([*parts[:index], labels_folder, *parts[index + 1 :]]))
    return [*places, os.sep.join(parts)]
