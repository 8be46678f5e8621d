"""Turns an image file into the one picture that the teacher, the editor and training all see."""

import io
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import xxhash
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from boxvet.exif import open_picture, orientation, upright

type Pixels = NDArray[Any]
"""H x W x 3 RGB bytes."""

MOST_PIXELS = 80_000_000
THUMBNAIL_SIDE = 8
_LEAST_SIDE = 10  # Ultralytics drops smaller images.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF")
# What cameras and scanners store in a 16-bit file.
_BIT_DEPTHS = (8, 10, 12, 14, 16)
_PNG_BIT_DEPTH = 24  # Where a PNG's header has it.
_JPEG_END = b"\xff\xd9"


class UnreadablePicture(Exception):
    """The message says why, in a few words."""


class Reshaping(NamedTuple):
    """Scale to `size`, then cut out `window`: left, top, right and bottom in the scaled pixels."""

    size: tuple[int, int]
    window: tuple[int, int, int, int]


class Likeness(NamedTuple):
    pixels: str
    """Equal for equal pictures, however they were encoded."""
    thumbnail: bytes


@dataclass(frozen=True)
class Picture:
    content: bytes
    suffix: str
    width: int
    height: int
    likeness: Likeness
    original: Likeness
    """Before any reshaping."""


def upright_rgb(content: bytes, reshaping: Reshaping | None = None) -> Picture:
    """The file itself if every decoder shows it alike, else the picture as a PNG."""
    try:
        image = open_picture(io.BytesIO(content), formats=_FORMATS)
        _check_size(*image.size)
        suffix = _plain_suffix(image, content)
        # OpenCV is the quicker, but only Pillow says why a file cannot be read.
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB) if suffix else None
        if pixels is None:
            suffix = None
            turned = upright(_with_8_bits(image, content))
            pixels = np.asarray(_as_rgb(turned))
    except UnidentifiedImageError as error:
        raise UnreadablePicture("empty, or not an image") from error
    except (OSError, ValueError, SyntaxError, RuntimeError, Image.DecompressionBombError) as error:
        raise UnreadablePicture(str(error)) from error
    if suffix and not reshaping:
        likeness = _likeness(pixels)
        return Picture(content, suffix, *image.size, likeness, likeness)
    return from_pixels(pixels, reshaping)


def from_pixels(pixels: Pixels, reshaping: Reshaping | None = None) -> Picture:
    """From H x W x 3 or H x W x 1 bytes."""
    _check_size(pixels.shape[1], pixels.shape[0])
    if pixels.shape[2] == 1:
        pixels = pixels.repeat(3, axis=2)
    original = likeness = _likeness(pixels)
    if reshaping:
        left, top, right, bottom = reshaping.window
        scaled = Image.fromarray(pixels).resize(reshaping.size, Image.Resampling.BICUBIC)
        pixels = np.asarray(scaled.crop(reshaping.window))
        _check_size(right - left, bottom - top)
        likeness = _likeness(pixels)
    _, png = cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    height, width = pixels.shape[:2]
    return Picture(png.tobytes(), ".png", width, height, likeness, original)


def read_stored(location: str) -> Pixels | None:
    """A picture of the image store, or None if its file is damaged or gone."""
    return cv2.imread(location, cv2.IMREAD_COLOR_RGB)


def shrunk(pixels: Pixels, side: int) -> Pixels:
    """The mean colour of each cell of a side x side grid."""
    # Halving has a fast path, and costs no accuracy while the cells stay large.
    while min(pixels.shape[:2]) >= 8 * side and not pixels.shape[0] % 2 and not pixels.shape[1] % 2:
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA)


def _likeness(pixels: Pixels) -> Likeness:
    digest = xxhash.xxh3_128_hexdigest(np.ascontiguousarray(pixels).data, seed=pixels.shape[1])
    return Likeness(digest, shrunk(pixels, THUMBNAIL_SIDE).tobytes())


def _check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise UnreadablePicture(f"over the limit of {MOST_PIXELS:,} pixels")
    if min(width, height) < _LEAST_SIDE:
        raise UnreadablePicture(f"a side is under {_LEAST_SIDE} pixels")


def _plain_suffix(image: Image.Image, content: bytes) -> str | None:
    """The suffix under which the file can be stored as it is, or None if decoders could show it differently."""
    if image.mode != "RGB" or image.has_transparency_data:
        return None
    # A PNG may keep its EXIF data at the end, where only decoding it would find them.
    if image.format == "PNG" and (
        content[_PNG_BIT_DEPTH] != 8 or b"eXIf" in content or getattr(image, "is_animated", False)
    ):
        return None
    if orientation(image) != 1:
        return None
    if image.format == "JPEG":
        # Ultralytics re-encodes a JPEG that has bytes after its end marker.
        return ".jpg" if content.endswith(_JPEG_END) else None
    return ".png" if image.format == "PNG" else None


def _with_8_bits(image: Image.Image, content: bytes) -> Image.Image:
    """Pillow alone would clip 16-bit greys to white, and keep only the top byte of 16-bit colours."""
    if image.mode.startswith("I;16"):
        narrowed = Image.fromarray(_scaled_to_8_bits(np.asarray(image)))
    elif image.mode in ("RGB", "RGBA") and _has_16_bit_colours(image, content):
        image.load()
        levels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
        if levels is None:
            raise UnreadablePicture("its 16-bit pixels cannot be read")
        colours = _scaled_to_8_bits(levels[..., 2::-1])  # OpenCV's BGR to RGB.
        alpha = (levels[..., 3:] // 256).astype(np.uint8)  # Empty if the file has none.
        narrowed = Image.fromarray(np.dstack([colours, alpha]))
    else:
        return image
    if image.format != "TIFF" and "exif" in image.info:
        narrowed.info["exif"] = image.info["exif"]
    return narrowed


def _has_16_bit_colours(image: Image.Image, content: bytes) -> bool:
    if image.format == "TIFF":
        return 16 in image.getexif().get(ExifTags.Base.BitsPerSample, ())
    return image.format == "PNG" and content[_PNG_BIT_DEPTH] == 16


def _scaled_to_8_bits(levels: Pixels) -> Pixels:
    """From the fewest usual bits that hold the brightest pixel, as the file does not say how many are used."""
    bits_used = int(levels.max()).bit_length()
    depth = min(depth for depth in _BIT_DEPTHS if depth >= bits_used)
    return (levels >> (depth - 8)).astype(np.uint8)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F"):
        raise UnreadablePicture("32-bit pixels have no fixed range; save it with 8 or 16 bits")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
