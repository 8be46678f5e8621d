"""The prompt in a PNG file's text chunks. No pixel is decoded."""

from contextlib import suppress
from pathlib import Path

from PIL import Image

from boxvet.exif import open_picture
from boxvet.formats.documents import first_bytes
from boxvet.formats.prompts.texts import prompt_of_text

# Of the web UI, InvokeAI, InvokeAI 2, ComfyUI or a script, and NovelAI.
_KEYWORDS = ("parameters", "invokeai_metadata", "sd-metadata", "prompt", "description")
_TEXT_CHUNKS = (b"tEXt", b"iTXt", b"zTXt")


def prompt_of_png(file: Path) -> str:
    """Empty if there is none. A file that cannot be read is reported when it is taken in."""
    if file.suffix.lower() != ".png":
        return ""
    try:
        if not _may_hold_text(file):
            return ""
        with open_picture(file, formats=("PNG",)) as picture:
            texts = {str(key).lower(): text for key, text in picture.info.items() if isinstance(text, str)}
    except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
        return ""
    for keyword in _KEYWORDS:
        with suppress(ValueError):
            if prompt := prompt_of_text(texts.get(keyword, "")):
                return prompt
    return ""


def _may_hold_text(file: Path) -> bool:
    """Most files go straight to their pixels, and seeing that is much quicker than opening them as pictures."""
    if not file.is_file():
        return False
    before_pixels, pixels, _ = first_bytes(file).partition(b"IDAT")
    return not pixels or any(chunk in before_pixels for chunk in _TEXT_CHUNKS)
