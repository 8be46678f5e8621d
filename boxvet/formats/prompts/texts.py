"""The positive prompt in the text or JSON that a generator's interface saves."""

import re
from collections.abc import Mapping
from typing import Any

from boxvet.formats.documents import decode_json
from boxvet.formats.prompts.comfyui import is_graph, positive_texts

MOST_CHARACTERS = 1000
NAME_KEYS = ("file_name", "filename", "image", "image_name", "image_path", "file_path", "file", "path", "name")
PROMPT_KEYS = ("prompt", "positive_prompt", "generated_prompt", "text", "caption", "generated_text")

# The web UI of AUTOMATIC1111 and Forge writes the prompt, then perhaps the negative one, then a line of settings.
_END_OF_PROMPT = re.compile(r"^(Negative prompt:|Steps: \d+,)", re.MULTILINE)
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{"\]])')
# Colour and control codes, marks that reverse the text's direction, and halves of characters.
_UNSHOWABLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")
# Where SwarmUI and InvokeAI 2 nest their settings.
_NESTED_KEYS = ("sui_image_params", "image")


def clean_prompt(text: str) -> str:
    """On one line, and no longer than an annotator would read."""
    return " ".join(_UNSHOWABLE.sub("", text).split())[:MOST_CHARACTERS].rstrip()


def prompt_of_text(text: str) -> str:
    """Empty if there is none. JSON that is damaged is a ValueError."""
    if _JSON_START.match(text):
        return prompt_of_json(decode_json(text.encode()))
    return clean_prompt(_END_OF_PROMPT.split(text, maxsplit=1)[0])


def prompt_of_json(content: object) -> str:
    return prompt_in(content) if isinstance(content, dict) else ""


def prompt_in(record: Mapping[str, Any]) -> str:
    if is_graph(record):
        return clean_prompt(", ".join(positive_texts(record)))
    nested = [record[key] for key in _NESTED_KEYS if isinstance(record.get(key), dict)]
    values = (part.get(key) for part in (record, *nested) for key in PROMPT_KEYS)
    return next(filter(None, map(_as_prompt, values)), "")


def _as_prompt(value: object) -> str:
    # Datasets may list several captions, and InvokeAI 2 lists weighted prompts.
    if isinstance(value, list) and value:
        value = value[0].get("prompt") if isinstance(value[0], dict) else value[0]
    return clean_prompt(value) if isinstance(value, str) else ""
