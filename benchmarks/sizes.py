"""Trains the recipes for users' images on data of unusual sizes, for their time and memory.

Each case is a short run on noise, from reading the file to the report, in a process of its own.
"""

import contextlib
import io
import itertools
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks._child import in_a_child, peak_host_bytes
from benchmarks._results import describe_machine, positive_integer
from scae_jax.cli import format_table, make_parser, run_command

_CASES = {  # An image's shape, and the number of classes.
    "usual": ((32, 32, 3), 10),
    "classes": ((32, 32, 3), 100),
    "large": ((128, 128, 3), 10),
    "signals": ((1, 512, 1), 10),
    "channels": ((32, 32, 8), 10),
}
_RECIPES = ("custom", "em_custom")


def main(arguments: list[str]) -> None:
    parser = make_parser("benchmarks.sizes", __doc__)
    parser.add_argument("--cases", nargs="+", choices=list(_CASES), default=list(_CASES))
    parser.add_argument("--recipes", nargs="+", choices=_RECIPES, default=_RECIPES)
    parser.add_argument("--images", type=positive_integer, default=2000)
    parser.add_argument("--steps", type=positive_integer, default=60)
    flags = parser.parse_args(arguments)

    rows = [
        in_a_child(_run, recipe, *_CASES[case], flags.images, flags.steps)
        for case, recipe in itertools.product(flags.cases, flags.recipes)
    ]
    machine = in_a_child(describe_machine)
    print(f"sizes on {machine['device']}, jax {machine['jax']}")
    print(format_table(rows))


def _run(
    recipe: str, shape: tuple[int, ...], classes: int, count: int, steps: int
) -> dict[str, str]:
    import scae_jax

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        path, workdir = Path(folder, "noise.npz"), Path(folder, "run")
        images = np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)
        np.savez(path, images=images, labels=np.arange(count) % classes)
        config = scae_jax.configs.get(recipe)
        config.update(steps=steps, log_every=max(1, steps // 6), eval_every=0)
        config.data.update(path=str(path), image_size=shape[0] * (shape[0] == shape[1]))
        start = perf_counter()
        trained = scae_jax.train(config, workdir)
        whole, rows = perf_counter() - start, scae_jax.runs.summarize(workdir).metrics
    step = np.median([row["seconds_per_step"] for row in rows if "seconds_per_step" in row])
    assert isinstance(trained, scae_jax.ScaeModel | scae_jax.ClassifierModel)
    return {
        "recipe": f"{recipe}.py",
        "images": "x".join(map(str, trained.image_shape)),
        "classes": str(classes),
        "a step, s": f"{step:.3f}",
        "all else, s": f"{whole - steps * step:.0f}",
        "peak GB": f"{peak_host_bytes() / 1e9:.1f}",
    }


if __name__ == "__main__":
    run_command(main)
