"""Generated images on their way into a pool."""

import io
import shutil
import struct

import cv2
import numpy as np
import pytest
from helpers import manifest, members, noise, noise_folder, read_csv
from PIL import Image

import boxvet
from boxvet import BoxvetError
from boxvet.files import file_digest
from boxvet.labeling.cycle import write_pools
from boxvet.labeling.pool.intake import check_pool_name, take_in
from boxvet.labeling.pool.sources import RENAMED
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
        encoded(halves(), "GIF"),
        encoded(halves(), "AVIF"),
        turned("AVIF"),
    ],
    ids=lambda content: f"{len(content)} bytes",
)
def test_every_decoder_sees_the_same_upright_picture(content):
    picture = upright_rgb(content)
    assert (picture.width, picture.height) == (64, 32)
    by_opencv = cv2.imdecode(np.frombuffer(picture.content, np.uint8), cv2.IMREAD_COLOR_RGB)
    for pixels in (by_opencv, np.asarray(Image.open(io.BytesIO(picture.content)))):
        assert np.abs(pixels.astype(int) - np.asarray(halves())).mean() < 3


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_16_bit_file_is_scaled_by_the_bits_that_it_uses(bits, suffix, channels):
    wanted = np.asarray(halves()) - np.array([0, 0, 0] if channels == 1 else [0, 10, 30], np.uint8)
    levels = wanted[..., ::-1].astype(np.uint16) << (bits - 8)
    with_opaque_alpha = np.dstack([levels, np.full((32, 64), 65535, np.uint16)])
    picture = upright_rgb(cv2.imencode(suffix, with_opaque_alpha[..., :channels])[1].tobytes())
    np.testing.assert_array_equal(Image.open(io.BytesIO(picture.content)), wanted)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_a_12_bit_picture_is_turned_upright_too(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = np.asarray(halves().convert("L").rotate(90, expand=True)).astype(np.uint16) << 4
    picture = upright_rgb(encoded(Image.fromarray(sideways), kind, exif=exif))
    np.testing.assert_array_equal(Image.open(io.BytesIO(picture.content)), halves())


@pytest.mark.parametrize("kind", ["AVIF", "GIF"])
def test_a_file_that_is_cut_short_is_unreadable(kind):
    content = encoded(halves(), kind)
    for length in range(0, len(content) - 10, 7):
        with pytest.raises(UnreadablePicture):
            upright_rgb(content[:length])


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


@pytest.mark.slow
@pytest.mark.parametrize("name", ["", "..", "a/b", "../x", "-x", "a b", "real", "x" * 41, "x\n", "GEN"])
def test_bad_pool_names(name, workspace, tmp_path):
    take_in(workspace, noise_folder(tmp_path / "generated", 1), "gen")
    with pytest.raises(BoxvetError):
        check_pool_name(workspace, name)


def test_a_damaged_file_in_a_program_that_has_imported_ultralytics(workspace, tmp_path):
    import ultralytics  # noqa: F401

    (noise_folder(tmp_path / "generated", 1) / "broken.png").write_text("no picture")
    assert take_in(workspace, tmp_path / "generated", "gen") == 1


def found_in(workspace):
    return {row["source"]: (row["what"], row["detail"]) for row in read_csv(workspace.root / "findings.csv")}


def pool_sources(workspace):
    return set(members(workspace))


def test_pictures_from_the_web_come_in(workspace, tmp_path):
    for seed, (name, kind) in enumerate({"a.jfif": "JPEG", "b.avif": "AVIF", "c.gif": "GIF"}.items(), start=500):
        noise(tmp_path / "out" / name, seed, format=kind)
    assert take_in(workspace, tmp_path / "out", "gen") == 3


def test_what_is_no_sample_is_listed_and_left_out(workspace, tmp_path):
    out = tmp_path / "out"
    samples = [f"txt2img-images/{index:05}.png" for index in range(4)]
    samples += ["mask/00000.png", "a power grid.png", "run/7_fake_B.png"]
    tiles = [Image.open(noise(out / name, seed)) for seed, name in enumerate(samples, start=500)]
    samples.append("twice-the-size.png")
    noise(out / samples[-1], 600, size=(64, 48))
    samples.append("night.png")
    night = np.zeros((240, 320, 3), np.uint8)
    night[100:102, 100:102] = 200
    Image.fromarray(night).save(out / samples[-1])

    by_name = [
        "txt2img-grids/0.jpg",
        "fakes000200.png",
        "loss.png",
        "run/7_real_A.png",
        "txt2img-images/00001-depth.png",
    ]
    for seed, name in enumerate(by_name, start=700):
        noise(out / name, seed)
    for padding in (0, 2):
        sheet = Image.new("RGB", (64 + 3 * padding, 48 + 3 * padding))
        for index, tile in enumerate(tiles[:4]):
            sheet.paste(tile, (padding + index % 2 * (32 + padding), padding + index // 2 * (24 + padding)))
        sheet.save(out / f"overview-{padding}.png")
    for name, colour in {"b0.png": "black", "b1.png": "black", "b2.jpg": "grey"}.items():
        Image.new("RGB", (32, 24), colour).save(out / name)
    (out / "segmentation").mkdir()
    halves().save(out / "segmentation" / "00000.png")
    tiles[0].save(out / "walk.gif", save_all=True, append_images=tiles[1:3])
    np.savez(out / "fid_stats.npz", mu=np.zeros(4), sigma=np.eye(4))
    np.savez(out / "latents.npz", np.zeros((4, 512)))
    np.save(out / "activations.npy", np.zeros(4))

    assert take_in(workspace, out, "gen") == len(samples)
    assert pool_sources(workspace) == set(samples)
    found = found_in(workspace)
    assert set(found) == {str(path.relative_to(out)) for path in out.rglob("*.*")} - set(samples)
    assert found["b1.png"] == ("not a sample, left out", "a picture of one colour")
    assert found["overview-2.png"] == ("not a sample, left out", "a grid of samples")
    assert boxvet.status(workspace)["pools"]["gen"]["findings"]["not a sample, left out"] == 14


def test_samples_of_a_class_called_grid_come_in(workspace, tmp_path):
    for index in range(3):
        noise(tmp_path / "out" / f"grid_{index}.png", 500 + index)
    assert take_in(workspace, tmp_path / "out", "gen") == 3


def test_a_folder_generated_again_under_the_same_names(workspace, tmp_path):
    take_in(workspace, noise_folder(tmp_path / "out", 2), "gen")
    noise(tmp_path / "out" / "0001.png", 500)
    assert [take_in(workspace, tmp_path / "out", "gen") for _ in range(2)] == [1, 0]
    assert found_in(workspace) == {"0001~2.png": (RENAMED, "0001.png")}

    noise(tmp_path / "out" / "0001.png", 501)
    noise(tmp_path / "out" / "0001~3.png", 502)
    assert take_in(workspace, tmp_path / "out", "gen") == 2
    assert pool_sources(workspace) == {"0000.png", "0001.png", "0001~2.png", "0001~3.png", "0001~4.png"}
