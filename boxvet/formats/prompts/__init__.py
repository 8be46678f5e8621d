"""The prompts that come with generated pictures: in a table, in a file beside each, or in a PNG's text."""

import posixpath
from collections.abc import Mapping
from pathlib import Path

from boxvet.formats.class_lists import starts_like_labels
from boxvet.formats.dataset import Finding
from boxvet.formats.documents import MALFORMED, explain, load_json, load_text
from boxvet.formats.generated import Generated
from boxvet.formats.prompts.png_text import prompt_of_png
from boxvet.formats.prompts.tables import UNREAD, prompts_in_tables
from boxvet.formats.prompts.texts import prompt_of_json, prompt_of_text

_SIDE_SUFFIXES = (".txt", ".caption", ".json")


def read_prompts(found: Generated) -> dict[str, str]:
    """By source. A table outranks a side file, and that the PNG's text. What cannot be read becomes a finding."""
    prompts = prompts_in_tables(found)
    for source, file in found.files:
        if source not in prompts:
            prompt = _prompt_beside(source, found.side_files, found.findings) or prompt_of_png(file)
            if prompt:
                prompts[source] = prompt
    return prompts


def _prompt_beside(source: str, side_files: Mapping[str, Path], findings: list[Finding]) -> str:
    """From 0001.txt or 0001.png.txt, and so on."""
    if not side_files:
        return ""
    names = (start + suffix for start in (posixpath.splitext(source)[0], source) for suffix in _SIDE_SUFFIXES)
    for name in filter(side_files.__contains__, names):
        try:
            if prompt := _prompt_of_file(side_files[name]):
                return prompt
        except (OSError, *MALFORMED) as error:
            findings.append(Finding(UNREAD, name, str(error) if isinstance(error, OSError) else explain(error)))
    return ""


def _prompt_of_file(file: Path) -> str:
    if file.suffix == ".json":
        return prompt_of_json(load_json(file))
    return "" if starts_like_labels(file) else prompt_of_text(load_text(file))
