"""The table and the pictures of docs/results.md."""

import itertools
import json
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from flax.traverse_util import flatten_dict
from matplotlib.figure import Figure

import scae_jax
from experiments._run_records import RunRecord
from scae_jax import InputError
from scae_jax.cli import output_folder, save_figure, write_text

_TABLE = re.compile(r"(?<=<!-- table -->\n).*?(?=<!-- end -->)", re.DOTALL)
_ROLES = ("paper", "extension", "control")
_DATA = {
    "mnist": "MNIST",
    "svhn": "SVHN",
    "cifar10": "CIFAR-10",
    "gtsrb8": "Traffic signs",
    "smallnorb": "smallNORB",
    "smallnorb_left": "smallNORB, left camera",
    "smallnorb_2000": "smallNORB, 2,000 left images",
    "turned_mnist": "MNIST at any angle",
    "long_tail": "MNIST with a long tail",
    "eth80": "ETH-80",
    "tinted_mnist": "MNIST on tinted paper",
    "two_digits": "Two digits",
    "ecg5000": "ECG5000",
    "indian_pines": "Indian Pines",
    "eth": "ETH-80",
    "discs": "Discs that differ in brightness, colour, size or a mark",
}
_SCORES = {"lin_match": "LIN-MATCH", "error": "error", "segmentation_error": "segmentation error"}
_BESIDE = {
    "lin_pred": "LIN-PRED",
    "multi_crop_error": "several crops",
    "affine.lin_match": "affNIST stand-in",
    "nmi": "NMI",
    "ari": "ARI",
    "baselines.pixels.lin_match": "k-means on pixels",
    "baselines.hog.lin_match": "k-means on HOG",
    "baselines.pixels_spectral.lin_match": "spectral clustering on pixels",
    "baselines.hog_spectral.lin_match": "spectral clustering on HOG",
    "baselines.turned.lin_match": "neighbours at their best angle",
    "baselines.pixels.accuracy": "accuracy of a linear model on pixels",
    "baselines.hog.accuracy": "on HOG",
    "baselines.samples.accuracy": "accuracy of an SVM on the samples",
    "baselines.spectrum.accuracy": "on the spectrum",
    "baselines.mean_spectrum.accuracy": "accuracy of an SVM on the mean spectrum",
    "baselines.features.accuracy": "accuracy of a linear model on the same features",
    "balanced_accuracy": "our balanced accuracy",
    "baselines.samples.balanced_accuracy": "that of the SVM on the samples",
    "f1": "F1",
    "baselines.untrained.lin_match": "untrained",
    "baselines.one_object.segmentation_error": "one object",
    "pixel_variance_explained": "pixel variance explained",
}
_HEADINGS = (
    "Role",
    "Config",
    "Version",
    "Steps",
    "Minutes",
    "Mean, %",
    "Seeds: each, %",
    "Beside it, %",
)
_SAMPLES = ("templates",)
_COLUMNS = 3

Recipe = Sequence[RunRecord]  # Its runs differ only in their seeds.


class ResultsPage:
    def __init__(self, docs: Path) -> None:
        self._page, self._pictures = docs / "results.md", docs / "pictures"
        self._scores = docs.parent / "scae_jax/runs/shipped/scores.json"  # Runs quote them.
        self.records_folder = docs / "records"
        self._text = self._page.read_text(encoding="utf-8") if self._page.is_file() else ""
        if not _TABLE.search(self._text):
            raise InputError(
                f"{self._page} needs the lines <!-- table --> and <!-- end -->. Run this in a "
                "checkout, or give --docs."
            )

    def rewrite(self) -> None:
        benchmarks = self._benchmarks()
        tables = "".join(_table(title, recipes) for title, recipes in benchmarks.items())
        write_text(self._page, _TABLE.sub(lambda _: f"{tables}\n", self._text))
        if self._scores.parent.is_dir():
            rows = [json.dumps(_summary(runs)) for runs in itertools.chain(*benchmarks.values())]
            write_text(self._scores, "[\n" + ",\n".join(rows) + "\n]\n")
        output_folder(self._pictures)
        save_figure(self._pictures / "curves.png", _curves(benchmarks))
        print(f"Rewrote the table in {self._page}.")

    def draw_samples(self) -> None:
        digits = scae_jax.data.load("digits").test
        for name, figure in scae_jax.load("mnist").figures(digits.images, digits.labels).items():
            if name in _SAMPLES:
                save_figure(self._pictures / f"{name}.png", figure)

    def _benchmarks(self) -> dict[str, list[Recipe]]:
        def place(run: RunRecord) -> tuple[str, int, str]:
            title = f"{_DATA.get(run.data, run.data.capitalize())}: {_SCORES[run.headline]}"
            return title, _ROLES.index(run.role), run.recipe

        runs = map(RunRecord.read, self.records_folder.glob("*.json"))
        benchmarks: dict[str, list[Recipe]] = {}
        ordered = sorted(runs, key=lambda run: (place(run), run.seed))
        for (title, *_), recipe in itertools.groupby(ordered, place):
            benchmarks.setdefault(title, []).append(list(recipe))
        return benchmarks


def _summary(runs: Recipe) -> dict[str, object]:
    first = runs[0]
    return {
        "config": first.config,
        "flags": first.overrides,
        "task": scae_jax.configs.get(first.config).task,
        "data": first.data,
        "role": first.role,
        "score": _SCORES[first.headline],
        "mean": round(statistics.mean(run.results[run.headline] for run in runs), 4),
        "seeds": len(runs),
        "steps": first.results["step"],
        "minutes": round(statistics.mean(run.minutes for run in runs)),
    }


def _table(title: str, recipes: Sequence[Recipe]) -> str:
    rows = [_HEADINGS, ["---"] * len(_HEADINGS), *map(_cells, recipes)]
    return f"\n### {title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _cells(runs: Recipe) -> list[str]:
    first, scores = runs[0], [run.results[run.headline] for run in runs]
    results = [flatten_dict(run.results, sep=".") for run in runs]
    shared = {
        name: statistics.mean(result[name] for result in results)
        for name in (*_BESIDE, "objects_per_image")
        if all(result.get(name) is not None for result in results)
    }
    beside = [  # Votes that are worse than the mean pose explain a negative share.
        f"{_BESIDE[name]} {_percent(x) if x >= 0 else 'none'}"
        for name, x in shared.items()
        if name in _BESIDE
    ]
    if shared.get("objects_per_image", 1) != 1:
        beside.append(f"{shared['objects_per_image']:.1f} objects an image")
    splits = sorted({run.results["split"] for run in runs} - {"test"})
    spread = [f"{_percent(min(scores))} to {_percent(max(scores))}"] * (len(runs) > 1)
    remarks = ", ".join(spread + splits)
    return [
        first.role,
        f"`{_short(first.recipe)}`",
        ", ".join(sorted({run.version for run in runs})),
        f"{first.results['step']:,}",
        str(round(statistics.mean(run.minutes for run in runs)) or "under 1"),
        f"**{_percent(statistics.mean(scores))}**" + f" ({remarks})" * bool(remarks),
        ", ".join(f"{run.seed}: {_percent(x)}" for run, x in zip(runs, scores, strict=True)),
        "; ".join(beside),
    ]


def _percent(share: float) -> str:
    return f"{100 * share:.{2 if 0 < share < 0.01 else 1}f}"


def _short(recipe: str) -> str:
    return recipe.removeprefix("configs/")


def _label(run: RunRecord, recipes: Sequence[Recipe]) -> str:
    """Its config, and the flags that tell it from the other recipes of that config."""
    rivals = [runs[0].overrides for runs in recipes if runs[0].config == run.config]
    own = [flag for flag in run.overrides if not all(flag in flags for flags in rivals)]
    return " ".join([_short(run.config), *(flag.removeprefix("--config.") for flag in own)])


def _curves(benchmarks: dict[str, list[Recipe]]) -> Figure:
    drawn = {
        title: with_curves
        for title, recipes in benchmarks.items()
        if (with_curves := [runs for runs in recipes if any(run.curve for run in runs)])
    }
    lines = max(1, -(-len(drawn) // _COLUMNS))
    figure = Figure((4.2 * _COLUMNS, 4 * lines), layout="constrained")
    for position, (title, recipes) in enumerate(drawn.items(), 1):
        axes = figure.add_subplot(lines, _COLUMNS, position, title=f"{title}, %", xlabel="Step")
        for color, runs in enumerate(recipes):
            for n, run in enumerate(run for run in runs if run.curve):
                steps, scores = zip(*run.curve, strict=True)
                label = None if n else _label(run, recipes)
                axes.plot(steps, [100 * x for x in scores], f"C{color}.-", label=label, lw=1)
        axes.legend(fontsize="x-small", loc="upper center", bbox_to_anchor=(0.5, -0.2))
    return figure
