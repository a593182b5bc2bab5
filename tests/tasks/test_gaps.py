"""Missing values and the limits of signals, from training to prediction."""

import csv
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image
from scipy.io import wavfile

import scae_jax
from scae_jax import InputError, cli
from scae_jax.runs import _source
from scae_jax.runs._load import make_model
from scae_jax.runs._model_file import StoredModel
from scae_jax.runs._tasks import make_task, parse_config
from scae_jax.training import Devices
from tests.data.own.test_scenes import geotiff, scene
from tests.helpers import assert_close
from tests.tasks.test_kinds_of_example import NARROW, config_of, waves

TINY = f"{NARROW} model.conv_types=() steps=1"


def untrained(name, settings, data=None):
    """A model with the preparation that training would give it."""
    config = parse_config(config_of(name, f"{TINY} {settings}"))
    task = make_task(config, _source.source_for(config, data, None, None), Devices())
    return make_model(StoredModel.of(task, jax.jit(task.init)(jax.random.key(0)), 0, None))


def test_every_way_of_predicting_takes_gaps_as_the_mean():
    runtime = pytest.importorskip("onnxruntime")
    signals, labels = waves(20)
    signals[::2, 60:] = -9999
    model = untrained("em_signals.py", "data.no_data=-9999 data.test_share=0", (signals, labels))
    masked = np.ma.masked_equal(signals, -9999)
    wanted = model.transform(masked.filled(masked.mean()))
    model.export_onnx("model.onnx")
    for given in signals, masked.filled(np.nan):
        assert_close(model.transform(given), wanted)
        assert_close(jax.jit(model.apply)(model.params, given).activation, wanted, 1e-4)
        session = runtime.InferenceSession("model.onnx")
        inputs = {session.get_inputs()[0].name: np.float32(given[:, None, :, None])}
        assert_close(session.run(["presences"], inputs)[0], wanted, 1e-4)
    assert_close(model.transform(np.ma.masked_array(masked.filled(7), masked.mask)), wanted)
    with pytest.raises(InputError, match="only NaN"):
        model.transform(signals * np.nan)
    with pytest.raises(InputError, match="Scale them"):
        model.transform(1000 * masked.filled(np.nan))


def test_what_training_took_is_not_refused():
    signals, labels = waves(100)
    signals[0] *= 1000
    assert untrained("em_signals.py", "", (signals, labels)).predict(signals[:1]).shape == (1,)


def test_a_scene_is_mapped_where_it_has_data():
    cube, labels = scene()
    cube = cube.astype(np.int16)
    cube[20:, :3] += 25_000  # A cloud, without labels.
    cube[:, :3, 0] += 5_000
    cube[:15] = -1
    np.save("gt.npy", labels)
    settings = f"data.patch=3 data.path={geotiff('cube.tif', cube, -1)} data.labels=gt.npy"
    model = untrained("em_bands.py", settings)
    found = model.predict_scene(cube)
    assert not found[:15].any()
    assert found[15:].all()
    np.testing.assert_array_equal(model.predict_scene(np.where(cube < 0, np.nan, cube)), found)
    with pytest.raises(InputError, match="Scale them"):
        model.predict_scene(np.where(cube < 0, np.nan, cube * 1e3))

    model.save("model.npz")
    geotiff("other.tif", np.where(cube < 0, -2, cube), -2)
    cli.call("predict", ["--model=model.npz", "--input=other.tif", "--output=map.csv"])
    np.testing.assert_array_equal(Image.open("map.png"), found)
    rows = csv.DictReader(Path("map.csv").read_text().splitlines())
    assert [x["prediction"] for x in rows] == [str(x or "") for x in found.ravel()]


def test_a_recording_is_predicted_only_at_the_rate_and_length_of_training():
    signals, labels = waves(8)
    for n, signal in enumerate(signals):
        Path(f"set/{labels[n]}").mkdir(parents=True, exist_ok=True)
        wavfile.write(f"set/{labels[n]}/{n}.wav", 8000, signal)
    model = untrained("em_signals.py", "data.path=set")
    model.save("model.npz")
    arguments = ["--model=model.npz", "--input=new.wav", "--details=all.npz"]
    wavfile.write("new.wav", 8000, signals[0, :70])
    cli.call("predict", arguments)
    signals[0, 70:] = np.nan
    assert_close(np.load("all.npz")["presences"], model.transform(signals[:1]))
    for rate, length, cause in (9000, 100, "not 8,000"), (8000, 101, "cut it to the model's 100"):
        wavfile.write("new.wav", rate, np.zeros(length))
        with pytest.raises(InputError, match=cause):
            cli.call("predict", arguments)

    untrained("em_signals.py", "", (np.int16(1e7 * waves(8)[0]), labels)).save("model.npz")
    wavfile.write("new.wav", 8000, np.zeros(100, np.int16))
    with pytest.raises(InputError, match="learned from larger values"):
        cli.call("predict", arguments)


def test_signals_too_long_for_memory_are_refused_before_they_are_read():
    signals = np.broadcast_to(np.int8(1), (8, 10**8))
    with pytest.raises(InputError, match=r"100,000,000 samples are too long.*Cut them"):
        scae_jax.train(
            config_of("em_signals.py", "batch_size=1024"), "run", data=(signals, [0, 1] * 4)
        )
