import jax
import numpy as np
import pytest

from scae_jax.data import PhotoAugmentation
from tests.data.files import pictures
from tests.helpers import assert_close


def draws(augmentation, image):
    keys = jax.random.split(jax.random.key(0), 300)
    return np.asarray(jax.jit(jax.vmap(lambda key: augmentation.prepare(image, key)))(keys))


def test_digits_reach_every_edge_of_the_canvas_and_stay_whole():
    moved = draws(PhotoAugmentation(canvas=40, max_shift=6), np.full((28, 28, 1), 255, np.uint8))[
        ..., 0
    ]
    assert set(moved.sum(axis=(1, 2))) == {28 * 28}
    for axis in (1, 2):
        assert set(moved.any(axis=axis).argmax(axis=1)) == set(range(13))


@pytest.mark.parametrize(("shift", "top", "left"), [((0, 0), 8, 8), ((8, -8), 0, 16)])
def test_photographs_are_standardised_and_then_cropped(shift, top, left):
    image = pictures(48, 48, 2)
    view = PhotoAugmentation(canvas=32, max_shift=8, standardize=True).view(image, np.array(shift))
    assert_close(view, ((image - image.mean()) / image.std())[top : top + 32, left : left + 32])


def test_a_crop_can_be_standardised_instead():
    image = pictures(48, 48, 2)
    image[:8] = 0
    crop = image[8:40, 8:40]
    view = PhotoAugmentation(canvas=32, standardize_crop=True).prepare(image, None)
    assert_close(view, (crop - crop.mean()) / crop.std())


def test_brightness_and_contrast_cover_their_ranges():
    image = pictures(8, 8, 2)
    views = draws(PhotoAugmentation(standardize=True, brightness=0.3, contrast=0.2), image)
    assert 0.29 < np.abs(views.mean(axis=(1, 2, 3))).max() < 0.301
    assert 0.19 < np.abs(views.std(axis=(1, 2, 3)) - 1).max() < 0.201


def test_a_mirrored_stereo_pair_swaps_its_cameras_and_only_in_training():
    pair = np.random.default_rng(0).integers(0, 256, (6, 6, 2), np.uint8)
    mirrored = PhotoAugmentation.from_dict({"distortion": {"mirror": 1.0, "stereo": True}})
    found = mirrored.prepare(pair, jax.random.key(0))
    np.testing.assert_allclose(found, pair[:, ::-1, ::-1] / 255, atol=1e-6)
    np.testing.assert_allclose(mirrored.prepare(pair, None), pair / 255, atol=1e-6)


def test_gamma_covers_its_range_and_keeps_black_and_white():
    views = draws(PhotoAugmentation(gamma=0.5), np.uint8([[[0], [51], [255]]]))[:, 0, :, 0]
    assert_close(views[:, ::2], np.tile([0.0, 1.0], (300, 1)))
    logarithms = np.log(np.log(views[:, 1]) / np.log(0.2))
    assert (logarithms.min(), logarithms.max()) == pytest.approx((-0.5, 0.5), abs=0.02)


@pytest.mark.parametrize("height", [20, 1])
def test_erasing_blanks_one_box_in_all_channels_and_only_in_training(height):
    image, erasing = np.full((height, 40, 2), 255, np.uint8), PhotoAugmentation(erase=0.5)
    blank = draws(erasing, image) < 0.5
    rows, columns = blank.any(axis=(2, 3)), blank.any(axis=(1, 3))
    assert (blank == (rows[:, :, None] & columns[:, None])[..., None]).all()
    assert 17 < columns.sum(axis=1).max() <= 20
    assert rows.sum(axis=1).max() == max(1, height // 2)
    assert (erasing.prepare(image, None) == 1).all()
