"""Trains the runs of one of the papers' tables, and writes their scores beside the published ones.

It first says what that will cost. The same command picks up where it stopped.
Set fields for all runs as in --config.steps=1000.
"""

from pathlib import Path

from experiments._published import TABLES
from scae_jax.cli import make_parser, run_command


def main(arguments: list[str]) -> int:
    parser = make_parser("experiments.tables", __doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--workdir", help="holds the runs and the table; default: runs/TABLE")
    parser.add_argument("--data_dir", help="default: $SCAE_DATA_DIR, else the user's cache")
    parser.add_argument("--affnist", type=Path, help="the real affNIST's test.mat, for scae_2")
    cost = parser.add_mutually_exclusive_group()
    cost.add_argument("--cost", action="store_true", help="only says what it would cost")
    cost.add_argument("--untimed", action="store_true", help="starts at once, as many hosts must")
    flags, overrides = parser.parse_known_args(arguments)
    if flags.affnist and flags.table != "scae_2":
        parser.error("only scae_2 is scored on --affnist")

    from experiments._table_runs import run_table  # Late, so that --help answers at once.

    return run_table(flags, overrides)


if __name__ == "__main__":
    run_command(main)
