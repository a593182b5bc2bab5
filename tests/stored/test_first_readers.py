"""Runs that the first edition of the readers began still get their data as those read it."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import tifffile

import scae_jax
from scae_jax.data._config import CustomDataConfig
from scae_jax.data._own import images, load_own
from scae_jax.data._preparation import Preparation
from tests.data.own.samples import PIXELS, folder
from tests.data.own.test_scenes import scene
from tests.data.own.test_windows import cut, noise
from tests.tasks.test_kinds_of_example import NARROW, config_of


def test_the_checksum_of_a_streamed_run():
    folder()
    config = CustomDataConfig(path="set", stream=True, image_size=20, test_share=0.0)
    dataset = load_own(config, preparation=Preparation((20, 20, 1), crops=True))
    assert dataset.sources[0].sha256.startswith("0d13284bf8f7e88d")  # As version 0.3.0 gave it.


def test_matlabs_rows_stay_unturned():
    scipy.io.savemat("set.mat", {"x": PIXELS.reshape(40, -1)})
    config = CustomDataConfig(path="set.mat", shape="28x28")
    dataset = load_own(config, preparation=Preparation((28, 28, 1)))
    np.testing.assert_array_equal(dataset.train.images[..., 0], PIXELS)


def test_a_fourth_band_stays_an_opacity():
    cube, labels = scene()
    tifffile.imwrite("cube.tif", np.uint8(cube[..., :4] // 3))
    np.save("gt.npy", labels)
    config = CustomDataConfig(path="cube.tif", labels="gt.npy", example="bands", patch=1)
    four = load_own(config).preparation
    three = dataclasses.replace(four, image_shape=(1, 1, 3), scaling=four.scaling[:3], edition=1)
    assert load_own(config, preparation=three).train.images.shape[3] == 3


@pytest.mark.slow
@pytest.mark.parametrize("test_share", [0, 0.1])
def test_overlapping_windows_keep_their_splits_at_every_resumption(test_share, monkeypatch):
    x, recording, _ = cut(noise(4, 600))
    settings = f"{NARROW} model.conv_types=() data.validation_size=10 data.test_share={test_share}"

    def validated(steps):
        config = config_of("em_signals.py", f"{settings} steps={steps}")
        scae_jax.train(config, "run", data=(x, recording % 2))
        results = json.loads(Path("run/results.json").read_text())
        return results["examples"], results["baselines"]

    with monkeypatch.context() as former:
        former.setattr(images, "EDITION", 1)
        first = validated(1)
    assert first[0] == {"validation": 10}
    assert validated(2) == first == validated(3)
