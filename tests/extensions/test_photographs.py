"""What an SCAE needs on photographs: a smooth background, anchors, a deviation and a resolution."""

import jax
import numpy as np
import pytest

from scae_jax import extensions
from scae_jax.extensions._photographs import Backdrop, between_corners
from scae_jax.extensions._resampling import averaged, shrink, shrunk_size
from tests.helpers import IMPLEMENTATIONS, assert_close

CORNERS = np.array([[[[0.2], [0.5]], [[0.6], [0.9]]]], np.float32)
RAMP = (0.2 + np.linspace(0, 0.4, 5)[:, None] + np.linspace(0, 0.3, 4))[None, ..., None]


def test_the_background_runs_evenly_between_its_corners():
    assert_close(between_corners(CORNERS, (5, 4)), RAMP)


@pytest.mark.parametrize(
    "implementation",
    [pytest.param(x, marks=[pytest.mark.slow] * ("_" in x)) for x in IMPLEMENTATIONS],
)
def test_a_part_is_drawn_on_the_smooth_background(implementation):
    one, sigma = np.ones((1, 1), np.float32), 0.2
    look = extensions.PhotoAppearance(
        np.ones((1, 2, 2, 1)), np.ones((1, 2, 2)), None, one[None], one[0] / 2, 0.0, True, CORNERS
    )
    pose = np.array([[[[0.01, 0, -1], [0, 0.01, -1]]]], np.float32)  # On the first pixel alone.
    image = RAMP.astype(np.float32)
    image[0, 0, 0] += 0.5  # The part is that much lighter than the background.
    found = jax.jit(
        lambda: look.log_prob(image, pose, one, sigma=sigma, implementation=implementation)
    )()
    covered = (np.e + np.exp(-0.5 * (0.5 / sigma) ** 2)) / (1 + np.e)
    assert_close(found[0], np.log(covered) - 20 * np.log(sigma * np.sqrt(2 * np.pi)))
    assert_close(look.render((5, 4), pose, one).mode, image)


def test_the_backdrop_starts_by_ignoring_what_is_in_the_middle():
    paper = np.broadcast_to(np.float32([0.9, 0.7, 0.2]), (1, 16, 16, 3))
    inked = paper.copy()
    inked[:, 6:10, 6:10] = 0
    corners, _ = jax.jit(Backdrop().init_with_output)(jax.random.key(0), inked)
    assert_close(corners, paper[:, :2, :2], 1e-2)


@pytest.mark.slow
def test_anchored_parts_start_alive_all_over_a_large_image():
    fields = {"transparent": True, "background": "smooth", "anchored": True, "sigma": 0.0}
    parts = extensions.PhotoPartConfig(count=12, channels=48, resolution=32, **fields)
    model = extensions.ExtendedScae(extensions.ExtendedScaeConfig(parts=parts), "xla")
    images = np.random.default_rng(0).random((2, 64, 64, 3), np.float32)
    output, variables = jax.jit(model.init_with_output)(jax.random.key(0), images)
    places = np.asarray(output.parts.pose[0, :, :, 2])
    assert np.abs(places).max() < 0.9
    assert np.ptp(places, axis=0).min() > 1
    assert output.parts.presence.min() > 0.6
    assert output.render_parts().mean.shape == images.shape

    def slope(part):
        return max(np.abs(x).max() for x in jax.tree.leaves(gradients["params"][part]))

    gradients = jax.jit(jax.grad(lambda v: model.apply(v, images).image_log_prob.sum()))(variables)
    assert min(slope("pixel_noise"), slope("backdrop")) > 0

    variables["params"]["pixel_noise"]["change"] -= 0.1  # The floor must not move with it.
    narrower = jax.jit(model.apply)(variables, images)
    floors = [x.image_excess + x.image_log_prob for x in (output, narrower)]
    assert_close(*floors)


@pytest.mark.parametrize(
    ("size", "side", "wanted"),
    [
        ((128, 128), 32, (32, 32)),
        ((128, 128), 0, (128, 128)),
        ((20, 50), 32, (20, 50)),
        ((128, 32), 32, (64, 16)),
        ((1, 5000), 32, (1, 1024)),
    ],
)
def test_shrinking_keeps_the_shape(size, side, wanted):
    assert shrunk_size(*size, side) == wanted


def test_shrinking_averages_areas():
    images = np.random.default_rng(0).random((2, 6, 6, 3), np.float32)
    assert_close(shrink(images, 3), images.reshape(2, 3, 2, 3, 2, 3).mean(axis=(2, 4)))
    row = np.float32([3, 6, 9]).reshape(1, 1, 3, 1)
    assert_close(averaged(row, 1, 2).ravel(), np.array([4.0, 8.0]))


@pytest.mark.parametrize(
    "implementation",
    [pytest.param(x, marks=[pytest.mark.slow] * ("_" in x)) for x in IMPLEMENTATIONS],
)
def test_a_transparent_part_is_as_before_on_its_template_and_absent_elsewhere(implementation):
    one, sigma = np.ones((1, 1), np.float32), 0.2
    look = extensions.PhotoAppearance(
        np.ones((1, 2, 2, 1)), np.ones((1, 2, 2)), None, one[None], one[0] / 2, 0.0, True
    )
    pose = np.array([[[[0.01, 0, -1], [0, 0.01, -1]]]], np.float32)  # On the first pixel alone.
    image = np.full((1, 4, 4, 1), 0.5, np.float32)
    found = jax.jit(
        lambda: look.log_prob(image, pose, one, sigma=sigma, implementation=implementation)
    )()
    covered = (1 + np.e * np.exp(-0.5 * (0.5 / sigma) ** 2)) / (1 + np.e)
    assert_close(found[0], np.log(covered) - 16 * np.log(sigma * np.sqrt(2 * np.pi)))
