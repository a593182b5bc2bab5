"""Streamed images read as they do in memory."""

import threading
import time

import numpy as np
import pytest
from PIL import JpegImagePlugin

from scae_jax.data._own import pictures, streaming
from tests.data.own.samples import PIXELS, files, load, save

SIDE = 56


def plain(n):
    return np.full((SIDE, SIDE), 100 + n // 4, np.uint8)


def marked(pixels, n, value):
    pixels[n + 9, 30] = value
    return pixels


def drawing(n):
    return PIXELS[n].repeat(2, 0).repeat(2, 1)


KINDS = {
    "one speck of colour": lambda n: marked(
        np.dstack([plain(n)] * 3), n, [99 + 50 * (n == 7), 99, 99]
    ),
    "one bright speck": lambda n: marked(plain(n) % 3, n, 250 if n == 7 else 3),
    "12 bits": lambda n: drawing(n) * np.uint16(16),
    "floats": lambda n: np.float32(drawing(n)) / 7 - 900,
    "drawings": drawing,
    "dark ink": lambda n: ~drawing(n),
    "transparent": lambda n: np.dstack([0 * drawing(n), drawing(n)]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_they_read_as_in_memory(kind, monkeypatch):
    if "speck" in kind:  # It is found though no sample has it.
        monkeypatch.setattr(streaming, "_SAMPLE", 1)
    for n in range(20):
        save(f"set/{n % 2}/{n}.tif", KINDS[kind](n))
    wanted, found = (
        load(stream=stream, image_size=SIDE, test_share=0.2, invert="auto")
        for stream in (False, True)
    )
    assert vars(found.preparation) == vars(wanted.preparation) | {"crops": True}
    assert files(found.test) == files(wanted.test)
    np.testing.assert_allclose(found.train.images[:], wanted.train.images, atol=1e-3)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", ["dark ink", "one speck of colour"])
def test_inverted_images_are_shown_as_their_files_have_them(kind, stream):
    images = np.stack([np.atleast_3d(KINDS[kind](n)) for n in range(8)])
    for n, image in enumerate(images):
        save(f"set/{n}.png", image.squeeze())
    train = load(stream=stream, image_size=SIDE, invert="yes").train.take(np.arange(2, 8))
    np.testing.assert_array_equal(train.images, ~images[2:])
    np.testing.assert_array_equal(train.shown, images[2:])


def test_a_large_jpeg_is_decoded_at_a_fraction_of_its_size(monkeypatch):
    save("set/a.jpg", np.kron(PIXELS[0], np.ones((30, 40), np.uint8)))
    images, sizes = load(stream=True, image_size=20).train.images, set()
    decode = JpegImagePlugin.JpegImageFile.load
    monkeypatch.setattr(
        JpegImagePlugin.JpegImageFile, "load", lambda x: sizes.add(x.size) or decode(x)
    )
    assert images[0].shape == (20, 20, 1)
    assert sizes == {(140, 105)}


@pytest.mark.parametrize(("cores", "limit"), [(1, 10**6), (4, 100)])
def test_files_are_decoded_one_at_a_time_on_one_core_or_if_large(cores, limit, monkeypatch):
    for n in range(8):
        save(f"set/{n}.png", PIXELS[n])
    monkeypatch.setattr(streaming.joblib, "cpu_count", lambda: cores)
    monkeypatch.setattr(pictures, "_SHARED_PIXELS", limit)
    images, busy, decode = (
        load(stream=True, image_size=28).train.images,
        threading.Lock(),
        streaming.decode_for,
    )

    def alone(*arguments):
        assert busy.acquire(blocking=False)
        time.sleep(0.01)
        busy.release()
        return decode(*arguments)

    monkeypatch.setattr(streaming, "decode_for", alone)
    np.testing.assert_array_equal(images[:][..., 0], PIXELS[:8])
