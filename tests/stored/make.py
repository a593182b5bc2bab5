"""Stores one tiny run of each kind, for later releases to open. Never remake an old version's.

python -m tests.stored.make tests/stored/version_N
"""

import shutil
import sys
from pathlib import Path

import numpy as np

import scae_jax
from experiments import train
from tests.helpers import TINY, tiny_arguments

KINDS = {task: (task, "") for task in TINY} | {
    "search": ("constellation", "search_shapes=3"),
}


def strip(folder):
    """Of what a run draws again."""
    for drawn_again in ("figures", "tensorboard"):
        shutil.rmtree(folder / drawn_again)
    for drawn_again in ("report.html", ".lock"):
        (folder / drawn_again).unlink(missing_ok=True)
    for path in folder.rglob("commit_success.txt"):
        path.write_text("")  # It names this machine's path.


if __name__ == "__main__":
    for kind, (task, settings) in KINDS.items():
        folder = Path(sys.argv[1], kind)
        if folder.exists():
            continue
        train.main([*tiny_arguments(task, folder, settings), "--data_dir=/data"])
        strip(folder)
        if task != "constellation":
            model, images = scae_jax.load(folder), scae_jax.data.load("digits").test.images[::50]
            answers = {"presences": model.transform(images), "predictions": model.predict(images)}
            np.savez(folder.with_suffix(".npz"), **answers)
