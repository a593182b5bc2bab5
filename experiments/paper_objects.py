"""Trains the paper's object stage on the parts of a run that has ours, and scores it.

The parts stay as they are, and redraw the same ink. The objects and their losses are those of
configs/mnist_plain.py. Set any of its fields as in --config.steps=1000.
"""

import dataclasses

import numpy as np

import scae_jax
from scae_jax import cli, data


def main(arguments: list[str]) -> None:
    parser = cli.make_parser("experiments.paper_objects", __doc__)
    parser.add_argument("--parts", required=True, help="a run of configs/svhn.py")
    parser.add_argument("--workdir", default="runs/paper_objects", help="default: %(default)s")
    flags, overrides = parser.parse_known_args(arguments)

    model, dataset = scae_jax.load(flags.parts), scae_jax.runs.open_run(flags.parts).task.dataset
    if dataset is None or model.config.task != "whole_scae":
        raise scae_jax.InputError(f"{flags.parts} has no figures. Name a run of configs/svhn.py.")

    def inked(split: data.Split) -> data.Split:
        ink = model.reconstruct(split.images).target
        return dataclasses.replace(split, images=np.rint(255 * ink).astype(np.uint8))

    defaults = ["--config.data.validation_size=0", "--config.evaluation.untrained_baseline=False"]
    defaults += ["--config.model.parts.anchored"]  # As ours are.
    config = cli.load_config("configs/mnist_plain.py", [*defaults, *overrides])
    config.update(init_from=flags.parts, freeze=("part_encoder", "part_decoder"))
    config.data.update(canvas=0, max_shift=0)
    config.evaluation.affine = False
    config.model.parts.update(model.config.model.parts)
    figures = dataclasses.replace(dataset, train=inked(dataset.train), test=inked(dataset.test))
    scae_jax.train(config, flags.workdir, data=figures)


if __name__ == "__main__":
    cli.run_command(main)
