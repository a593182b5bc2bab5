"""The tables and the curves of docs/recorded-runs.md."""

import itertools
import json
import re
import shlex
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
    "scattered_digits": "Scattered digits",
    "tetrominoes": "A stand-in for Tetrominoes",
    "sprites": "A stand-in for Multi-dSprites",
    "dice_scenes": "Scenes of dice",
    "tinted_mnist": "MNIST on tinted paper",
    "two_digits": "Two digits",
    "ecg5000": "ECG5000",
    "indian_pines": "Indian Pines",
    "eth": "ETH-80",
    "discs": "Discs that differ in brightness, colour, size or a mark",
}
_SCORES = {"lin_match": "LIN-MATCH", "error": "error", "segmentation_error": "segmentation error"}
_OTHER_SCORES = {
    "lin_pred": "LIN-PRED",
    "multi_crop_error": "Error over several crops",
    "affine.lin_match": "affNIST stand-in",
    "nmi": "NMI",
    "ari": "ARI",
    "balanced_accuracy": "Balanced accuracy",
    "f1": "F1",
    "pixel_variance_explained": "Pixel variance explained",
    "scenes.ours.f1": "F1 of finding",
    "scenes.ours.f1_with_class": "F1 with class",
    "scenes.ours.counts": "Counts right",
    "scenes.ours.foreground_ari": "Foreground ARI",
}
_BASELINES = {
    "pixels.lin_match": "k-means on pixels",
    "hog.lin_match": "k-means on HOG",
    "pixels_spectral.lin_match": "spectral clustering on pixels",
    "hog_spectral.lin_match": "spectral clustering on HOG",
    "turned.lin_match": "neighbours at their best angle",
    "untrained.lin_match": "the untrained model",
    "pixels.accuracy": "a linear model on pixels",
    "hog.accuracy": "a linear model on HOG",
    "features.accuracy": "a linear model on the same features",
    "spectrum.accuracy": "an SVM on the spectrum",
    "mean_spectrum.accuracy": "an SVM on the mean spectrum",
    "samples.accuracy": "an SVM on the samples",
    "samples.balanced_accuracy": "balanced accuracy of that SVM",
    "one_object.segmentation_error": "one object for all points",
} | {
    f"scenes.{method}.{name}": f"{_OTHER_SCORES[f'scenes.ours.{name}']} by {words}"
    for method, words in (("blobs", "a threshold"), ("watershed", "a watershed"))
    for name in ("f1", "f1_with_class", "counts", "foreground_ari")
}
_SAMPLES = ("templates",)
_COLUMNS = 3

Recipe = Sequence[RunRecord]  # Its runs differ only in their seeds.


class ResultsPage:
    def __init__(self, docs: Path) -> None:
        self._page, self._pictures = docs / "recorded-runs.md", docs / "pictures"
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
            rows = [
                json.dumps(_summary(runs))
                for runs in itertools.chain(*benchmarks.values())
                # Runs quote only what began from nothing, on a standard set.
                if not re.search(r"--config\.(data\.path|init_from)=", runs[0].recipe)
            ]
            write_text(self._scores, "[\n" + ",\n".join(rows) + "\n]\n")
        output_folder(self._pictures)
        save_figure(self._pictures / "curves.png", _curves(benchmarks))
        print(f"Rewrote the tables in {self._page}.")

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
        "mean": round(statistics.mean(run.results[run.headline] for run in runs), 6),
        "seeds": len(runs),
        "steps": first.results["step"],
        "minutes": round(statistics.mean(run.minutes for run in runs)),
    }


def _table(title: str, recipes: Sequence[Recipe]) -> str:
    cells = [{"Row": str(n), **_cells(runs)} for n, runs in enumerate(recipes, 1)]
    headings = [name for name in cells[0] if any(row[name] for row in cells)]
    rows = [headings, ["---"] * len(headings), *([row[x] for x in headings] for row in cells)]
    flags = [f"`{shlex.join(runs[0].overrides)}`" * bool(runs[0].overrides) for runs in recipes]
    notes = _notes("Flags", flags) + _notes("Baselines", list(map(_baselines, recipes)))
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"\n## {title}\n\n{table}" + f"\n{notes}" * bool(notes)


def _notes(subject: str, texts: Sequence[str]) -> str:
    """Each different text once, with the rows that it belongs to."""
    notes = ""
    for text in filter(None, dict.fromkeys(texts)):
        rows = [str(n) for n, own in enumerate(texts, 1) if own == text]
        which = f" of row{'s' * (len(rows) > 1)} {', '.join(rows)}" * (len(rows) < len(texts))
        notes += f"- {subject}{which}: {text}\n"
    return notes


def _mean(runs: Recipe, name: str) -> float | None:
    values = [flatten_dict(run.results, sep=".").get(name) for run in runs]
    return None if None in values else statistics.mean(values)


def _cells(runs: Recipe) -> dict[str, str]:
    first, scores = runs[0], [run.results[run.headline] for run in runs]
    splits = ", ".join(sorted({run.results["split"] for run in runs} - {"test"}))
    seeds = (f"{run.seed}: {_percent(x)}" for run, x in zip(runs, scores, strict=True))
    cells = {
        "Role": first.role,
        "Config": f"`{_short(first.config)}`",
        "Mean": f"**{_percent(statistics.mean(scores))}**" + f" ({splits})" * bool(splits),
        "By seed": ", ".join(seeds),
        "Steps": f"{first.results['step']:,}",
        "Minutes": str(round(statistics.mean(run.minutes for run in runs)) or "under 1"),
        "Version": ", ".join(sorted({run.version for run in runs})),
    }
    for name, heading in _OTHER_SCORES.items():
        mean = _mean(runs, name)  # A drawing that is worse than the mean image explains under 0.
        cells[heading] = "" if mean is None else _percent(mean) if mean >= 0 else "none"
    objects = _mean(runs, "objects_per_image")
    return cells | {"Objects per image": "" if objects in (None, 1) else f"{objects:.1f}"}


def _baselines(runs: Recipe) -> str:
    """An accuracy is given as an error, as the classifiers' own scores are."""
    return "; ".join(
        f"{words} {_percent(1 - mean if name.endswith('.accuracy') else mean)}"
        for name, words in _BASELINES.items()
        if (mean := _mean(runs, name if "scenes." in name else f"baselines.{name}")) is not None
    )


def _percent(share: float) -> str:
    return f"{100 * share:.{2 if 0 < share < 0.01 else 1}f}"


def _short(recipe: str) -> str:
    return recipe.removeprefix("configs/")


def _label(run: RunRecord, recipes: Sequence[Recipe]) -> str:
    """Its config, and the flags that tell it from the other recipes of that config."""
    siblings = [runs[0].overrides for runs in recipes if runs[0].config == run.config]
    own = [flag for flag in run.overrides if not all(flag in flags for flags in siblings)]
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
