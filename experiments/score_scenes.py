"""Scores any model of objects on the test scenes of a .npz that has their boxes or masks."""

import argparse

import numpy as np

import scae_jax
from scae_jax.cli import make_parser, run_command


def scores(flags: argparse.Namespace) -> dict[str, float]:
    scenes = scae_jax.data.load(flags.data, full_size=True, label_column="none").test
    rows = dict(zip(scenes.attributes["file"], scenes.attributes["size"], strict=True))
    truths = scae_jax.data.read_annotations(flags.data, rows)
    if truths.keys() != rows.keys():
        raise scae_jax.InputError(f"{flags.data} needs boxes_test or masks_test.")
    found = scae_jax.load(flags.model).detect(scenes.images, several=True)
    cutouts: list[list[scae_jax.extensions.Cutout]] = [[] for _ in rows]
    for image, box, mask in zip(found.image, found.box, found.inside, strict=True):
        cutouts[image].append(scae_jax.extensions.Cutout(box[1::-1], mask, np.empty(0)))
    return scae_jax.extensions.scene_scores(cutouts, found.cluster, [truths[x] for x in rows])


def main(arguments: list[str]) -> None:
    parser = make_parser("experiments.score_scenes", __doc__)
    parser.add_argument("--model", required=True, help="a run folder or an exported model")
    parser.add_argument("--data", required=True, help="the .npz")
    for name, score in scores(parser.parse_args(arguments)).items():
        print(f"{name}: {score:.3f}")


if __name__ == "__main__":
    run_command(main)
