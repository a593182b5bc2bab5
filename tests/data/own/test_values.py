"""One rule says which values are black and white, whatever holds them."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

from tests.data.own.samples import PIXELS, assert_digits, load, said, save

X = PIXELS[:8]


def scaled(white, dtype):
    return np.rint(X * (white / 255)).astype(dtype)


FORMS = {  # The values, their white, and by how much they may differ from the bytes.
    "0 and 1": (scaled(1, np.uint8), 1, 10),
    "4 bits": (scaled(15, np.uint8), 15, 1),
    "0..16": (scaled(16, np.float32), 16, 1),
    "bytes in 16 bits": (scaled(255, np.uint16), 255, 0),
    "10 bits": (scaled(1023, np.uint16), 1023, 0),
    "12 bits": (scaled(4095, np.uint16), 4095, 0),
    "12 bits in 32": (scaled(4095, np.int32), 4095, 0),
    "12 bits in floats": (scaled(4095, np.float32), 4095, 0),
    "14 bits": (scaled(16383, np.uint16), 16383, 0),
    "overshooting 1": (np.float32(X / 255 + 0.15 * (X == 255) - 0.1 * (X == 0)), 1, 22),
    "overshooting 255": (np.float32(X + 20.5 * (X == 255) - 9.5 * (X == 0)), 255, 9),
}


def both_ways(values):
    np.save("x.npy", values)
    for n, image in enumerate(values):
        save(f"set/{n}.tif", image)
    return "x.npy", "set"


@pytest.mark.parametrize("form", FORMS)
def test_arrays_and_files_agree(form):
    values, white, tolerance = FORMS[form]
    for path in both_ways(values):
        dataset = load(path)
        assert_digits(dataset, tolerance=tolerance + 0.5)
        assert dataset.value_range == (0, white)


def test_the_whole_set_decides_and_each_kind_of_file_for_itself():
    save("set/0.png", scaled(4095, np.uint16)[0])
    save("set/1.png", scaled(255, np.uint16)[1])
    save("set/2.png", X[2])
    assert load().train.images.max(axis=(1, 2, 3)).round().tolist() == [X[0].max(), 16, X[2].max()]


def test_dim_bytes_stay_as_they_are_with_a_warning():
    for path in both_ways(X // 6):
        np.testing.assert_array_equal(load(path).train.images[..., 0], X // 6)
        assert "Warning: Most images are almost black" in said(load(path))


@pytest.mark.parametrize(
    ("values", "given"),
    [(X.astype(np.int32) * 4 - 1000, "-1000..20"), (np.float32(X / 50), "0, 5.1")],
)
def test_a_range_can_be_given(values, given):
    for path in both_ways(values):
        assert_digits(load(path, value_range=given))


def save_deep_colour(path, values):
    """Pillow cannot write 16 bits of colour."""
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">IIBBBBB", values.shape[1], len(values), 16, 2, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


@pytest.mark.parametrize("white", [1023, 4095, 65535])
def test_deep_colour_keeps_all_its_levels(white):
    color = np.stack([X[0], X[1], ~X[2]], axis=-1)
    save_deep_colour("a.png", np.rint(color * (white / 255)))
    np.testing.assert_allclose(load("a.png").train.images[0], color, atol=128 / white)


def test_each_band_is_scaled_by_its_own_range_in_the_training_images():
    weak, strong = 1000 + X.astype("u2") // 4, X.astype("u2") * 37
    cubes = np.stack([weak, strong, strong, strong, strong], -1)
    np.savez("x.npz", x_train=cubes[:6], x_test=cubes[6:] + np.uint16(21))
    dataset = load("x.npz")
    np.testing.assert_allclose(dataset.train.images[..., 0], X[:6] // 4 * (255 / 63), atol=1e-3)
    np.testing.assert_allclose(dataset.test.images[..., 0].max(), 255 * 84 / 63, atol=1e-3)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (0, 1e-9), (-500, 300), (1e9, 5)])
def test_floats_in_any_range_keep_their_precision(offset, scale):
    values = np.random.default_rng(0).normal(size=(8, 12, 12))
    np.save("x.npy", offset + scale * values)
    wanted = 255 * (values - values.min()) / np.ptp(values)
    found = load("x.npy").train.images[..., 0]
    assert np.corrcoef(found.ravel(), wanted.ravel())[0, 1] > 1 - 1e-9
    assert np.ptp(found) == pytest.approx(255)


def test_a_saturated_pixel_darkens_no_image():
    values = scaled(4095, np.uint16)
    values[3, 0, 0] = 65535
    for path in both_ways(values):
        assert_digits(load(path), tolerance=0.2)
