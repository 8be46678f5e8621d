"""The search for the image that an annotation means, though its path may come from another computer or tool."""

import operator
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import unquote

from boxvet.files import IMAGE_SUFFIXES

MASK_FOLDER = re.compile(r"(^|/)masks?/", re.IGNORECASE)
# pix2pixHD names each picture after its input, with this ending.
_TRANSLATED = "_synthesized_image"
# Label Studio puts one of these before the name of a file that is uploaded, and the other when it exports the file.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_EXPORT_PREFIX = re.compile(r"^[0-9a-f]{8}__")


class Fit(NamedTuple):
    """How well an image fits a reference. Earlier fields count more, and higher is better."""

    same_folders: int
    same_name: bool
    same_stem: bool
    words_of_hints: int
    outside_mask_folder: bool
    shallowness: int


class ImageIndex:
    def __init__(self, images: Iterable[str], source: Callable[[str], str]) -> None:
        """`source` gives an image's path within its dataset."""
        self._source = source
        self._by_ending: dict[tuple[str, ...], list[str]] = {}
        """By stem; and, once `_narrow` has needed it, by stem and the folders above it."""
        self._narrowed: set[tuple[str, ...]] = set()
        for image in images:
            stem = stem_of(image.rpartition(os.sep)[2]).removesuffix(_TRANSLATED)
            self._by_ending.setdefault((stem,), []).append(image)

    def find(self, reference: str, hints: str = "") -> str | None:
        """The image that a path means, with or without its suffix.

        Of several with that name, it is the one whose folders end most like the reference's, and then the one
        whose path has most words of `hints`. A tie is a ValueError.
        """
        *folders, name = _parts(reference)
        stem = stem_of(name)
        stems = [stem] if (stem,) in self._by_ending else self._stems_before_renaming(stem)
        candidates = [image for stem in stems for image in self._candidates(folders, stem, hints)]
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        ranked = sorted(((self.fit(image, reference, hints), image) for image in candidates), reverse=True)
        (best_fit, best), (next_fit, second) = ranked[:2]
        if best_fit == next_fit:
            choice = f"{self._source(best)} or {self._source(second)}"
            raise ValueError(f"{reference} could mean {choice}; name its folder with --images, or move one away")
        return best

    def has_stem(self, stem: str) -> bool:
        return (stem_of(stem),) in self._by_ending

    def fit(self, image: str, reference: str, hints: str) -> Fit:
        source = self._source(image)
        *own_folders, own_name = source.split("/")
        *folders, name = _parts(reference)
        same_from_the_end = map(operator.eq, reversed(own_folders), reversed(folders), strict=False)
        return Fit(
            same_folders=sum(takewhile(bool, same_from_the_end)),
            same_name=own_name == name,
            same_stem=stem_of(own_name) == stem_of(name),
            words_of_hints=len(_words(hints) & _words("/".join(own_folders))),
            outside_mask_folder=not MASK_FOLDER.search(source),
            shallowness=-len(own_folders),
        )

    def _candidates(self, folders: list[str], stem: str, hints: str) -> list[str]:
        candidates, all_folders_matched = self._narrow(folders, stem)
        if all_folders_matched and len(candidates) > 1:
            # The reference may be relative to the annotation file, which `hints` then names.
            candidates, _ = self._narrow(hints.split("/")[:-1] + folders, stem)
        return candidates

    def _narrow(self, folders: list[str], stem: str) -> tuple[list[str], bool]:
        """The images of that stem whose folders end most like these, and whether all the folders matched."""
        key: tuple[str, ...] = (stem,)
        for folder in reversed(folders):
            if len(self._by_ending.get(key, ())) < 2:
                break
            if key not in self._narrowed:
                self._index_by_next_folder(key)
            if (*key, folder) not in self._by_ending:
                break
            key = (*key, folder)
        return self._by_ending.get(key, []), len(key) > len(folders)

    def _index_by_next_folder(self, key: tuple[str, ...]) -> None:
        """Files the images under `key` by one more of their folders, going upwards."""
        self._narrowed.add(key)
        for image in self._by_ending[key]:
            parts = image.split(os.sep)
            folder = parts[max(0, len(parts) - 1 - len(key))]
            self._by_ending.setdefault((*key, folder), []).append(image)

    def _stems_before_renaming(self, stem: str) -> list[str]:
        """The stems of the images that Label Studio would have given this name."""
        uploaded = _EXPORT_PREFIX.sub("", unquote(stem))
        for name in (uploaded, _UPLOAD_PREFIX.sub("", uploaded)):
            if stems := self._stems_by_upload_name.get(_as_uploaded(name)):
                return stems
        return []

    @cached_property
    def _stems_by_upload_name(self) -> dict[str, list[str]]:
        stems = defaultdict(list)
        for stem, *folders in self._by_ending:
            if not folders:
                stems[_as_uploaded(_EXPORT_PREFIX.sub("", stem))].append(stem)
        return stems


def stem_of(name: str) -> str:
    """A file's name in one spelling, without the suffix if that is an image's."""
    name = unicodedata.normalize("NFC", name).lower()
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix in IMAGE_SUFFIXES else name


def _as_uploaded(stem: str) -> str:
    """Label Studio turns the spaces of an uploaded name into underscores, and drops most punctuation."""
    return re.sub(r"[^-\w.]", "", stem.strip().replace(" ", "_"))


def _parts(reference: str) -> list[str]:
    return [part for part in reference.replace("\\", "/").split("/") if part not in ("", ".")] or [""]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))
