"""Stores a tiny run of each recipe for users' own data, with that data and the model's answers.

python -m tests.stored.recipes tests/stored/version_N_recipes /data

The runs read a copy of the data in the second folder, which they then name. Never remake them.
"""

import dataclasses
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import scae_jax
from experiments import train
from tests.extensions.test_backbones import saved
from tests.helpers import flags
from tests.stored.make import strip

_BRIEF = "steps=4 batch_size=8 eval_every=0 checkpoint_every=0"
_NARROW = "model.channels=8 model.primary_types=2 model.residual.blocks=0 model.conv_types=2"
_FEW_PARTS = (
    "model.parts.count=4 model.parts.channels=4 model.parts.strides=3,3 "
    "model.parts.template_size=5 model.parts.resolution=16 model.objects.deformations=4"
)
# By run: its config, its data and its other fields.
RUNS = {
    "custom": ("custom.py", "pictures", _FEW_PARTS),
    "signals": ("em_signals.py", "signals.npz", _NARROW),
    "scene": ("em_bands.py", "scene.npz", f"{_NARROW} data.patch=3"),
    "backbone": ("em_custom.py", "pictures", "model.primary_types=2 model.backbone={}/network"),
    "dynamic": ("em_custom.py", "pictures", f"{_NARROW} model.routing.kind=dynamic"),
}


def arguments(name, workdir, data):
    config, path, fields = RUNS[name]
    settings = f"{_BRIEF} {fields.format(data)} data.path={Path(data, path)}"
    return [f"--config=configs/{config}", f"--workdir={workdir}", *flags(settings)]


def answers(name, model, data):
    """All that a user can ask of it."""
    if name == "scene":
        return {"map": model.predict_scene(np.load(data / "scene.npz")["cube"])} | _asked(
            model, np.load(data / "scene.npz")["cube"][:3].reshape(3, -1, 3, 6).swapaxes(0, 1)
        )
    if name == "signals":
        return _asked(model, np.load(data / "signals.npz")["x"])
    images = np.stack([Image.open(file) for file in sorted(data.glob("pictures/*/*.png"))[::4]])
    found = _asked(model, images)
    for method in ("parts", "reconstruct", "segment") if name == "custom" else ():
        fields = dataclasses.asdict(getattr(model, method)(images))
        found |= {f"{method}.{field}": x for field, x in fields.items()}
    return found


def _asked(model, examples):
    return {"transform": model.transform(examples), "predict": model.predict(examples)}


def _write_data(folder):
    digits, generator = scae_jax.data.load("digits").test, np.random.default_rng(0)
    for digit, name in enumerate(["zero", "one"]):
        (folder / "pictures" / name).mkdir(parents=True)
        for n, pixels in enumerate(digits.images[digits.labels == digit][:16, 4:24, 4:24]):
            tinted = (pixels * generator.uniform(0.5, 1, 3)).astype(np.uint8)
            Image.fromarray(tinted).save(folder / "pictures" / name / f"{n}.png")
    labels = np.arange(30) % 2
    waves = np.sin(np.arange(64) * (0.3 + 0.6 * labels[:, None]) + generator.uniform(0, 7, (30, 1)))
    np.savez_compressed(folder / "signals.npz", x=(1e-3 * waves).astype(np.float32), y=labels)
    stripes = np.tile(np.arange(12, dtype=np.uint8) // 3, (24, 1))
    cube = generator.integers(0, 100, (24, 12, 6)) + 500 * np.eye(6)[stripes]
    np.savez_compressed(folder / "scene.npz", cube=cube.astype(np.uint16), labels=stripes)
    saved("timm", folder / "network")


if __name__ == "__main__":
    home, data = map(Path, sys.argv[1:])
    _write_data(data)
    shutil.copytree(data, home / "data")
    for name in RUNS:
        train.main([*arguments(name, home / name, data), f"--data_dir={data}"])
        strip(home / name)
        np.savez_compressed(home / f"{name}.npz", **answers(name, scae_jax.load(home / name), data))
