"""Which classes a prompt names."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

type Words = tuple[str, ...]

_WORD = re.compile(r"[^\W_]+")
# The end of a singular, and what it may become.
_PLURAL_ENDINGS = {
    "y": "ies",
    "f": "ves",
    "fe": "ves",
    "man": "men",
    "person": "people",
    "child": "children",
    "mouse": "mice",
    "goose": "geese",
    "foot": "feet",
    "tooth": "teeth",
}
_TAKES_ES = ("s", "x", "z", "ch", "sh", "o")


def classes_named(prompt: str, classes: Sequence[str]) -> list[int]:
    """Their ids, in ascending order. Whole words count, and where names overlap the longest does."""
    class_of, lengths_from = _spellings(tuple(classes))
    words = _words(prompt)
    mentions = [
        (length, start)
        for start, word in enumerate(words)
        for length in lengths_from.get(word, ())
        if start + length <= len(words) and words[start : start + length] in class_of
    ]
    named = set()
    taken: set[int] = set()
    for length, start in sorted(mentions, reverse=True):
        places = range(start, start + length)
        if taken.isdisjoint(places):
            taken.update(places)
            named.add(class_of[words[start : start + length]])
    return sorted(named)


@lru_cache(maxsize=4)
def _spellings(classes: tuple[str, ...]) -> tuple[dict[Words, int], dict[str, set[int]]]:
    """The class of each spelling, and the lengths of the spellings that start with each word."""
    names = {words: class_id for class_id, name in enumerate(classes) if (words := _words(name))}
    inflected = {(*words[:-1], form): class_id for words, class_id in names.items() for form in _forms(words[-1])}
    # "glasses" is its own class before it is the plural of "glass".
    class_of = inflected | names
    lengths_from: dict[str, set[int]] = {}
    for words in class_of:
        lengths_from.setdefault(words[0], set()).add(len(words))
    return class_of, lengths_from


def _forms(word: str) -> list[str]:
    """Its likely plurals, and its singular if it looks like a plural, as the class "Platelets" does."""
    if len(word) < 2 or not word.isalpha():
        return []
    forms = [word + "s"]
    if word.endswith(_TAKES_ES):
        forms.append(word + "es")
    forms += [word.removesuffix(one) + many for one, many in _PLURAL_ENDINGS.items() if word.endswith(one)]
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        forms.append(word[:-1])
    return forms


def _words(text: str) -> Words:
    return tuple(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))
