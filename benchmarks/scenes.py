"""Times `detect` on scenes, and on scenes of ten and a hundred times their pixels and objects."""

import time

import numpy as np

import scae_jax
from scae_jax.cli import format_table, make_parser, run_command


def main(arguments: list[str]) -> None:
    parser = make_parser("benchmarks.scenes", __doc__)
    parser.add_argument("--model", required=True, help="a run of multi_object.py")
    parser.add_argument("--data", required=True, help="a .npz whose x_test has 100 scenes or more")
    flags = parser.parse_args(arguments)
    model, scenes = scae_jax.load(flags.model), np.load(flags.data)["x_test"][:100]
    rows = []
    for down, across in (1, 1), (2, 5), (10, 10):
        tiles = scenes.reshape(-1, down, across, *scenes.shape[1:]).swapaxes(2, 3)
        joined = tiles.reshape(len(tiles), down * scenes.shape[1], -1, *scenes.shape[3:])
        model.detect(joined)  # It compiles.
        start, found = time.perf_counter(), model.detect(joined)
        each = 1000 * (time.perf_counter() - start) / len(joined)
        size = "x".join(map(str, joined.shape[1:3]))
        objects = f"{len(found) / len(joined):.1f}"
        rows.append({"Pixels": size, "Objects": objects, "Milliseconds a scene": f"{each:,.0f}"})
    print(format_table(rows))


if __name__ == "__main__":
    run_command(main)
