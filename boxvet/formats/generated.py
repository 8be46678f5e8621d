"""What generators' sampling scripts write: nested folders, zips, `.npz` batches, and things that are no samples."""

import os
import posixpath
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxvet.errors import BoxvetError
from boxvet.exif import open_picture
from boxvet.files import IMAGE_SUFFIXES, printable, walk
from boxvet.formats.archives import NotABatch, batch_size, read_batch, unpack
from boxvet.formats.dataset import Finding

NOT_A_SAMPLE = "not a sample, left out"
GRID, MAP = "a grid of samples", "a label map or another input"

# The Stable Diffusion web UI keeps its grids apart.
_GRID_FOLDER = re.compile(r"(^|/)(txt2img|img2img)-grids/")
# Names that could be a sample's too, so they count only where most pictures are named otherwise.
_USUAL_NAMES = {
    GRID: re.compile(r"((samples?|xyz?)[_-]?)?grid([_-]?\d+)*|fakes(\d{6}|_init)|reals", re.IGNORECASE),
    "a chart": re.compile(r"(loss|losses|fid|metrics)([_-](curve|plot))?", re.IGNORECASE),
}
# The end of a sample's name, and the ends of the names that come with it: pix2pixHD, pix2pix and CycleGAN.
_COMPANIONS = {
    "_synthesized_image": ("_input_label", "_real_image"),
    "_fake_B": ("_real_A", "_real_B", "_rec_A", "_rec_B"),
    "_fake": ("_real",),
}
_MAP_BESIDE_ITS_SAMPLE = re.compile(r"(?P<sample>.+)[_.-](mask|mask-composite|label|seg|depth|normal|canny|edges|pose)")
_LAYOUT_DIFFUSION_EXTRAS = (
    "real_",
    "generated_cropped_imgs/",
    "generated_imgs_with_",
    "generated_images_with_",
    "obj_imgs_from_",
)
# Files with these suffixes could hold samples, so skipping one is reported. Logs and settings are skipped silently.
_UNREAD_SUFFIXES = frozenset({".npy", ".heic", ".heif", ".jxl", ".exr", ".ppm", ".pgm", ".tga", ".mp4", ".webm"})
_SIDE_SUFFIXES = frozenset({".txt", ".caption", ".json", ".jsonl", ".csv", ".tsv"})


@dataclass
class Generated:
    files: list[tuple[str, Path]] = field(default_factory=list)
    """Each picture's name in messages, and its file."""
    batches: list[tuple[str, Path, int]] = field(default_factory=list)
    """The same for each `.npz`, with how many pictures it holds."""
    findings: list[Finding] = field(default_factory=list)
    side_files: dict[str, Path] = field(default_factory=dict)
    """The text files and tables that may hold prompts, by their names in messages."""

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
    if found.files or found.batches:
        return found
    if found.findings:
        what, source, detail = found.findings[0]
        raise BoxvetError(f"{path} holds no sample. {source}: {what}. {detail}".strip())
    raise BoxvetError(f"{path} holds no image ({', '.join(sorted(IMAGE_SUFFIXES))}), zip or .npz batch.")


def _add_folder(found: Generated, folder: Path, prefix: str, scratch: Path | None) -> None:
    names = [file[len(str(folder)) + 1 :].replace(os.sep, "/") for file in walk(folder)]
    pictures = [name for name in names if os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES]
    kind_of = _by_products(pictures)
    for name in names:
        source = printable(prefix + name)
        if name in kind_of:
            found.findings.append(Finding(NOT_A_SAMPLE, source, kind_of[name]))
        else:
            _add_file(found, folder / name, source, scratch)


def _add_file(found: Generated, path: Path, source: str, scratch: Path | None) -> None:
    suffix = path.suffix.lower()
    if suffix == ".gif" and _is_animation(path):
        found.findings.append(Finding(NOT_A_SAMPLE, source, "an animation"))
    elif suffix in IMAGE_SUFFIXES:
        found.files.append((source, path))
    elif suffix == ".npz":
        try:
            found.batches.append((source, path, batch_size(path)))
        except NotABatch as error:
            found.findings.append(Finding(NOT_A_SAMPLE, source, printable(str(error))))
    elif suffix == ".zip" and scratch:
        _add_folder(found, unpack(path, Path(tempfile.mkdtemp(dir=scratch))), f"{source}/", None)
    elif suffix == ".zip":
        found.findings.append(Finding("zip within a zip left out", source))
    elif suffix in _SIDE_SUFFIXES:
        found.side_files[source] = path
    elif suffix in _UNREAD_SUFFIXES:
        found.findings.append(Finding("kind of file that is not read, left out", source, "Save samples as PNG files."))


def _is_animation(path: Path) -> bool:
    """False for a file that cannot be read, so that it is reported later with the other unreadable ones."""
    try:
        with open_picture(path, formats=("GIF",)) as picture:
            return bool(getattr(picture, "is_animated", False))
    except OSError, ValueError, IndexError, Image.DecompressionBombError:
        return False


def _by_products(names: Sequence[str]) -> dict[str, str]:
    """The pictures that are not samples, each with what it is instead. `names` are paths within one folder."""
    found = dict.fromkeys(filter(_GRID_FOLDER.search, names), GRID)
    named_so = defaultdict(list)
    for name in names:
        for kind, pattern in _USUAL_NAMES.items():
            if pattern.fullmatch(posixpath.basename(_stem(name))):
                named_so[kind].append(name)
    for kind, own in named_so.items():
        if 2 * len(own) <= len(names):
            found |= dict.fromkeys(own, kind)
    found |= dict.fromkeys(_companions(names), MAP)
    return found | dict.fromkeys(_layout_diffusion_extras(names), "a real image, crop or overlay")


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _companions(names: Sequence[str]) -> list[str]:
    stems = set(map(_stem, names))
    companions = set()
    for stem in stems:
        for ending, others in _COMPANIONS.items():
            if stem.endswith(ending):
                companions |= {stem.removesuffix(ending) + other for other in others}
        beside = _MAP_BESIDE_ITS_SAMPLE.fullmatch(stem)
        if beside and beside["sample"] in stems:
            companions.add(stem)
        # SPADE has a folder for each.
        if "synthesized_image/" in stem:
            companions.add(stem.replace("synthesized_image/", "input_label/"))
    return [name for name in names if _stem(name) in companions]


def _layout_diffusion_extras(names: Sequence[str]) -> list[str]:
    """LayoutDiffusion writes its samples to generated_imgs/, and other pictures to folders beside that."""
    runs = {f"/{name}".partition("/generated_imgs/")[0] for name in names if "/generated_imgs/" in f"/{name}"}
    prefixes = tuple(f"{run}/{folder}" for run in runs for folder in _LAYOUT_DIFFUSION_EXTRAS)
    return [name for name in names if f"/{name}".startswith(prefixes)]
