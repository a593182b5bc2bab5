import logging
import os
import re
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from scae_jax import InputError
from scae_jax.data import _storage
from tests.data.own.samples import PIXELS, assert_digits, folder, load, noise, said, save
from tests.helpers import finish, start


def as_mode(mode):
    return lambda pixels: Image.fromarray(pixels).convert(mode)


def with_palette(pixels):
    """By hand, since Pillow's `quantize` may lose levels. The numbers are not the colours."""
    image = Image.fromarray(255 - pixels)
    image.putpalette(np.arange(255, -1, -1, dtype=np.uint8).repeat(3).tobytes())
    return image


def turned(pixels):
    return np.rot90(pixels).copy()


EXIF = Image.Exif()
EXIF[0x0112] = 6

FORMS = {
    "upper case.PNG": (np.asarray, {}, 0),
    "é ü.bmp": (as_mode("RGB"), {}, 0),
    "a.jpg": (as_mode("RGB"), {"quality": 98}, 1),
    "cmyk.JPEG": (as_mode("CMYK"), {"quality": 98}, 1),
    "cmyk.tif": (as_mode("CMYK"), {}, 0),
    "a.avif": (as_mode("RGB"), {"quality": 100}, 1),
    "a.jp2": (np.asarray, {}, 0),
    "a.tga": (np.asarray, {}, 0),
    "no suffix": (np.asarray, {"format": "png"}, 0),
    "a.gif": (np.asarray, {}, 0),
    "palette.png": (with_palette, {}, 0),
    "a.webp": (as_mode("RGB"), {"lossless": True}, 0),
    "lossy.webp": (as_mode("RGB"), {"quality": 95}, 2),
    "16.png": (lambda x: x.astype(np.uint16) * 257, {}, 0),
    "16.tiff": (lambda x: (x.astype(np.uint16) * 257).astype(">u2"), {}, 0),
    "float.tiff": (lambda x: np.float32(x / 255), {}, 0),
    "opaque.png": (as_mode("RGBA"), {}, 0),
    "white strokes.png": (lambda x: np.dstack([np.full_like(x, 255), x]), {}, 0),
    "keyed.png": (np.asarray, {"transparency": 0}, 0),
    "turned.png": (turned, {"exif": EXIF}, 0),
    "turned.jpg": (turned, {"exif": EXIF, "quality": 98}, 1),
    "turned.tif": (turned, {"exif": EXIF, "compression": "tiff_lzw"}, 0),
    "large.png": (lambda x: x.repeat(9, 0).repeat(9, 1), {}, 8),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_like_a_clean_file_beside_clean_ones(name):
    change, options, tolerance = FORMS[name]
    folder(classes=[""], count=2)
    save(f"set/z {name}", change(PIXELS[2]), **options)
    assert_digits(load(), count=3, tolerance=tolerance / 3)


@pytest.mark.parametrize(
    "change", [np.invert, lambda x: np.dstack([0 * x, x])], ids=["paper", "transparent"]
)
def test_dark_ink_is_inverted_unless_told_otherwise(change, caplog):
    folder(change=change)
    with caplog.at_level(logging.INFO):
        assert_digits(load(invert="auto"))
    assert "are inverted" in caplog.text
    np.testing.assert_array_equal(load(invert="no").train.images[..., 0], ~PIXELS[:8])


def test_light_ink_and_photographs_are_left_alone():
    folder()
    noise = np.random.default_rng(0).integers(100, 256, (28, 28, 3), np.uint8)
    folder("photos", change=lambda _: noise)
    assert_digits(load(invert="auto"))
    np.testing.assert_array_equal(load("photos", invert="auto").train.images[0], noise)


def test_size_and_channels_come_from_the_data():
    folder(change=lambda x: np.tile(x, (4, 8)))
    assert load().train.images.shape[1:] == (32, 64, 1)
    save("set/cats/red.png", np.full((9, 9, 3), [200, 0, 0], np.uint8))
    assert load().train.images.shape[1:] == (32, 64, 3)
    assert load(image_size=20, channels=1).train.images.shape[1:] == (20, 20, 1)


def test_folders_are_classes_and_clutter_is_ignored():
    names = folder("set/unpacked")
    for clutter in (
        ".DS_Store",
        "unpacked/cats/Thumbs.db",
        "unpacked/cats/._00.png",
        "__MACOSX/a.png",
        "notes.txt",
    ):
        Path("set", clutter).parent.mkdir(exist_ok=True)
        Path("set", clutter).write_text("clutter")
    Path("set/unpacked/dogs/loop").symlink_to("..")
    dataset = load()
    assert_digits(dataset)
    assert (dataset.class_names, dataset.train.labels.tolist()) == (
        ("cats", "dogs"),
        [0] * 4 + [1] * 4,
    )
    assert dataset.train.attributes["file"].tolist() == [f"unpacked/{name}" for name in names]


def test_a_share_of_each_class_is_held_out_unless_there_is_a_test_folder():
    folder("set/train", classes=["10", "9"], count=20)
    dataset = load(test_share=0.2)
    assert (dataset.class_names, np.bincount(dataset.test.labels).tolist()) == ((9, 10), [2, 2])
    assert not set(dataset.train.attributes["file"]) & set(dataset.test.attributes["file"])
    folder("set/Test", classes=["9"], count=3)
    assert load(test_share=0.2).test.labels.tolist() == [0, 0, 0]


@pytest.mark.parametrize("classes", [[""], ["only"], ["", "cats"]])
def test_without_two_class_folders_there_are_no_labels(classes):
    folder(classes=classes)
    dataset = load(test_share=0.5)
    assert dataset.train.labels is None
    assert dataset.test is dataset.train


def huge_png(path):
    whole = save(path, PIXELS[0]).read_bytes()
    header = b"IHDR" + struct.pack(">II", 9000, 9000) + whole[24:29]
    path.write_bytes(whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(save(path, PIXELS[0]).read_bytes()[:90]), "truncated"),
        (lambda path: path.write_text("<html>"), "not an image"),
        (lambda path: path.symlink_to("gone.png"), "no such file"),
        (os.mkfifo, "no such file"),
        (huge_png, "more than 64,000,000 pixels"),
    ],
)
def test_a_bad_image_is_named_and_can_be_skipped(spoil, cause, caplog):
    folder()
    spoil(Path("set/cats/01b.png"))
    with pytest.raises(InputError, match=f"(?s)skip_corrupt.*01b.png: .*{cause}"):
        load()
    dataset = load(skip_corrupt=True)
    assert_digits(dataset)
    assert dataset.train.labels.tolist() == [0] * 4 + [1] * 4
    assert "Skipped 1 of 9" in caplog.text


def test_nothing_to_read():
    with pytest.raises(InputError, match="no file or folder set"):
        load()
    Path("set").mkdir()
    with pytest.raises(InputError, match="it has no files"):
        load()
    Path("set/a.heic").touch()
    with pytest.raises(InputError, match=r"such as a\.heic"):
        load()


def test_large_data_stays_on_disk(monkeypatch):
    folder()
    wanted = load(test_share=0.3)
    monkeypatch.setattr(_storage, "LARGEST_IN_MEMORY", 100)
    monkeypatch.setattr(_storage, "CHUNK_VALUES", 2000)
    found = load(test_share=0.3)
    assert isinstance(found.train.images, np.memmap)
    assert found.sources == wanted.sources
    np.testing.assert_array_equal(found.train.images, wanted.train.images)


def test_shrinking_is_said():
    folder(change=lambda x: np.tile(x, (4, 8)))
    assert "Warning: Images of 112x224 pixels are scaled to fit 32x64" in said(load())


@pytest.mark.parametrize(("bands", "dtype"), [(4, "u1"), (8, "u2"), (3, "f4"), (2, "i2")])
@pytest.mark.parametrize("order", ["contig", "separate"])
def test_a_tiff_keeps_every_band(bands, dtype, order):
    cubes = noise(0, (3, 12, 10, bands))
    cubes[:, 0, :2] = np.array([0, 255])[:, None]
    Path("set").mkdir()
    for n, cube in enumerate(cubes.astype(dtype)):
        stored = cube if order == "contig" else np.moveaxis(cube, -1, 0)
        tifffile.imwrite(f"set/{n}.tif", stored, photometric="minisblack", planarconfig=order)
    np.testing.assert_allclose(load().train.images, cubes, atol=1e-3)


def test_a_stack_of_pages_is_not_cut_to_its_first():
    save("set/pages.tif", PIXELS[0], save_all=True, append_images=[as_mode("L")(PIXELS[1])])
    with pytest.raises(InputError, match="may be pages or bands"):
        load()


def test_icons_of_both_shades_show_on_their_backdrop():
    for n, shade in enumerate((0, 255)):
        save(f"set/{n}.png", np.dstack([np.full_like(PIXELS[n], shade), PIXELS[n]]))
    black, white = load().train.images
    assert (black[0, 0], black.min(), white.max()) == (128, 0, 255)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_the_largest_files_are_decoded_in_bounded_memory():
    whole = save("set/0.png", Image.new("RGBA", (8000, 8000), "red"), compress_level=1).read_bytes()
    for n in (1, 2, 3):
        Path(f"set/{n}.png").write_bytes(whole)
    status = "print(open('/proc/self/status').read())"
    program = f"from scae_jax import data; {status}; data.load('set'); {status}"
    before, after = map(int, re.findall(r"VmHWM:\s*(\d+)", finish(start("-c", program))))
    # One file at a time: as it was decoded, and with its colours multiplied by its opacity.
    assert 1024 * (after - before) < 2.2 * 8000 * 8000 * 4


@pytest.mark.parametrize("has_alpha", [False, True])
@pytest.mark.parametrize("byteorder", "<>")
def test_16_bit_colour_stored_plane_by_plane(has_alpha, byteorder):
    colours = noise(0, (3, 12, 10))
    planes = np.concatenate([colours, np.full((int(has_alpha), 12, 10), 255, np.uint8)])
    Path("set").mkdir()
    options = {"photometric": "rgb", "planarconfig": "separate", "byteorder": byteorder}
    tifffile.imwrite("set/a.tif", planes * np.uint16(257), **options)
    np.testing.assert_array_equal(load().train.images[0], np.moveaxis(colours, 0, 2))


@pytest.mark.parametrize(("dtype", "no_data"), [("i2", -9999), ("f4", np.nan), ("u2", 65535)])
def test_a_pictures_declared_gaps_are_black(dtype, no_data):
    Path("set").mkdir()
    for n, pixels in enumerate(PIXELS[:8].astype(dtype)):
        pixels[0] = no_data
        tifffile.imwrite(f"set/{n}.tif", pixels, extratags=[(42113, "s", 0, str(no_data))])
    assert_digits(load())
