"""Stores tiny runs on a folder, a table and arrays, with their data and their answers.

python -m tests.stored.own_data tests/stored/version_N_own_data /data

The runs read a copy of the data in the second folder, which they then name. Never remake them.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import scae_jax
from experiments import train
from tests.stored.make import strip

DIGITS = scae_jax.data.load("digits").test
ROWS = np.concatenate([np.flatnonzero(DIGITS.labels == digit)[:12] for digit in (0, 1)])
PIXELS, NAMES = DIGITS.images[ROWS, 6:22, 6:22, 0], ["zero"] * 12 + ["one"] * 12
TINY = (
    "steps=4 batch_size=8 eval_every=0 checkpoint_every=0 model.channels=8 model.primary_types=2 "
    "model.conv_types=2 model.resolution=16 model.extra_convolutions=0"
)
# By run: its data, its other fields, and the images that it is asked about.
RUNS = {
    "folder": ("pictures", "data.invert=yes", ~PIXELS),
    "table": ("pictures/list.csv", "data.image_size=12", PIXELS[:, 2:14, 2:14]),
    "array": ("signed.npz", "data.shape=HWN", PIXELS / 127.5 - 1),
    "deep_array": ("deep.npz", "", PIXELS * np.uint16(16)),
}


def write_data(folder):
    for n, (pixels, name) in enumerate(zip(PIXELS, NAMES, strict=True)):
        (folder / "pictures" / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(~pixels).save(folder / "pictures" / name / f"{n}.png")
    rows = [f"{name}/{n}.png,{name},p{n // 2}" for n, name in enumerate(NAMES)]
    (folder / "pictures/list.csv").write_text("\n".join(["file,label,patient", *rows]) + "\n")
    np.savez_compressed(folder / "signed.npz", x=np.dstack(PIXELS) / 127.5 - 1, y=NAMES)
    np.savez_compressed(folder / "deep.npz", x=PIXELS * np.uint16(16), y=NAMES)


def arguments(name, workdir, data):
    path, fields, _ = RUNS[name]
    settings = f"{TINY} {fields} data.path={Path(data, path)}".split()
    return ["--config=configs/em_custom.py", f"--workdir={workdir}"] + [
        f"--config.{setting}" for setting in settings
    ]


if __name__ == "__main__":
    home, data = map(Path, sys.argv[1:])
    write_data(data)
    shutil.copytree(data, home / "data")
    for name, (*_, images) in RUNS.items():
        train.main([*arguments(name, home / name, data), f"--data_dir={data}"])
        strip(home / name)
        np.save(home / f"{name}.npy", scae_jax.load(home / name).transform(images))
