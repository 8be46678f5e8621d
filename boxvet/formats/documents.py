"""Opens the JSON, XML, YAML and text files of datasets, within limits."""

import codecs
import mmap
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, override
from xml.etree import ElementTree

import msgspec
import yaml

from boxvet.errors import BoxvetError

MOST_JSON_BYTES = 2 * 10**9
MOST_XML_BYTES = 500 * 10**6
MOST_TEXT_BYTES = 200 * 10**6
MOST_YAML_BYTES = 10 * 10**6

_NOT_UTF8 = "it is not UTF-8 text; save it as UTF-8"
_TEXT_OR_NOT_FINITE = re.compile(rb'(?P<text>"(?:[^"\\]++|\\.)*+"?)|-?Infinity|NaN')
_XML_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")

MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError)
"""What reading a well-formed document of the wrong shape raises."""


def explain(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{error} is missing"
    return str(error) if isinstance(error, ValueError) else f"it is not laid out as the format requires ({error})"


@contextmanager
def noting_problem(problems: list[str], place: str) -> Iterator[None]:
    """A malformed part of a dataset is added to `problems`, so that reading goes on and all are named at once."""
    try:
        yield
    except MALFORMED as error:
        problems.append(f"{place}: {explain(error)}")


def _read(path: Path | str, limit: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        if os.fstat(file.fileno()).st_size > limit:
            raise ValueError(f"it is over the limit of {limit // 10**6:,} MB; split it into several files")
        return file.readall()


def load_json(path: Path, shape: Any = Any) -> Any:
    return decode_json(_read(path, MOST_JSON_BYTES).removeprefix(codecs.BOM_UTF8), shape)


def decode_json(content: bytes, shape: Any = Any) -> Any:
    """Python's json module writes NaN and Infinity, which JSON lacks. They are read as null."""
    try:
        return msgspec.json.decode(content, type=shape)
    except msgspec.ValidationError:
        raise
    except (ValueError, RecursionError) as error:
        reason = str(error)
    if b"NaN" in content or b"Infinity" in content:
        finite = _TEXT_OR_NOT_FINITE.sub(lambda match: match["text"] or b"null", content)
        if finite != content:
            return decode_json(finite, shape)
    byte = re.search(r"\(byte (\d+)\)", reason)
    line = ""
    if byte and b"\n" in content:
        line_number = content.count(b"\n", 0, int(byte[1])) + 1
        line = f"line {line_number}: "
    raise ValueError(f"{line}not valid UTF-8 JSON ({reason}); correct it or export it again")


def load_json_lines(path: Path) -> list[Any]:
    records = []
    for line_number, line in enumerate(load_text(path).encode().splitlines(), start=1):
        try:
            if line.strip():
                records.append(decode_json(line))
        except ValueError as error:
            raise ValueError(f"line {line_number}: {error}") from None
    return records


def first_of(record: Mapping[str, Any], keys: Iterable[str]) -> Any:
    """The value under the first of these keys that has one, else None. Scripts name the same field in many ways."""
    return next((record[key] for key in keys if record.get(key) is not None), None)


def load_xml(path: Path) -> ElementTree.Element:
    """Safe for files from anywhere: Expat loads no external entity, and refuses those that expand without bound."""
    content = _read(path, MOST_XML_BYTES)
    # Expat cannot decode encodings such as GB2312 and Shift JIS itself.
    declaration = _XML_ENCODING.match(content)
    try:
        return ElementTree.fromstring(content.decode(declaration[1].decode()) if declaration else content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"not valid XML ({error}); correct it, and save it as UTF-8") from None


class _TextLoader(yaml.BaseLoader):
    """Reads every value as text, so that a class named `no` or `007` keeps its spelling.

    It also counts how long the document would be with its aliases written out, since nested ones multiply.
    """

    def __init__(self, text: bytes) -> None:
        super().__init__(text)
        self._length = 0
        self._length_of: dict[yaml.Node, int] = {}

    @override
    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        is_alias = self.check_event(yaml.AliasEvent)
        start = self._length
        node = super().compose_node(parent, index)
        if is_alias:
            # A node that is still unfinished holds an alias of itself, and so has no end.
            self._length += self._length_of.get(node, MOST_YAML_BYTES + 1)
        else:
            self._length += len(node.value) + 1 if isinstance(node, yaml.ScalarNode) else 1
            self._length_of[node] = self._length - start
        if self._length > MOST_YAML_BYTES:
            raise ValueError(f"its aliases (*name) stand for over {MOST_YAML_BYTES // 10**6} MB; write the values out")
        return node

    @override
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if repeated := [key for key, count in keys.items() if count > 1]:
            raise yaml.YAMLError(f"the key {repeated[0]} is given twice")
        return super().construct_mapping(node, deep)


def load_yaml(path: Path) -> Any:
    return decode_yaml(_read(path, MOST_YAML_BYTES))


def decode_yaml(text: bytes) -> Any:
    if len(text) > MOST_YAML_BYTES:
        raise ValueError(f"it is over the limit of {MOST_YAML_BYTES // 10**6} MB for a dataset's YAML file")
    try:
        return yaml.load(text, _TextLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"not valid YAML: {error}") from None


def load_text(path: Path | str) -> str:
    try:
        text = _read(path, MOST_TEXT_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(_NOT_UTF8) from None
    # UTF-16 can pass for UTF-8, but is then full of NUL characters.
    if "\0" in text:
        raise ValueError(_NOT_UTF8)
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


def first_bytes(path: Path | str, count: int = 512) -> bytes:
    """The start of a text file, to tell formats apart without reading it."""
    with open(path, "rb", buffering=0) as file:
        return file.read(count).removeprefix(codecs.BOM_UTF8)
