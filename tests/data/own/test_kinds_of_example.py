from pathlib import Path

import numpy as np
import pytest

from scae_jax import InputError, data

LABELS = np.arange(20) % 2


def load(values, example, **fields):
    np.savez("set.npz", x=values, y=LABELS)
    return data.load("set.npz", example=example, test_share=0.0, **fields)


def noise(*shape):
    return np.random.default_rng(0).normal(size=(20, *shape)).astype(np.float32)


@pytest.mark.parametrize(
    ("example", "stored", "read"),
    [
        ("signal", (1024,), (1, 1024, 1)),
        ("signal", (5000, 4), (1, 5000, 4)),
        ("signal", (1, 100), (1, 100, 1)),
        ("bands", (9, 9, 200), (9, 9, 200)),
        ("bands", (4, 9, 9), (9, 9, 4)),
        ("bands", (30,), (1, 1, 30)),
        ("features", (3, 7, 7), (7, 7, 3)),
        ("features", (16, 64), (1, 16, 64)),
        ("features", (784,), (1, 1, 784)),
    ],
)
def test_nothing_is_folded_or_scaled(example, stored, read):
    dataset = load(noise(*stored), example)
    assert dataset.train.images.shape[1:] == read
    assert dataset.preparation.layout_of((3, *stored), "").image_shape == read


def test_channels_in_any_units_come_out_alike():
    plain = load(noise(50, 2), "signal").train.images
    assert np.allclose(plain.mean(axis=(0, 1, 2)), 127.5)
    other = load(noise(50, 2) * [1e-6, 3e3] + [0, 1e4], "signal").train.images
    np.testing.assert_allclose(other, plain, atol=0.01)


def test_a_spike_is_kept():
    signals = noise(500)
    signals[0, 7] = 20
    assert load(signals, "signal").train.images.max() > 127.5 + 15 * 255 / 8


def test_what_is_unclear_is_asked():
    with pytest.raises(InputError, match=r"data\.shape=NWC or data\.shape=NCW"):
        load(noise(3, 100), "signal")
    assert load(noise(3, 100), "signal", shape="NCW").train.images.shape == (20, 1, 100, 3)
    with pytest.raises(InputError, match=r"signals are \[N, length\]"):
        load(noise(8, 8, 3), "signal")
    with pytest.raises(InputError, match="image_size is for images"):
        load(noise(100), "signal", image_size=32)


@pytest.mark.parametrize("length", [63, 64, 140])
@pytest.mark.parametrize("is_first", [True, False])
def test_a_table_of_signals_has_its_label_at_either_end(length, is_first):
    signals = noise(length)
    rows = np.column_stack([LABELS, signals] if is_first else [signals, LABELS])
    np.savetxt("set.csv", rows, delimiter=",")
    found = data.load(Path("set.csv"), example="signal", test_share=0.0).train
    np.testing.assert_allclose(found.images, load(signals, "signal").train.images, atol=1e-3)
    assert found.labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize("name", ["Total", ""])
def test_a_row_of_totals_is_no_signal(name):
    signals = noise(40).round(3)
    rows = [["label", *(f"t{n}" for n in range(40))]]
    rows += [[label, *x] for label, x in zip(LABELS, signals, strict=True)]
    rows.append([name, *signals.sum(axis=0).round(2)])
    Path("set.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    found = data.load(Path("set.csv"), example="signal", test_share=0.0)
    np.testing.assert_allclose(found.train.images, load(signals, "signal").train.images, atol=1e-3)
    assert found.train.labels.tolist() == LABELS.tolist()
    assert any("sum of the others" in str(note) for note in found.notes)


def test_a_tables_second_channel_is_not_dropped():
    headings = ",".join(["label", *(f"{axis}{n}" for axis in "xy" for n in range(20))])
    np.savetxt(
        "set.csv", np.column_stack([LABELS, noise(40)]), "%g", ",", header=headings, comments=""
    )
    with pytest.raises(InputError, match="may be channels"):
        data.load(Path("set.csv"), example="signal")
