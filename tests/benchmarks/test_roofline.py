import math
import types

import jax
import numpy as np
import pytest

from benchmarks import _counts, _results, routing
from benchmarks._roofline import Roofline
from scae_jax import ops
from scae_jax.kernels.cpu.convolution.winograd_scheme import Scheme
from scae_jax.ops._convolution import conv_relu


def device(kind):
    return types.SimpleNamespace(platform="tpu" if "TPU" in kind else "gpu", device_kind=kind)


@pytest.mark.parametrize(("side", "stride"), [(19, 2), (9, 1), (7, 1)])
def test_no_form_of_a_convolution_does_less_than_is_counted(side, stride):
    def loss(arrays):
        return conv_relu(*arrays, stride=stride, implementation="reference").sum()

    arrays = [np.ones(shape, np.float32) for shape in ((2, side, side, 5), (3, 3, 5, 7), 7)]
    outputs = (side - 3) // stride + 1
    per_position = 3 * 2 * 2 * 5 * 7
    least = _counts.least_product_flops(loss, arrays)
    assert least == per_position * outputs**2
    assert (
        least
        < per_position * (3 * outputs * Scheme.cheapest(outputs, 3, stride).cost(outputs)) ** 2
    )


def test_products_of_mere_data_are_not_counted():
    data, blur = np.ones((4, 6), np.float32), np.ones((6, 6), np.float32)

    def loss(weights):
        return (jax.numpy.dot(data, blur) @ weights).sum()

    needed = 2 * (2 * 4 * 6 * 3)  # The product, and the gradient of its weights.
    assert 0 < _counts.least_product_flops(loss, np.ones((6, 3), np.float32)) <= needed


def test_routing_counts_the_products_of_its_votes():
    case = routing.make_case(batch=2, grid=9, iterations=2)

    def sum_of_votes(inputs):
        pose, total = inputs["pose"], 0
        for (weights, *_), stride in zip(inputs["layers"], routing._STRIDES, strict=True):
            votes = ops.conv_votes(pose, pose[..., 0, 0], weights, stride=stride)
            pose = votes.values.sum(axis=2).reshape(len(pose), *votes.grid, -1, 4, 4)
            total += pose.sum()
        return total

    assert case.product_flops == _counts.least_product_flops(sum_of_votes, case.make_inputs(2))


@pytest.mark.parametrize(
    ("kind", "published"),  # TFLOP/s in float32, TF32 and 16 bits.
    [
        ("Tesla T4", (8.1, 8.1, 65)),
        ("NVIDIA A100-SXM4-40GB", (19.5, 156, 312)),
        ("NVIDIA H100 80GB HBM3", (67, 495, 989)),
        ("TPU v5 lite", (197 / 6, 197 / 3, 197)),
    ],
)
def test_each_precision_has_a_peak_no_lower_than_the_published_one(kind, published):
    peaks = [Roofline.of(device(kind), x).flops_per_second for x in ("float32", "tf32", "bfloat16")]
    assert peaks[0] < peaks[1] < peaks[2] < 1.2e12 * published[2]
    assert all(peak >= 1e12 * rate for peak, rate in zip(peaks, published, strict=True))


def test_only_what_the_chip_cannot_hold_must_move():
    roofline = Roofline(flops_per_second=math.inf, bytes_per_second=10, cache_bytes=400)
    assert roofline.floor_seconds(0, values=100) == 0
    assert roofline.floor_seconds(0, values=150) == 20


def test_an_unknown_device_gets_no_bound(capsys):
    assert Roofline.of(device("NVIDIA L40S")) is None
    row = _results.Row("case", "xla", [1.0], compile_seconds=1, megabytes=1)
    assert _results.present("op", [row], {"device": "L40S", "jax": "1"}, "MB", None) == 0
    assert "%" not in capsys.readouterr().out
