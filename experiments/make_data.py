"""Writes the sets of docs/results.md that are drawn or derived from others, as .npz files."""

from pathlib import Path

from scae_jax.cli import make_parser, run_command


def main(arguments: list[str]) -> None:
    parser = make_parser("experiments.make_data", __doc__)
    parser.add_argument("--output", type=Path, default=Path("data"), help="a folder")
    parser.add_argument("--data_dir", help="default: $SCAE_DATA_DIR, else the user's cache")
    flags = parser.parse_args(arguments)

    from experiments._derived_sets import write_sets  # Late, so that --help answers at once.

    write_sets(flags.output, flags.data_dir)


if __name__ == "__main__":
    run_command(main)
