"""The files of a dataset, listed once, and the search for the image that an annotation means."""

import operator
import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from boxvet.files import IMAGE_SUFFIXES, printable, walk
from boxvet.formats.dataset import Annotations, Entry, Finding

ABSENT = "listed image is absent"
# Label maps, which have the names of their photos.
_MASK_FOLDER = re.compile(r"/(panoptic_\w+|Segmentation(Class|Object)\w*|\w*pixelmaps|masks?)(/|$)")
# pix2pixHD names each picture after its input, with this ending.
_TRANSLATED = "_synthesized_image"


class Tree:
    def __init__(self, root: Path, images: Path | None = None, only: Path | None = None) -> None:
        """`images` holds the pictures if `root` does not. `only` is the one annotation file to read."""
        self.root = root
        self.only = only
        self.images_root = images
        self._narrowed: set[tuple[str, ...]] = set()
        self._claims: dict[str, tuple[str, str, int]] = {}

    @cached_property
    def _listing(self) -> list[str]:
        return walk(self.root)

    def files(self, *endings: str) -> list[Path]:
        """The annotation files whose lower-case names end so."""
        listing = [str(self.only)] if self.only else self._listing
        return [Path(file) for file in listing if file.lower().endswith(endings)]

    def source(self, path: Path | str) -> str:
        text = str(path)
        for base in filter(None, (self.images_root, self.root)):
            if text.startswith(f"{base}{os.sep}"):
                return printable(text[len(str(base)) + 1 :])
        return printable(os.path.relpath(text, self.root))

    @cached_property
    def texts(self) -> list[str]:
        return [file for file in self._listing if file.endswith(".txt")]

    @cached_property
    def images(self) -> list[str]:
        listing = walk(self.images_root) if self.images_root else self._listing
        return [file for file in listing if file[file.rfind(".") :].lower() in IMAGE_SUFFIXES]

    @cached_property
    def _by_ending(self) -> dict[tuple[str, ...], list[str]]:
        """By stem; and, once `_narrow` has needed it, by stem and the folders above it."""
        index: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for file in self.images:
            folder, _, name = file.rpartition(os.sep)
            if not _MASK_FOLDER.search(folder, len(str(self.images_root or self.root))):
                index[(_stem(name).removesuffix(_TRANSLATED),)].append(file)
        return dict(index)

    def _narrow(self, parts: list[str]) -> tuple[list[str], bool]:
        """The images of that stem whose folders end most like these, and whether all the folders matched."""
        key: tuple[str, ...] = (_stem(parts[-1]),)
        for folder in reversed(parts[:-1]):
            if len(self._by_ending.get(key, ())) < 2:
                break
            if key not in self._narrowed:
                self._narrowed.add(key)
                for file in self._by_ending[key]:
                    own = file.split(os.sep)
                    self._by_ending.setdefault((*key, own[max(0, len(own) - 1 - len(key))]), []).append(file)
            if (*key, folder) not in self._by_ending:
                break
            key = (*key, folder)
        return self._by_ending.get(key, []), len(key) == len(parts)

    def _likeness(self, file: str, reference: str, hints: str) -> tuple[int, bool, int, int]:
        own, parts = self.source(file).split("/"), reference.replace("\\", "/").split("/")
        folders = sum(takewhile(bool, map(operator.eq, own[-2::-1], parts[-2::-1], strict=False)))
        shared_words = set(_words(hints)) & set(_words("/".join(own[:-1])))
        return folders, own[-1] == parts[-1], len(shared_words), -len(own)

    def find_image(self, reference: str, hints: str = "") -> str | None:
        """The image that a path from any computer means, with or without its suffix.

        Of several with that name, it is the one whose folders end most like the reference's, and then the one
        whose path has most words of `hints`. A tie is a ValueError.
        """
        parts = [part for part in reference.replace("\\", "/").split("/") if part not in ("", ".")] or [""]
        candidates, whole = self._narrow(parts)
        if whole and len(candidates) > 1:
            # The reference may be relative to the annotation file, which `hints` then names.
            candidates = self._narrow(hints.split("/")[:-1] + parts)[0]
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        (likeness, best), (next_likeness, second) = sorted(
            ((self._likeness(file, reference, hints), file) for file in candidates), reverse=True
        )[:2]
        if likeness == next_likeness:
            raise ValueError(
                f"{reference} could mean {self.source(best)} or {self.source(second)}; name its folder with --images"
            )
        return best

    def add_entry(self, annotations: Annotations, reference: str, split: str, hints: str = "") -> Entry:
        """The entry for an image. If the file is absent, that is noted, and the entry belongs to nothing."""
        file = self.find_image(reference, hints)
        entry = Entry(file or reference, self.source(file) if file else reference, split)
        if file is None:
            annotations.findings.append(Finding(ABSENT, reference))
            return entry
        claim = (reference, hints, len(annotations.entries))
        earlier = self._claims.setdefault(file, claim)
        # When val/1.jpg is absent, train/1.jpg must not get its boxes: a file goes to the reference that fits best.
        ours, theirs = (self._likeness(file, *c[:2]) for c in (claim, earlier)) if earlier is not claim else ((), ())
        if ours < theirs:
            annotations.findings.append(Finding(ABSENT, reference, hints))
        elif ours > theirs:
            annotations.findings.append(Finding(ABSENT, *earlier[:2]))
            annotations.entries[earlier[2]] = entry
            self._claims[file] = (reference, hints, earlier[2])
        else:
            annotations.entries.append(entry)
        return entry


def _stem(name: str) -> str:
    name = unicodedata.normalize("NFC", name).lower()
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix in IMAGE_SUFFIXES else name


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())
