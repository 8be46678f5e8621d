"""Opens a picture and reads which way up it is, in one place so that its boxes and its pixels are turned alike."""

import struct
import sys
from pathlib import Path
from typing import IO

from PIL import ExifTags, Image

_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def orientation(image: Image.Image) -> int:
    """1 to 8, from EXIF alone: browsers and OpenCV ignore XMP's. Pillow opens a TIFF upright already."""
    if "exif" not in image.info or image.format == "TIFF":
        return 1
    try:
        tags = Image.Exif()
        tags.load(image.info["exif"])
        value = tags.get(ExifTags.Base.Orientation)
    except SyntaxError, ValueError, struct.error:
        return 1
    return value if isinstance(value, int) and value in _TO_UPRIGHT else 1


def upright(image: Image.Image) -> Image.Image:
    image.load()  # A PNG may keep its EXIF data at the end.
    turn = _TO_UPRIGHT.get(orientation(image))
    return image if turn is None else image.transpose(turn)


def open_picture(file: str | Path | IO[bytes], formats: tuple[str, ...] | None = None) -> Image.Image:
    """Open with Pillow's own `Image.open`, even if the caller's program has imported Ultralytics.

    Ultralytics replaces that function with one that installs a package when it meets a damaged file.
    """
    original = getattr(sys.modules.get("ultralytics.utils.patches"), "_image_open", Image.open)
    return original(file, formats=formats)
