"""Generated images on their way into a pool."""

import io
import shutil
import struct

import cv2
import numpy as np
import pytest
from helpers import manifest, noise, noise_folder, read_csv
from PIL import Image

import boxvet
from boxvet import BoxvetError
from boxvet.files import file_digest
from boxvet.labeling.intake import check_pool_name, take_in
from boxvet.labeling.pools import write_pools
from boxvet.workspace.pictures import UnreadablePicture, upright_rgb

MISTYPED_EXIF = b"Exif\0\0II*\0" + struct.pack("<IH" + "HHI4s" * 2 + "I", 8, 2, 274, 3, 1, b"\6", 296, 2, 2, b"2", 0)


def encoded(picture, kind, **options):
    content = io.BytesIO()
    picture.save(content, kind, **options)
    return content.getvalue()


def halves():
    """Light on the left and dark on the right."""
    return Image.fromarray(np.repeat([[200] * 32 + [40] * 32], 32, axis=0).astype(np.uint8)).convert("RGB")


def turned(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(halves().rotate(90, expand=True), kind, exif=exif)


@pytest.mark.parametrize(
    "content",
    [
        turned("JPEG"),
        # ResolutionUnit as text, which Pillow cannot write back.
        encoded(halves().rotate(90, expand=True), "JPEG", exif=MISTYPED_EXIF),
        encoded(halves(), "JPEG", xmp=b'<rdf:Description tiff:Orientation="6"/>') + b" ",
        turned("PNG"),
        turned("WEBP"),
        turned("TIFF"),
        encoded(halves(), "JPEG") + b"trailing bytes",
        encoded(halves().convert("L"), "JPEG"),
        encoded(halves().convert("CMYK"), "JPEG"),
        encoded(halves().quantize(), "PNG"),
        encoded(halves().convert("RGBA"), "PNG"),
        encoded(Image.fromarray(np.asarray(halves().convert("L")).astype(np.uint16) * 257), "PNG"),
        encoded(halves(), "BMP"),
    ],
    ids=lambda content: f"{len(content)} bytes",
)
def test_every_decoder_sees_the_same_upright_picture(content):
    picture = upright_rgb(content)
    assert (picture.width, picture.height) == (64, 32)
    by_opencv = cv2.imdecode(np.frombuffer(picture.content, np.uint8), cv2.IMREAD_COLOR_RGB)
    for pixels in (by_opencv, np.asarray(Image.open(io.BytesIO(picture.content)))):
        assert np.abs(pixels.astype(int) - np.asarray(halves())).mean() < 3


def test_a_plain_file_is_stored_as_it_is():
    for kind in ("JPEG", "PNG"):
        assert upright_rgb(encoded(halves(), kind)).content == encoded(halves(), kind)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_pictures_past_the_limits():
    for size, message in (((10_000, 9_000), "limit"), ((300, 4), "under 10")):
        with pytest.raises(UnreadablePicture, match=message):
            upright_rgb(encoded(Image.new("1", size), "PNG"))


def test_what_is_left_out_is_listed_and_the_rest_kept_apart(workspace, tmp_path):
    folder = tmp_path / "generated"
    names = ["g1/0001.png", "g2/0001.png", "a b#c%20+é.JPG", "=1+1.png"]
    for seed, name in enumerate(names, start=500):
        noise(folder / name, seed)
    noise(folder / "g3" / "again.png", 500, compress_level=0)
    shutil.copy(tmp_path / "real" / "test" / "images" / "0.png", folder / "leak.png")
    (folder / "empty.png").touch()
    (folder / "notes.txt").touch()
    (folder / "loop").symlink_to(folder)
    before = {name: (file_digest(folder / name), (folder / name).stat().st_nlink) for name in names}

    assert [take_in(workspace, folder, "gen") for _ in range(2)] == [4, 0]
    write_pools(workspace, ["gen"])
    assert set(manifest(workspace)) == {*names[:3], "'=1+1.png"}
    assert {(row["source"], row["what"]) for row in read_csv(workspace.root / "findings.csv")} == {
        ("g3/again.png", "duplicate left out"),
        ("leak.png", "copy of a real test image left out"),
        ("empty.png", "unreadable image left out"),
    }
    assert before == {name: (file_digest(folder / name), 1) for name in names}
    assert not list((workspace.root / "pools" / "gen" / "images").iterdir())


def test_a_folder_around_the_workspace_brings_no_stored_image_along(tmp_path, workspace):
    shutil.rmtree(tmp_path / "real")
    noise_folder(tmp_path / "generated", 2)
    assert take_in(workspace, tmp_path, "gen") == 2


def test_a_folder_with_no_usable_image_makes_no_pool(workspace, tmp_path):
    (tmp_path / "generated").mkdir()
    with pytest.raises(BoxvetError, match="holds no image"):
        take_in(workspace, tmp_path / "generated", "gen")
    (tmp_path / "generated" / "a.png").touch()
    with pytest.raises(BoxvetError, match="can be used"):
        take_in(workspace, tmp_path / "generated", "gen")
    assert boxvet.status(workspace)["pools"] == {}


@pytest.mark.parametrize("name", ["", "..", "a/b", "../x", "-x", "a b", "real", "x" * 41, "x\n", "GEN"])
def test_bad_pool_names(name, workspace, tmp_path):
    take_in(workspace, noise_folder(tmp_path / "generated", 1), "gen")
    with pytest.raises(BoxvetError):
        check_pool_name(workspace, name)


def test_a_damaged_file_in_a_program_that_has_imported_ultralytics(workspace, tmp_path):
    import ultralytics  # noqa: F401

    (noise_folder(tmp_path / "generated", 1) / "broken.png").write_text("no picture")
    assert take_in(workspace, tmp_path / "generated", "gen") == 1
