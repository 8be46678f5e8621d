"""Choices about the real dataset: which classes it has, and which image is in which split."""

from collections.abc import Sequence

from boxvet.errors import BoxvetError
from boxvet.shuffle import shuffle_key

_HELD_OUT_SHARE = 0.15


def plan_classes(names: Sequence[str], merge: Sequence[str], keep: Sequence[str]) -> tuple[list[str], list[int]]:
    """The classes after merging and then keeping, and each old class's new id, or -1 if it is dropped.

    A merge is "a,b=c", or "*=c" for all classes. An entry of `keep` is one name, or several with commas.
    """
    renamed: dict[str, str] = {}
    for rule in merge:
        cuts = [index for index, character in enumerate(rule) if character == "="]
        # A class's name may itself hold "=", so the cut is the one that leaves known names on the left.
        cut = next((index for index in cuts if set(_listed(rule[:index], names)) <= set(names)), None)
        cut = cuts[-1] if cut is None and cuts else cut
        target = "" if cut is None else " ".join(rule[cut + 1 :].split())
        if not target:
            raise BoxvetError(f"--merge takes OLD,OLD=NEW, such as person,rider=person, and not {rule!r}.")
        for name in _known(_listed(rule[:cut], names), names, "--merge"):
            if renamed.setdefault(name, target) != target:
                raise BoxvetError(f"--merge sends {name} to both {renamed[name]} and {target}. Choose one.")
    new_names = [renamed.get(name, name) for name in names]
    classes = list(dict.fromkeys(new_names))
    if keep:
        kept = {name for entry in keep for name in _known(_listed(entry, classes), classes, "--keep")}
        classes = [name for name in classes if name in kept]
    ids = {name: index for index, name in enumerate(classes)}
    return classes, [ids.get(name, -1) for name in new_names]


def _listed(text: str, names: Sequence[str]) -> list[str]:
    if text.strip() in names:
        return [text.strip()]
    return list(names) if text.strip() == "*" else [name.strip() for name in text.split(",")]


def _known(listed: list[str], names: Sequence[str], option: str) -> list[str]:
    if unknown := [name for name in listed if name not in names]:
        raise BoxvetError(f"{option} names {unknown[0]!r}, but the classes are: {', '.join(names)}.")
    return listed


def draw_missing_splits(split_of: dict[str, str]) -> dict[str, str]:
    """The training images that move to a split which has none, toward 70/15/15."""
    missing = [split for split in ("val", "test") if split not in split_of.values()]
    training = sorted((image for image in split_of if split_of[image] == "train"), key=lambda i: shuffle_key(i, 0))
    size = max(1, min(round(_HELD_OUT_SHARE * len(split_of)), len(training) // 3))
    if len(training) < size * len(missing) + 2:
        raise BoxvetError(
            f"Only {len(training)} usable training images remain, too few for training, validation and test. "
            "Copies of validation and test images do not count. Add images."
        )
    return {
        image: split for index, split in enumerate(missing) for image in training[index * size : (index + 1) * size]
    }
