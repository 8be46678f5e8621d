"""The files of a dataset, listed once."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from boxvet import exif
from boxvet.files import IMAGE_SUFFIXES, printable, walk
from boxvet.formats.dataset import ABSENT, Annotations, Entry, Finding
from boxvet.formats.image_index import MASK_FOLDER, ImageIndex, stem_of

# These hold label maps, which have the names of their photos.
_LABEL_MAP_FOLDER = re.compile(r"/(panoptic_\w+|Segmentation(Class|Object)\w*|\w*pixelmaps)/")
# In a label map, more than this share of the pixels equal the one beside them.
_FLAT_SHARE = 0.9
_PICTURES_SNIFFED = 3
_FILES_SNIFFED = 20
_UNREAD_PICTURE_SUFFIXES = (".heic", ".heif", ".jxl", ".jp2", ".ppm", ".pgm", ".dcm", ".dng", ".cr2", ".nef", ".arw")


class Tree:
    def __init__(self, root: Path, scratch: Path, images: Path | None = None, only: Path | None = None) -> None:
        """`images` holds the pictures if `root` does not. `only` is the one annotation file to read."""
        self.root = root
        self.scratch = scratch
        self.only = only
        self.images_root = images

    @cached_property
    def _listing(self) -> list[str]:
        return walk(self.root)

    @cached_property
    def _by_suffix(self) -> dict[str, list[str]]:
        return grouped(self._listing, _suffix)

    @cached_property
    def _image_listing(self) -> list[str]:
        return walk(self.images_root) if self.images_root else self._listing

    def all_files(self, *endings: str) -> list[str]:
        """The files whose lower-case names end so, even if one annotation file was named."""
        suffixes = set(map(_suffix, endings))
        files = (file for suffix in suffixes for file in self._by_suffix.get(suffix, ()))
        return sorted(file for file in files if file.lower().endswith(endings))

    def files(self, *endings: str) -> list[Path]:
        """The annotation files whose lower-case names end so."""
        if self.only:
            return [self.only] if self.only.name.lower().endswith(endings) else []
        return list(map(Path, self.all_files(*endings)))

    def files_of_folders_with(self, ending: str, is_ours: Callable[[Path], bool]) -> list[Path]:
        """For formats with a file for each image: all files of each folder in which one of the first few `is_ours`."""
        listing = list(map(str, self.files(ending))) if self.only else self.all_files(ending)
        ours: list[Path] = []
        for files in grouped(listing, os.path.dirname).values():
            not_empty = (file for file in map(Path, files) if file.is_file() and file.stat().st_size)
            if any(map(is_ours, islice(not_empty, _FILES_SNIFFED))):
                ours += map(Path, files)
        return ours

    def source(self, path: Path | str) -> str:
        """A path relative to the dataset, as messages show it."""
        text = str(path)
        for base in filter(None, (self.images_root, self.root)):
            if text.startswith(f"{base}{os.sep}"):
                return printable(text[len(str(base)) + 1 :])
        return printable(os.path.relpath(text, self.root))

    @cached_property
    def images(self) -> list[str]:
        """Without label maps."""
        images = only_images(self._image_listing)
        folders = grouped(images, lambda image: image.rpartition(os.sep)[0])
        label_maps = {image for pictures in folders.values() if self._are_label_maps(pictures) for image in pictures}
        return [image for image in images if image not in label_maps]

    def _are_label_maps(self, pictures: list[str]) -> bool:
        """Whether one folder's pictures are label maps. A folder called mask may hold photos of people in masks."""
        place = f"/{self.source(pictures[0])}"
        if MASK_FOLDER.search(place):
            return all(map(_is_flat, pictures[:_PICTURES_SNIFFED]))
        return bool(_LABEL_MAP_FOLDER.search(place))

    def unread_pictures(self) -> list[str]:
        """Pictures of kinds that boxvet cannot decode."""
        return [file for file in self._image_listing if file.lower().endswith(_UNREAD_PICTURE_SUFFIXES)]

    @cached_property
    def index(self) -> ImageIndex:
        return ImageIndex(self.images, self.source)

    def image_at(self, place: Path) -> str | None:
        """The image of that folder and stem."""
        folder, name = os.path.split(os.path.normpath(place))
        namesakes = self._by_place.get((folder, stem_of(name)), [])
        return max(namesakes, key=lambda image: image.endswith(name), default=None)

    @cached_property
    def _by_place(self) -> dict[tuple[str, str], list[str]]:
        return grouped(self.images, lambda image: (os.path.dirname(image), stem_of(os.path.basename(image))))

    def add_entry(self, annotations: Annotations, reference: str, split: str, hints: str, origin: str) -> Entry:
        """The entry for an image that may lie anywhere. `hints` is the annotation file's source, as a rule."""
        entry = Entry("", reference, split, origin=origin, reference=reference, hints=hints)
        return self._add(annotations, entry, self.index.find(reference, hints))

    def add_entry_at(self, annotations: Annotations, place: Path, split: str, origin: str = "") -> Entry:
        """For formats that say exactly where an image lies, so that a namesake is never taken for an absent one."""
        reference = self.source(os.path.normpath(place))
        if self.images_root:
            return self.add_entry(annotations, reference, split, reference, origin)
        return self._add(annotations, Entry("", reference, split, origin=origin), self.image_at(place))

    def _add(self, annotations: Annotations, entry: Entry, image: str | None) -> Entry:
        """If the image is absent, that becomes a finding. The entry is still returned, but is not in the dataset."""
        if image is None:
            annotations.findings.append(Finding(ABSENT, entry.source))
        else:
            entry.path, entry.source = image, self.source(image)
            annotations.entries.append(entry)
        return entry


def grouped[Item, Key](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def only_images(files: Iterable[str]) -> list[str]:
    return [file for file in files if _suffix(file) in IMAGE_SUFFIXES]


def _suffix(file: str) -> str:
    return file[file.rfind(".") :].lower()


def _is_flat(picture: str) -> bool:
    try:
        with exif.open_picture(picture) as image:
            pixels = np.asarray(image if image.mode == "P" else image.convert("F"))
    except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
        return True  # `all` then passes over an unreadable picture, and the others decide.
    return bool(np.count_nonzero(pixels[:, 1:] == pixels[:, :-1]) > _FLAT_SHARE * pixels[:, 1:].size)
