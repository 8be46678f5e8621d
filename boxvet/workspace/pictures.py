"""Turns an image file into the one picture that the teacher, the editor and training all see."""

import hashlib
import io
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

MOST_PIXELS = 80_000_000
_LEAST_SIDE = 10  # Ultralytics drops smaller images.
_JPEG_END = b"\xff\xd9"


class UnreadablePicture(Exception):
    """The message says why, in a few words."""


@dataclass(frozen=True)
class Picture:
    content: bytes
    suffix: str
    width: int
    height: int
    pixels: str
    """Equal for equal pictures, however they were encoded."""


def upright_rgb(content: bytes) -> Picture:
    """The file itself if every decoder shows it alike, else the picture as a PNG."""
    try:
        image = Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "WEBP", "BMP", "TIFF"))
        if image.width * image.height > MOST_PIXELS:
            raise UnreadablePicture(f"over the limit of {MOST_PIXELS:,} pixels")
        if min(image.size) < _LEAST_SIDE:
            raise UnreadablePicture(f"a side is under {_LEAST_SIDE} pixels")
        image.load()
        suffix = _plain_suffix(image, content)
        picture = image if suffix else _as_rgb(ImageOps.exif_transpose(image))
    except UnidentifiedImageError as error:
        raise UnreadablePicture("empty, or not an image") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UnreadablePicture(str(error)) from error
    if not suffix:
        encoded = io.BytesIO()
        picture.info.clear()
        picture.save(encoded, "PNG", compress_level=1)
        content = encoded.getvalue()
    pixels = hashlib.sha256(b"%d " % picture.width + picture.tobytes()).hexdigest()[:32]
    return Picture(content, suffix or ".png", picture.width, picture.height, pixels)


def _plain_suffix(image: Image.Image, content: bytes) -> str | None:
    turned = image.getexif().get(ExifTags.Base.Orientation, 1) != 1
    if turned or image.mode != "RGB" or image.has_transparency_data:
        return None
    if image.format == "JPEG":
        # Ultralytics re-encodes a JPEG that has bytes after its end marker.
        return ".jpg" if content.endswith(_JPEG_END) else None
    bit_depth = content[24]
    still = not getattr(image, "is_animated", False)
    return ".png" if image.format == "PNG" and bit_depth == 8 and still else None


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):
        # Pillow's own conversion would clip everything above 255 to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise UnreadablePicture("32-bit pixels have no fixed range; save it with 8 or 16 bits")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
