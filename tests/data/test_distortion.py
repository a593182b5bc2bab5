import dataclasses

import jax
import numpy as np
import pytest

from scae_jax import data
from scae_jax.data._affine import random_affine
from scae_jax.data._distortion import Distortion
from tests.helpers import assert_close

NONE = dataclasses.asdict(Distortion())
PHOTO = np.random.default_rng(0).random((12, 16, 3), np.float32)
KEYS = jax.random.split(jax.random.key(0), 64)


def views(image=PHOTO, **settings):
    return np.asarray(jax.jit(jax.vmap(Distortion(**settings).apply, (None, 0)))(image, KEYS))


def test_no_distortion_changes_nothing():
    assert_close(views()[3], PHOTO, 1e-6)


@pytest.mark.parametrize("field", [name for name in NONE if name != "stereo"])
def test_each_field_varies_the_image_within_its_range(field):
    found = views(**{field: 0.7})
    assert found.std(axis=0).max() > 0.01
    assert 0 <= found.min() <= found.max() <= 1


@pytest.mark.parametrize(("field", "other"), [("mirror", PHOTO[:, ::-1]), ("invert", 1 - PHOTO)])
def test_chances_are_chances(field, other):
    found = views(**{field: 0.25})
    same, changed = (np.isclose(found, x, atol=1e-5).all(axis=(1, 2, 3)) for x in (PHOTO, other))
    assert (same ^ changed).all()
    assert 8 <= changed.sum() <= 24


def test_a_mirrored_stereo_pair_swaps_its_cameras():
    pair = PHOTO[..., :2]
    assert_close(views(pair, mirror=1.0, stereo=True)[0], pair[:, ::-1, ::-1], 1e-6)


def test_shifts_are_in_pixels():
    dot = np.zeros((15, 15, 1), np.float32)
    dot[7, 7] = 1
    rows = views(dot, shift=3.0).sum(axis=(2, 3)) @ np.arange(-7, 8)
    assert 2.5 < rows.max() <= 3
    assert -3 <= rows.min() < -2.5


def test_the_affine_stand_in_moves_digits_far_and_keeps_them_whole():
    digits = np.pad(data.load("digits").test.at_most(64).images / 255, [(0,), (6,), (6,), (0,)])
    moved = np.asarray(jax.jit(jax.vmap(random_affine))(digits, KEYS))
    ink = moved.sum(axis=(1, 2, 3))
    growth = ink / digits.sum(axis=(1, 2, 3))
    assert 0.8**2 - 0.02 < growth.min() < 0.9 < 1.1 < growth.max() < 1.2**2 + 0.02
    assert np.ptp(moved.sum(axis=(1, 3)) @ np.arange(40) / ink) > 16
    assert (moved[:, [0, -1]].sum(axis=(1, 2, 3)) < 0.05 * ink).all()
