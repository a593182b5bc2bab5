"""Trains every combination of seeds and settings, and writes a table of scores and costs.

The same command picks up where it stopped. Set fields for all runs as in --config.steps=1000.
"""

from scae_jax.cli._cluster import add_cluster_flags, join_cluster
from scae_jax.cli._command import make_parser


def main(arguments: list[str]) -> int:
    parser = make_parser("experiments.sweep", __doc__)
    parser.add_argument("--config", required=True, help="such as configs/mnist.py[:variant]")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument(
        "--grid",
        nargs="+",
        action="append",
        default=[],
        metavar=("FIELD", "VALUE"),
        help="as in --grid optimizer.learning_rate 1e-3 3e-3; may be repeated",
    )
    parser.add_argument(
        "--row",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "FIELD=VALUE"),
        help="one more row, as in --row quiet model.parts.noise=0 model.objects.noise=0",
    )
    parser.add_argument(
        "--controls", nargs="+", default=[], metavar="VARIANT", help="more rows, such as pooled"
    )
    parser.add_argument("--workdir", default="runs/sweep", help="holds the runs and the tables")
    parser.add_argument("--data_dir", help="default: $SCAE_DATA_DIR, else the user's cache")
    add_cluster_flags(parser)
    flags, overrides = parser.parse_known_args(arguments)
    grid = {field.removeprefix("config."): values for field, *values in flags.grid}
    if not all(grid.values()) or len(grid) < len(flags.grid) or "seed" in grid:
        parser.error("each --grid takes another field, then its values; seeds go in --seeds")
    names = {name for name, *_ in flags.row if name and "=" not in name}
    if len(names - set(flags.controls)) < len(flags.row):
        parser.error("each --row takes another name, then its fields")
    join_cluster(flags)

    from scae_jax.cli._sweep_runs import run_sweep  # Late, so that --help answers at once.

    return run_sweep(flags, overrides, grid)
