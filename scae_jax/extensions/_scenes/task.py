"""Our objects, learned from scenes: each scene is taken apart, and the rest is as for one."""

import copy
import dataclasses
import functools
import itertools
from typing import Any

import numpy as np

from scae_jax import InputError
from scae_jax.data import Annotation, Split, read_annotations, sample_rows
from scae_jax.extensions._scenes.scenery import fit_scenery, scenes_of
from scae_jax.extensions._scenes.scores import matches, scene_scores
from scae_jax.extensions._scenes.separation import Cutout, Separator
from scae_jax.extensions._wholes.task import WholeScaeRunConfig, WholeScaeTask
from scae_jax.tasks import Report
from scae_jax.training import Devices, Params

_MOST_PIECES, _MOST_VIEWS, _ENOUGH_LONE, _SHOWN = 10_000, 100_000, 2000, 6
_BASELINES = {"blobs": "a threshold", "watershed": "a threshold with a watershed"}
_SCORES = {
    "f1": ("F1", "Of finding objects: boxes match if they overlap by half of their union."),
    "f1_with_class": ("F1 with class", "The same, if the cluster must match the class too."),
    "classes": ("classes", "The share of the matched objects whose cluster matches their class."),
    "counts": ("counts", "The share of the scenes in which the number of objects is right."),
    "foreground_ari": ("ARI", "How well the objects' pixels are grouped, in scenes of several."),
}


class MultiObjectTask(WholeScaeTask):
    model_class, unit = "scae_jax:SceneModel", "objects"
    cure_for_chance = "See in the report whether the scenes are taken apart rightly."

    def __init__(self, config: WholeScaeRunConfig, source: Any, devices: Devices) -> None:
        super().__init__(config, source, devices)
        self.splits.train = self.splits.train.at_most(_MOST_VIEWS // len(self._views))

    def prepare_splits(self) -> None:
        """From here on, the splits hold objects. Only held-out ones have labels."""
        if not self.config.data.full_size:
            raise InputError("Scenes are read with data.full_size. Leave it true.")
        self._scenes, measures = copy.copy(self.splits), self.config.model.scenes
        scenery = fit_scenery(scenes_of(self._shuffled), measures, _MOST_PIECES)
        if scenery is None:
            raise InputError(
                "Too few separate objects stand out from the background of these images. Add "
                "images, or give the objects' length in pixels with model.scenes.size."
            )
        self.scenery = scenery = self.devices.agreed(scenery)
        self._separator, self._size = Separator(scenery._asdict(), measures), float(scenery.size)
        self._found: dict[int, tuple[Split, list[list[Cutout]]]] = {}
        classes = {x for truth in self._truths.values() for x in truth.classes}
        self.splits.class_names = sorted(classes, key=lambda x: (isinstance(x, str), x))
        self.facts["object_side"] = self._separator.side
        self.splits.change(self._objects)

    @functools.cached_property
    def _shuffled(self) -> Split:
        return self._scenes.train.take(sample_rows(*[len(self._scenes.train)] * 2))

    @functools.cached_property
    def _truths(self) -> dict[str, Annotation]:
        dataset, config = self._scenes.dataset, self.config.data
        splits = (x.attributes for x in (dataset.train, dataset.validation, dataset.test) if x)
        rows = (zip(x["file"], x["size"], strict=True) for x in splits if "size" in x)
        path = config.annotations or config.path
        truths = read_annotations(path, dict(itertools.chain(*rows))) if path else {}
        if config.annotations and not truths:
            raise InputError(f"{path} has no boxes or masks for these images, or does not exist.")
        return truths

    def _objects(self, scenes: Split) -> Split:
        labels = None
        if scenes is self._scenes.train and not self._found:
            self._found[0] = scenes, []
            scenes, most = self._shuffled, min(_MOST_PIECES, self.config.model.objects.examples)
            for lone in True, False:  # Objects are learned from lone ones, if there are enough.
                found = []
                for own in self._separator(scenes_of(scenes), lone):
                    found.append(own)
                    if (count := sum(map(len, found))) >= most:
                        break
                if count >= min(most, _ENOUGH_LONE):
                    break
        else:
            scenes, found = self._taken_apart(scenes)
            numbers = {name: n for n, name in enumerate(self.splits.class_names)}
            labels = np.full(sum(map(len, found)), -1, np.int32)
            firsts = np.cumsum([0, *map(len, found)])
            for first, own, truth in zip(firsts, found, self._truths_of(scenes), strict=False):
                for ours, true in matches(own, truth) if truth.classes else ():
                    labels[first + ours] = numbers[truth.classes[true]]
            labels = labels if labels.max(initial=-1) >= 0 else None
        files = np.repeat(self._names(scenes)[: len(found)], list(map(len, found)))
        objects = Split(self._pictures(found), labels, {"file": files}, None, scenes.is_negative)
        if not len(objects):
            raise InputError(f"No object was found in {len(scenes):,} scenes. Hold out more.")
        return objects.labelled()

    def _taken_apart(self, scenes: Split) -> tuple[Split, list[list[Cutout]]]:
        """The annotated ones, if any is."""
        if id(scenes) not in self._found:
            is_known = np.isin(self._names(scenes), list(self._truths))
            some = scenes.take(is_known) if is_known.any() else scenes
            some = some.at_most(self.config.evaluation.max_examples)
            self._found[id(scenes)] = some, list(self._separator(scenes_of(some)))
        return self._found[id(scenes)]

    def _names(self, scenes: Split) -> np.ndarray:
        return scenes.attributes.get("file", np.full(len(scenes), ""))

    def _truths_of(self, scenes: Split) -> list[Annotation]:
        return [self._truths[x] for x in self._names(scenes) if x in self._truths]

    def _pictures(self, found: list[list[Cutout]]) -> np.ndarray:
        return self._separator.pictures(itertools.chain(*found), self._scenes.train.images.shape[3])

    def report(self, params: Params, split: str | None = None) -> Report:
        from scae_jax import plots

        report, (split, held) = super().report(params, split), self._scenes.held_out(split)
        (scenes, found), solved = self._taken_apart(held), self.solved(params, self.splits.train)

        def clusters_of(found: list[list[Cutout]]) -> np.ndarray:
            objects = Split(self._pictures(found))
            return self.encode(solved, objects)["posterior"].argmax(1) if objects else np.empty(0)

        clusters, size = clusters_of(found), self._size
        summary = [
            f"{len(scenes):,} {split} scenes hold {len(clusters):,} objects, of up to about "
            f"{size:.0f} pixels."
        ]
        verdict = [f"Object by object: {report.verdict[0]}"]
        if truths := self._truths_of(scenes):
            scores = {"ours": scene_scores(found, clusters, truths)}
            for name in _BASELINES:
                other = [self._separator.baseline(x, name != "blobs") for x in scenes_of(scenes)]
                scores[name] = scene_scores(other, clusters_of(other), truths)
            for name, own in scores.items():
                listed = ", ".join(f"{x[0]} {own[k]:.3f}" for k, x in _SCORES.items() if k in own)
                summary.append(f"By {_BASELINES.get(name, 'this model')}: {listed}.")
            best = max(_BASELINES, key=lambda name: scores[name]["f1"])
            ours, theirs = scores["ours"]["f1"], scores[best]["f1"]
            standing = "above" if ours > theirs else "NOT ABOVE"
            verdict[:0] = [
                f"In finding objects, F1 is {ours:.3f}: {standing} the {theirs:.3f} of "
                f"{_BASELINES[best]}, on {len(scenes):,} scenes."
            ]
            report.results["scenes"] = scores
        verdict += self._scenes.leaks(split, scenes)
        report.results.update(verdict=verdict, object_size=size)
        names, shown = (
            iter(clusters),
            scenes_of(Split(scenes.shown[:_SHOWN], None, scenes.attributes)),
        )
        rows = [
            (
                scene,
                [(next(names), x.box, x.inside, abs(scenes.is_negative - x.picture)) for x in own],
            )
            for scene, own in zip(shown, found, strict=False)
        ]
        return dataclasses.replace(
            report,
            summary=[*summary, "Object by object:", *report.summary],
            figures=itertools.chain([("scenes", plots.scenes(rows))], report.figures),
            verdict=verdict,
            definitions={**dict(_SCORES.values() if truths else ()), **report.definitions},
        )
