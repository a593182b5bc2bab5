"""Overlapping windows of recordings, which no split may part."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d

from scae_jax import InputError, data
from scae_jax.tasks._images import ImageDataConfig, divide, leaks
from tests.data.own.samples import said

LENGTH = 96


def cut(recordings, hop=24):
    """Shuffled windows, each one's recording, and where it begins."""
    windows = np.moveaxis(sliding_window_view(recordings, LENGTH, 1)[:, ::hop], -1, 2)
    count = windows.shape[1]
    order = np.random.default_rng(1).permutation(len(windows) * count)
    return windows.reshape(-1, *windows.shape[2:])[order], order // count, order % count * hop


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def load(x, y, **arrays):
    np.savez("set.npz", x=x, y=y, **arrays)
    return data.load("set.npz", example="signal")


def rows(split):
    return split.attributes["file"].astype(int)


def assert_apart(splits, recording, start):
    train = rows(splits.pop("train"))
    for split in splits.values():
        assert set(split.labels) == {0, 1}
        is_near = abs(start[train, None] - start[rows(split)]) < LENGTH
        assert not (is_near & (recording[train, None] == recording[rows(split)])).any()


def standardised(x):
    return np.float32((x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True))


def with_a_gap(x):
    x[:, 100:108] = np.nan
    return x


KINDS = {
    "noise": lambda: cut(noise(16, 400)),
    "a hop of 1": lambda: cut(noise(16, 130), 1),
    "a few shared samples": lambda: cut(noise(16, 900), 90),
    "smooth integers": lambda: cut(np.int16(300 * gaussian_filter1d(noise(16, 400), 4))),
    "a dead channel": lambda: cut(noise(16, 400, 3) * [0, 1, 1]),
    "gaps": lambda: cut(with_a_gap(noise(16, 400))),
    "each standardised": lambda: (standardised((own := cut(noise(16, 400)))[0]), *own[1:]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_whole_recordings_are_held_out(kind):
    x, recording, start = KINDS[kind]()
    dataset = load(x, recording % 2)
    assert len(dataset.train) + len(dataset.test) == len(x)
    assert not set(recording[rows(dataset.train)]) & set(recording[rows(dataset.test)])
    assert_apart(divide(ImageDataConfig(curve_share=0.1), dataset), recording, start)


@pytest.mark.parametrize("fields", [{"validation_size": 20}, {"curve_share": 0.1}])
def test_a_single_recording_of_each_class_is_cut(fields):
    x, recording, start = cut(noise(2, 3000))
    dataset, config = load(x, recording), ImageDataConfig(**fields)
    splits = divide(config, dataset)
    assert len(splits) == 3
    assert len(splits["train"]) > 0.7 * len(x)
    again = divide(config, data.load("set.npz", example="signal", manifest=dataset.manifest))
    assert all(rows(again[name]).tolist() == rows(splits[name]).tolist() for name in splits)
    assert_apart(splits, recording, start)
    assert "Left out 6 windows between the splits" in said(dataset)


def test_an_array_that_names_recordings_is_their_group():
    x, recording, _ = cut(noise(16, 400), LENGTH)
    dataset = load(x, recording % 2, recording=recording)
    splits = divide(ImageDataConfig(curve_share=0.1), dataset).values()
    assert sorted(len(set(recording[rows(split)])) for split in splits) == [2, 2, 12]


def test_classes_may_take_turns_in_one_recording():
    x, recording, start = cut(noise(1, 6000))
    splits = divide(ImageDataConfig(curve_share=0.1), load(x, start // 500 % 2))
    assert_apart(splits, recording, start)


def test_windows_too_close_to_part_are_not_scored():
    x, recording, _ = cut(noise(2, 130), 2)
    dataset = load(x, recording)
    assert dataset.test is dataset.train
    with pytest.raises(InputError, match="No window is clear"):
        divide(ImageDataConfig(validation_size=5), dataset)


def test_a_given_split_that_parts_windows_is_called_a_leak():
    x, recording, _ = cut(noise(4, 400))
    dataset = load(x, recording % 2, split=np.where(np.arange(len(x)) < 9, "test", "train"))
    (line,) = leaks(dataset.train, dataset.test, "test", "signals")
    assert "9 of the 9 test signals have a window that overlaps" in line


@pytest.mark.parametrize(
    "x",
    [
        noise(400, LENGTH),
        np.sin(0.5 * np.arange(LENGTH) + 9 * noise(400, 1)),
        np.int8(noise(400, LENGTH) > 1.5),
        noise(400, 1) * np.exp(-np.square(np.arange(LENGTH) - np.arange(400)[:, None] % 50) / 9),
    ],
    ids=["noise", "sines", "pulses", "peaks"],
)
def test_signals_that_are_only_alike_are_split_at_random(x):
    dataset = load(x, np.arange(400) % 2)
    assert (len(dataset.train), len(dataset.test)) == (360, 40)
    assert "windows" not in said(dataset)
