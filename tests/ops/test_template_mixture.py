import functools

import jax
import numpy as np
import pytest
from scipy import ndimage, special, stats

from scae_jax import geometry, ops
from tests.helpers import (
    CUDA,
    FAST_FORMS,
    assert_close,
    assert_finite,
    assert_maps_agree,
    assert_recorded_gradients,
    largest_array,
)


def scene(seed=0, size=(9, 13), channels=1, tied=False, batch=3, parts=4, template=(5, 4)):
    generator = np.random.default_rng(seed)

    def uniform(*shape):
        return generator.random(shape, np.float32)

    params = (uniform(batch, parts, 6) - 0.5) * np.float32([[[3, 3, 1, 0.3, 0.3, 0.3]]])
    return {
        "image": uniform(batch, *size, channels),
        "templates": uniform(parts, *template, channels),
        "alpha": None if tied else 4 * uniform(parts, *template) - 2,
        "temperature": np.float32(0.3) if tied else None,
        "pose": np.array(geometry.pose_from_params(params)),
        "presence": uniform(batch, parts),
        "color": uniform(batch, parts, channels),
        "background": uniform(channels),
        "background_logit": uniform(channels) if tied else uniform(),
        "sigma": np.float32(0.6),
    }


def value_and_gradients(arrays, implementation):
    def weighted(arrays):
        log_prob = ops.template_mixture_log_prob(**arrays, implementation=implementation)
        return log_prob @ np.arange(1, len(log_prob) + 1, dtype=np.float32), log_prob

    return jax.grad(weighted, has_aux=True)(arrays)[::-1]


@functools.cache
def compiled(implementation):
    return jax.jit(functools.partial(value_and_gradients, implementation=implementation))


def render(arrays):
    size = arrays["image"].shape[1:3]
    rest = {name: x for name, x in arrays.items() if name not in ("image", "sigma")}
    return jax.jit(lambda rest: ops.render_templates(size, **rest))(rest)


def with_scipy(a):
    batch, height, width, channels = a["image"].shape
    x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    total = np.zeros(batch)
    for b, c in np.ndindex(batch, channels):
        background_logit = np.broadcast_to(a["background_logit"], channels)[c]
        means, logits = [np.full(x.shape, a["background"][c])], [np.full(x.shape, background_logit)]
        for m, template in enumerate(a["templates"]):
            inverse = np.linalg.inv(np.vstack([a["pose"][b, m], [0, 0, 1]]))
            u, v, _ = np.tensordot(inverse, [x, y, np.ones_like(x)], 1)
            at = [(v + 1) / 2 * (template.shape[0] - 1), (u + 1) / 2 * (template.shape[1] - 1)]
            sample = functools.partial(ndimage.map_coordinates, order=1, mode="grid-constant")
            means.append(a["color"][b, m, c] * sample(template[..., c], at))
            tied = a["alpha"] is None
            alpha = means[-1] / a["temperature"] if tied else sample(a["alpha"][m], at)
            logits.append(alpha + np.log(a["presence"][b, m]))
        density = stats.norm.logpdf(a["image"][b, ..., c], means, a["sigma"])
        total[b] += special.logsumexp(special.log_softmax(logits, 0) + density, 0).sum()
    return total


@pytest.mark.parametrize("implementation", ["reference", *FAST_FORMS])
@pytest.mark.parametrize("kind", ["grey", "color"])
def test_matches_the_published_code(recorded, kind, implementation):
    arrays, _, everything = recorded(f"template_mixture_{kind}")

    def total(arrays):
        log_prob = ops.template_mixture_log_prob(**arrays, implementation=implementation)
        return log_prob.sum(), log_prob

    gradients, log_prob = jax.jit(jax.grad(total, has_aux=True))(arrays)
    assert_close(log_prob, everything["out.log_prob"])
    assert_recorded_gradients(gradients, everything)


@pytest.mark.parametrize("kind", ["grey", "color"])
def test_mean_image_matches_the_published_code(recorded, kind):
    arrays, _, everything = recorded(f"template_mixture_{kind}")
    assert_close(render(arrays).mean, everything["out.mean"])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"channels": 3, "tied": True, "size": (22, 13), "template": (17, 3)},
        {"channels": 5, "size": (3, 5), "batch": 11, "parts": 1, "template": (2, 7)},
    ],
    ids=["grey", "tied", "odd"],
)
@pytest.mark.parametrize("implementation", FAST_FORMS)
def test_agrees_with_the_reference_and_with_scipy(implementation, settings):
    for seed in range(3):
        arrays = scene(seed, **settings)
        wanted = compiled("reference")(arrays)
        assert_close(wanted[0], with_scipy(arrays))
        assert_close(compiled(implementation)(arrays), wanted)


@pytest.mark.parametrize("implementation", FAST_FORMS)
@pytest.mark.parametrize(
    "change",
    [
        lambda a: {"presence": (a["presence"] > 0.5).astype(np.float32)},
        lambda a: {"presence": 0 * a["presence"]},
        lambda a: {"image": 0 * a["image"]},
        lambda a: {"pose": a["pose"] * np.float32([0.01, 0.01, 1])},
        lambda a: {"pose": a["pose"] * np.float32([30, 30, 0]), "alpha": a["alpha"] - 40},
        lambda a: {"pose": a["pose"] + np.float32([0, 0, 1e6])},
        lambda a: {"alpha": a["alpha"] * 100},
        lambda a: {"sigma": np.float32(0.02)},
    ],
    ids=["binary", "absent", "blank", "tiny", "covering", "far", "opaque", "sharp"],
)
def test_extremes_stay_finite_and_right(change, implementation):
    arrays = scene()
    arrays |= change(arrays)
    found = compiled(implementation)(arrays)
    assert_finite(found)
    assert_close(found, compiled("reference")(arrays), 1e-3)


@pytest.mark.parametrize("flat", [0, [[1, 2, 0], [2, 4, 0]], [[1e-12, 0, 0], [0, 1e-12, 0]]])
@pytest.mark.parametrize("implementation", ["reference", "xla", "cpu", *CUDA])
def test_a_pose_without_area_draws_nothing(flat, implementation):
    arrays, outside = scene(), scene()
    arrays["pose"][:, 1] = flat
    outside["pose"][:, 1] = [[1, 0, 50], [0, 1, 50]]
    assert_close(compiled(implementation)(arrays), compiled(implementation)(outside))


@pytest.mark.parametrize("name", ["image", "pose", "presence", "color"])
@pytest.mark.parametrize("implementation", ["cpu", *CUDA])
def test_the_kernel_does_not_hide_a_nan(name, implementation):
    arrays = scene()
    arrays[name][1] = np.nan
    assert np.isnan(compiled(implementation)(arrays)[0]).tolist() == [False, True, False]


@pytest.mark.parametrize("implementation", [None, "xla", "gpu_interpreted"])
def test_under_vmap_and_pmap(implementation):
    function = functools.partial(value_and_gradients, implementation=implementation)
    assert_maps_agree(function, [scene(seed) for seed in range(2)])


@pytest.mark.parametrize("implementation", CUDA)
def test_an_image_larger_than_a_gpus_shared_memory(implementation):
    arrays = scene(size=(37, 61), channels=3, batch=2, parts=3)
    assert_close(compiled(implementation)(arrays), compiled("reference")(arrays))


def test_without_jit():
    assert_close(ops.template_mixture_log_prob(**scene()), with_scipy(scene()))


def test_a_pose_places_the_template():
    arrays = scene(size=(40, 40), batch=1, parts=1, template=(11, 11)) | {
        "templates": np.ones((1, 11, 11, 1), np.float32),
        "alpha": np.full((1, 11, 11), 9, np.float32),
        "pose": np.float32([[[[0.25, 0, 0.5], [0, 0.25, 0]]]]),
        "presence": np.ones((1, 1), np.float32),
        "color": np.ones((1, 1, 1), np.float32),
        "background": np.float32([0.2]),
    }
    rendering = render(arrays)
    assert np.flatnonzero(rendering.warped[0, 0, 20, :, 0] > 0.7).tolist() == list(range(25, 35))
    assert_close(rendering.mode[0, 20, [5, 30], 0], np.array([0.2, 1]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"presence": np.ones((3, 5))}, r"presence must have shape \[B, M\] with B=3, M=4"),
        ({"image": np.ones((2, 9, 13, 1))}, "image must have shape"),
        ({"alpha": None}, "temperature"),
        ({"implementation": "fast"}, "Unknown implementation 'fast'"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        ops.template_mixture_log_prob(**(scene() | change))


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_accelerators_get_no_kernel_and_no_gather(platform):
    def lower(implementation):
        function = jax.jit(functools.partial(value_and_gradients, implementation=implementation))
        return function.trace(scene()).lower(lowering_platforms=(platform,)).as_text()

    program = lower(None)
    assert "dot_general" in program
    assert not any(word in program for word in ("custom_call", "gather", "scatter"))
    with pytest.raises(ValueError, match="only on CPUs"):
        lower("cpu")
    with pytest.raises(ValueError, match="only on NVIDIA GPUs"):
        compiled("gpu")(scene())


@pytest.mark.parametrize(("kernel", "platform"), [("gpu", "cuda"), ("tpu", "tpu")])
def test_kernels_lower_and_no_array_is_as_large_as_the_warped_templates(kernel, platform):
    arrays = scene(size=(64, 64), parts=24, batch=2)
    for implementation, fits in ((kernel, True), ("xla", False)):
        function = functools.partial(value_and_gradients, implementation=implementation)
        assert (largest_array(function, arrays, platform) < 2 * 24 * 64 * 64 / 4) == fits


@pytest.mark.parametrize(
    ("own", "tied", "implementation"),
    [
        (("templates", "alpha"), False, None),
        (("alpha",), False, "reference"),
        (("templates",), True, "gpu"),
    ],
)
def test_each_image_may_have_its_own_templates(own, tied, implementation):
    arrays = scene(tied=tied, channels=2)
    arrays |= {x: np.stack([scene(n, tied=tied, channels=2)[x] for n in range(3)]) for x in own}
    each = [
        arrays
        | {x: arrays[x][n] for x in own}
        | {x: arrays[x][n : n + 1] for x in ("image", "pose", "presence", "color")}
        for n in range(3)
    ]
    log_prob, gradients = compiled(implementation)(arrays)
    assert_close(log_prob, np.concatenate([with_scipy(x) for x in each]))
    assert_close(gradients[own[0]][2] / 3, compiled("xla")(each[2])[1][own[0]])
    assert_close(render(arrays).mean[1:2], render(each[1]).mean)
