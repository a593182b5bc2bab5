"""Times one model's predictions by the command, Python, an estimator and ONNX.

The models are those of the recipes for users' images, after a few steps on the shipped digits.
"From nothing" is a whole process with empty caches, "with caches" the next one, and "again" a
second call in that process, if the first was quick. ONNX has one thread.
"""

import itertools
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import _predict_calls
from benchmarks._child import in_a_child, timed_python
from benchmarks._results import describe_machine, positive_integer, results_file
from scae_jax._files.outputs import write_json
from scae_jax.cli import format_table, make_parser, run_command

_ESTIMATORS = {"custom": "ScaeClusterer", "em_custom": "EmCapsuleClassifier"}
_INTERFACES = ("command", "Python", "estimator", "ONNX")
_STEPS, _TRAINING_IMAGES = 2, 200


def _store(recipe: str, folder: Path, counts: list[int]) -> None:
    import scae_jax

    digits = scae_jax.data.load("digits").train
    few = digits.at_most(_TRAINING_IMAGES)
    estimator = getattr(scae_jax, _ESTIMATORS[recipe])(steps=_STEPS).fit(few.images, few.labels)
    (folder / "estimator.pickle").write_bytes(pickle.dumps(estimator))
    estimator.model_.save(folder / "model.npz")
    estimator.model_.export_onnx(folder / "model.onnx")
    for count in counts:
        np.save(folder / f"{count}.npy", digits.images[np.arange(count) % len(digits)])


def _seconds(interface: str, folder: Path, count: int, caches: Path) -> tuple[float, float | None]:
    """Of a process that predicts once, and of a second call in it."""
    images = folder / f"{count}.npy"
    if interface == "command":
        flags = {"model": folder / "model.npz", "input": images, "output": folder / "found.csv"}
        words = ["-m", "scae_jax", "predict", *(f"--{name}={x}" for name, x in flags.items())]
        return timed_python(words, caches)[0], None
    whole, output = timed_python([_predict_calls.__file__, interface, folder, images], caches)
    return (whole - float(output), float(output)) if output else (whole, None)


def main(arguments: list[str]) -> None:
    parser = make_parser("benchmarks.predict", __doc__)
    parser.add_argument("--recipes", nargs="+", choices=_ESTIMATORS, default=list(_ESTIMATORS))
    parser.add_argument("--interfaces", nargs="+", choices=_INTERFACES, default=_INTERFACES)
    parser.add_argument("--images", type=positive_integer, nargs="+", default=[1, 100, 100_000])
    parser.add_argument("--json", type=results_file, help="also saves the results here")
    flags = parser.parse_args(arguments)

    rows = []
    for recipe in flags.recipes:
        with tempfile.TemporaryDirectory() as name:
            in_a_child(_store, recipe, folder := Path(name), flags.images)
            for interface, count in itertools.product(flags.interfaces, sorted(flags.images)):
                run = interface, folder, count, folder / interface
                row = {"recipe": recipe, "interface": interface, "images": count}
                row["from nothing"] = _seconds(*run)[0] if count == min(flags.images) else None
                row["with caches"], row["again"] = _seconds(*run)
                rows.append(row)
                print(*map(_cell, row.values()), sep="\t", file=sys.stderr, flush=True)
    machine = in_a_child(describe_machine)
    print(f"predict on {machine['device']}, jax {machine['jax']}, in seconds")
    print(format_table([{name: _cell(x) for name, x in row.items()} for row in rows]))
    if flags.json:
        write_json(flags.json, {**machine, "rows": rows})


def _cell(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value or "")


if __name__ == "__main__":
    run_command(main)
