"""Writes a CSV with each image's file, its cluster or class, and a confidence from 0 to 1.

Images are scaled and converted to what the model takes.
"""

from pathlib import Path

from experiments._command import make_parser, output_file, run_command


def main(arguments: list[str]) -> None:
    parser = make_parser("experiments.predict", __doc__)
    parser.add_argument("--model", required=True, help="a run folder or an exported model")
    parser.add_argument("--input", required=True, help="a folder, an image, a .csv, .npy or .npz")
    parser.add_argument("--output", default="predictions.csv")
    parser.add_argument("--skip_corrupt", action="store_true", help="leave out unreadable images")
    parser.add_argument(
        "--invert",
        choices=["auto", "yes", "no"],
        default="auto",
        help="auto inverts dark-on-light images for a model that learned light on dark",
    )
    flags = parser.parse_args(arguments)
    source = Path(flags.input).expanduser()
    output = output_file(flags.output, source, Path(flags.model).expanduser())

    from experiments._predictions import write_predictions  # Late, so that --help answers at once.

    write_predictions(flags.model, source, output, flags.invert, flags.skip_corrupt)


if __name__ == "__main__":
    run_command(main)
