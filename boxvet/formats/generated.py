"""What generators' sampling scripts write: nested folders, zips and `.npz` batches."""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxvet.errors import BoxvetError
from boxvet.files import IMAGE_SUFFIXES, printable, walk
from boxvet.formats.archives import batch_size, read_batch, unpack
from boxvet.formats.dataset import Finding

_BY_PRODUCT = "not a sample, left out"
_LAYOUT_DIFFUSION_EXTRAS = (
    "real_",
    "generated_cropped_imgs/",
    "generated_imgs_with_",
    "generated_images_with_",
    "obj_imgs_from_",
)


@dataclass
class Generated:
    files: list[tuple[str, Path]] = field(default_factory=list)
    batches: list[tuple[str, Path, int]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def sources(self) -> list[str]:
        rows = [f"{source}/{row:06}" for source, _, count in self.batches for row in range(count)]
        return [source for source, _ in self.files] + rows

    def pictures(self) -> Iterator[Path | NDArray[np.uint8]]:
        """In the order of `sources`."""
        yield from (path for _, path in self.files)
        for _, path, _ in self.batches:
            yield from read_batch(path)


def find_generated(path: Path, scratch: Path) -> Generated:
    """Zips are unpacked into `scratch`."""
    found = Generated()
    if path.is_dir():
        _add_folder(found, path.resolve(), "", scratch)
    elif not path.exists():
        raise BoxvetError(f"{path} does not exist. Name the folder, zip or .npz that holds the generated images.")
    elif path.suffix.lower() == ".zip":
        _add_folder(found, unpack(path, scratch), "", None)
    else:
        _add_file(found, path, printable(path.name), None)
    if not found.files and not found.batches:
        raise BoxvetError(f"{path} holds no image ({', '.join(sorted(IMAGE_SUFFIXES))}), zip or .npz batch.")
    return found


def _add_folder(found: Generated, folder: Path, prefix: str, scratch: Path | None) -> None:
    names = [file[len(str(folder)) + 1 :].replace(os.sep, "/") for file in walk(folder)]
    by_products = _by_products(names)
    for name in names:
        if name in by_products:
            found.findings.append(Finding(_BY_PRODUCT, printable(prefix + name)))
        else:
            _add_file(found, folder / name, printable(prefix + name), scratch)


def _add_file(found: Generated, path: Path, source: str, scratch: Path | None) -> None:
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        found.files.append((source, path))
    elif suffix == ".npz":
        found.batches.append((source, path, batch_size(path)))
    elif suffix == ".zip" and scratch:
        _add_folder(found, unpack(path, Path(tempfile.mkdtemp(dir=scratch))), f"{source}/", None)
    elif suffix == ".zip":
        found.findings.append(Finding("zip within a zip left out", source))


def _by_products(names: list[str]) -> set[str]:
    """pix2pixHD writes each label map beside its picture; LayoutDiffusion, real images and crops beside its own."""
    present = set(names)
    label_maps = {
        n for n in names if "_input_label." in n and n.replace("_input_label.", "_synthesized_image.") in present
    }
    runs = {f"/{name}".partition("/generated_imgs/")[0] for name in names if "/generated_imgs/" in f"/{name}"}
    prefixes = tuple(f"{run}/{folder}" for run in runs for folder in _LAYOUT_DIFFUSION_EXTRAS)
    extras = {n for n in names if f"/{n}".startswith(prefixes) and Path(n).suffix.lower() in IMAGE_SUFFIXES}
    return label_maps | extras
