"""Gaps and glitches in signals, bands and features."""

import numpy as np
import pytest

from scae_jax import InputError
from tests.data.own.samples import load, said

MIDDLE, DEVIATION = 127.5, 255 / 8


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def read(values, example="signal", **fields):
    np.savez("set.npz", x=values, y=np.arange(len(values)) % 2)
    return load("set.npz", example=example, **fields)


def deviations(dataset):
    return (np.asarray(dataset.train.images).squeeze() - MIDDLE) / DEVIATION


@pytest.mark.parametrize("example", ["signal", "features"])
@pytest.mark.parametrize(
    ("where", "glitch"),
    [
        (np.s_[3, 5], -9999),
        (np.s_[3, 5], 9.9e37),
        (np.s_[3], 1e4 * noise(64)),
        (np.s_[:4, 5], [-9999, 32767, -1e9, 3e38]),
        (np.s_[::4, 40:], -9999),
    ],
    ids=["one", "huge", "a whole example", "several", "padding"],
)
def test_glitches_leave_the_other_values_as_they_were(where, glitch, example):
    values, is_clean = noise(200, 64), np.ones((200, 64), bool)
    values[where], is_clean[where] = glitch, False
    dataset = read(values, example)
    assert np.abs(deviations(dataset)[is_clean] - values[is_clean]).mean() < 0.1
    assert "data.no_data=" in said(dataset)


def test_a_glitch_among_zeros_and_ones():
    values = (noise(100, 64) > 0).astype(np.int16)
    values[3, 5] = -9999
    assert deviations(read(values))[4:].std() == pytest.approx(1, abs=0.01)


def test_spikes_that_many_examples_have_keep_their_heights():
    values = noise(200, 256)
    values[:, 9] = np.tile([50, 100], 100)
    low, high = deviations(read(values))[:2, 9]
    assert high / low == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("share", [0.02, 0.06, 0.3])
def test_sparse_features_are_no_glitches(share):
    values = noise(500, 40)
    values = (values - np.quantile(values, 1 - share)).clip(0)
    wanted = (values - values.mean(axis=0)) / values.std(axis=0)
    np.testing.assert_allclose(deviations(read(values, "features")), wanted, atol=1e-3)


@pytest.mark.parametrize(("gap", "no_data"), [(np.nan, ""), (-np.inf, ""), (3.5, "-1, 3.5")])
def test_missing_values_are_the_mean_of_the_rest(gap, no_data):
    values = 5 + noise(20, 60, 3)
    is_missing = np.zeros(values.shape, bool)
    is_missing[::2, 20:] = is_missing[..., 2] = True
    rest = np.ma.masked_array(values, is_missing)
    wanted = ((rest - rest.mean(axis=(0, 1))) / rest.std(axis=(0, 1))).filled(0)
    dataset = read(np.where(is_missing, gap, values), no_data=no_data)
    np.testing.assert_allclose(deviations(dataset), wanted, atol=1e-4)
    assert "missing" in said(dataset)


def test_an_example_with_nothing_measured_is_named():
    values = noise(20, 60)
    values[7] = -9999
    with pytest.raises(InputError, match="7 holds only NaN or no-data"):
        read(values, no_data="-9999")
    assert len(read(values, no_data="-9999", skip_corrupt=True).train) == 19


def test_no_data_is_checked():
    with pytest.raises(InputError, match="no_data must list numbers"):
        read(noise(20, 60), no_data="none")
    with pytest.raises(InputError, match="no_data is for signals"):
        read(noise(20, 9, 9), "image", no_data="0")
