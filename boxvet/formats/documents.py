"""Opens the JSON, XML and text files of datasets, within limits."""

import codecs
import mmap
import os
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import msgspec

from boxvet.errors import BoxvetError

MOST_JSON_BYTES = 2 * 10**9
MOST_XML_BYTES = 500 * 10**6
MOST_TEXT_BYTES = 200 * 10**6

MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError)
"""What reading a well-formed document of the wrong shape raises."""


def explain(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{error} is missing"
    return str(error) if isinstance(error, ValueError) else f"it is not laid out as the format requires ({error})"


def _read(path: Path | str, limit: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        if os.fstat(file.fileno()).st_size > limit:
            raise ValueError(f"it is over the limit of {limit // 10**6:,} MB; split it into several files")
        return file.readall()


def load_json(path: Path, shape: Any = Any) -> Any:
    content = _read(path, MOST_JSON_BYTES).removeprefix(codecs.BOM_UTF8)
    try:
        return msgspec.json.decode(content, type=shape)
    except msgspec.ValidationError:
        raise
    except (ValueError, RecursionError) as error:
        byte = re.search(r"\(byte (\d+)\)", str(error))
        line = f"line {content.count(10, 0, int(byte[1])) + 1}: " if byte else ""
        raise ValueError(f"{line}not valid UTF-8 JSON ({error}); correct it or export it again") from None


def load_xml(path: Path) -> ElementTree.Element:
    """Expat loads no outside entity, and refuses those that multiply."""
    try:
        return ElementTree.fromstring(_read(path, MOST_XML_BYTES))
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"not valid XML ({error}); correct it, and save it as UTF-8") from None


def load_text(path: Path | str) -> str:
    try:
        text = _read(path, MOST_TEXT_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError("it is not UTF-8 text; save it as UTF-8")
    return text


def load_lines(path: Path) -> list[str]:
    """The lines that are not blank, without the space around them."""
    try:
        return [line.strip() for line in load_text(path).splitlines() if line.strip()]
    except ValueError as error:
        raise BoxvetError(f"{path}: {error}.") from None


def mentions(path: Path, *words: bytes) -> bool:
    """Whether a file holds all these words, to tell formats apart without parsing it."""
    if not 0 < path.stat().st_size <= MOST_JSON_BYTES:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return all(content.find(word) >= 0 for word in words)
