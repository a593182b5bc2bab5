"""Signals in .wav, .arff and .mat files."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
from scipy.io import wavfile

from scae_jax import InputError
from tests.data.own.samples import labels, load

SIGNALS = np.random.default_rng(0).integers(-128, 128, (8, 40, 2)) / 128
NAMES = ["hum"] * 4 + ["knöck"] * 4


def assert_signals(path, signals=SIGNALS, **fields):
    np.savez("plain.npz", x=signals, y=NAMES)
    found, wanted = load(path, example="signal", **fields), load("plain.npz", example="signal")
    np.testing.assert_allclose(found.train.images, wanted.train.images, atol=1e-3)
    assert labels(found) == NAMES


def write_wavs(change=lambda n, x: x):
    for n, (name, x) in enumerate(zip(NAMES, SIGNALS, strict=True)):
        Path("set", name).mkdir(parents=True, exist_ok=True)
        wavfile.write(f"set/{name}/{n}.WAV", 8000, change(n, x))


def test_recordings_of_any_depth_read_alike():
    depths = [(np.uint8, 128, 128), (np.int16, 2**15, 0), (np.int32, 2**31, 0), (np.float32, 1, 0)]
    write_wavs(lambda n, x: depths[n % 4][0](x * depths[n % 4][1] + depths[n % 4][2]))
    assert_signals("set")
    rows = [f"{name}/{n}.WAV,{name}" for n, name in enumerate(NAMES)]
    Path("set/list.csv").write_text("\n".join(["filename,category", *rows]), "utf-8")
    assert_signals("set/list.csv")


def test_after_its_end_a_short_recording_is_missing():
    write_wavs(lambda n, x: x[: 40 - n])
    has_ended = np.arange(40) >= 40 - np.arange(8)[:, None]
    assert_signals("set", np.where(has_ended[..., None], np.nan, SIGNALS))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: wavfile.write(path, 44100, SIGNALS[0]), "44,100 samples a second, not 8,000"),
        (lambda path: wavfile.write(path, 8000, SIGNALS[0, :, 0]), "1 channels, not 2"),
        (lambda path: wavfile.write(path, 8000, SIGNALS[0, :0]), "no samples"),
        (lambda path: path.write_text("<html>"), "not understood"),
    ],
)
def test_a_recording_that_does_not_belong_is_named(spoil, cause):
    write_wavs()
    spoil(Path("set/knöck/odd.wav"))
    with pytest.raises(InputError, match=f"odd.wav: .*{cause}"):
        load(example="signal")
    assert_signals("set", skip_corrupt=True)


def test_recordings_are_no_images():
    write_wavs()
    with pytest.raises(InputError, match="em_signals"):
        load()


@pytest.mark.parametrize("channels", [1, 2])
def test_arff(channels):
    signals = SIGNALS[..., :channels].copy()
    signals[2, 30:] = np.nan
    heads = "".join(f"@attribute att{n + 1} numeric\n" for n in range(40))
    rows = ["\\n".join(",".join(map(str, x)) for x in own.T).replace("nan", "?") for own in signals]
    if channels > 1:
        heads, rows = f"@attribute all relational\n{heads}@end all\n", [f"'{x}'" for x in rows]
    lines = [f"{row},{name}\n" for row, name in zip(rows, NAMES, strict=True)]
    text = f"% Made up\n@relation taps\n{heads}@attribute target {{hum,knöck}}\n@data\n"
    Path("taps.arff").write_text(text + "".join(lines), "utf-8")
    assert_signals("taps.arff", signals)
    Path("taps.arff").write_text("".join(lines))
    with pytest.raises(InputError, match=r"Cannot read taps\.arff"):
        load("taps.arff", example="signal")


@pytest.mark.parametrize(
    "contents",
    [
        {"set": {"x": SIGNALS, "about": {"labels": np.array(NAMES, object), "rate": 8000}}},
        {"trials": np.array(list(zip(SIGNALS, NAMES, strict=True)), [("x", "O"), ("label", "O")])},
    ],
    ids=["structs and cells", "an array of structs"],
)
def test_matlab(contents):
    scipy.io.savemat("set.mat", contents)
    assert_signals("set.mat")


def test_matlabs_structs_may_be_the_splits():
    part = {"x": SIGNALS, "y": np.arange(8) % 2}
    scipy.io.savemat(
        "set.mat", {"all": {"train": part, "test": {k: x[:3] for k, x in part.items()}}}
    )
    dataset = load("set.mat", example="signal")
    assert (len(dataset.train), dataset.test.labels.tolist()) == (8, [0, 1, 0])
