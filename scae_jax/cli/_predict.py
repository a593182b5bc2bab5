"""Writes a CSV with each image's file, its cluster or class, and a confidence from 0 to 1.

Each image is prepared as those in training were, whatever lies beside it. For images of several
objects, it lists their clusters and counts. For a scene of spectral bands, each row is a pixel, and
a PNG beside the CSV holds the map of classes; --output=map.png writes that alone.
"""

from pathlib import Path

from scae_jax import InputError
from scae_jax._files.paths import followed, locate
from scae_jax.cli._command import add_trust_flag, make_parser, output_file, output_folder

_READING = {
    "include": "read only the files that match these patterns, with commas between them",
    "exclude": "leave out the files that match these patterns",
    "image_column": "the column or columns of a table, or the array of a .npz, with the examples",
    "headings": "yes or no: whether a table's first row holds headings, if they are numbers",
    "label_column": "in a table of pixels without headings, the number of a column to pass over",
    "shape": "an array's axes, such as HW or NCHW, or the size of a row's image, such as 20x30",
    "no_data": "values that mean not measured, such as -9999, besides those of training",
    "value_range": "black and white, such as 0..4095; by default, as in training",
}


def main(arguments: list[str]) -> None:
    parser = make_parser("scae_jax predict", __doc__)
    parser.add_argument("--model", required=True, help="a run folder or an exported model")
    parser.add_argument(
        "--input", required=True, help="a folder, image, table, array, .wav or scene"
    )
    parser.add_argument("--output", default="predictions.csv")
    parser.add_argument(
        "--details", help="a .npz to write too, with presences, poses and the owner of each pixel"
    )
    parser.add_argument(
        "--objects", help="a .csv or COCO .json to write too, with each object's pose, box and mask"
    )
    parser.add_argument("--pictures", help="a folder for the images with their objects outlined")
    parser.add_argument("--skip_corrupt", action="store_true", help="leave out unreadable images")
    parser.add_argument(
        "--invert",
        choices=["auto", "yes", "no"],
        default="auto",
        help="whether to use negatives; auto does as the model does",
    )
    for field, meaning in _READING.items():
        parser.add_argument(f"--{field}", default="", help=meaning)
    add_trust_flag(parser)
    flags = parser.parse_args(arguments)
    source = Path(flags.input).expanduser()
    inputs = source, Path(flags.model).expanduser()
    named = [followed(locate(x)) for x in (flags.output, flags.details, flags.objects) if x]
    if twice := [path for path in named if named.count(path) > 1]:
        raise InputError(f"Two of --output, --details and --objects name {twice[0]}. Change one.")
    is_map = Path(flags.output).suffix.lower() == ".png"
    output = output_file(flags.output, *inputs, replaces="map" if is_map else "predictions")
    details = output_file(flags.details, *inputs, replaces="details") if flags.details else None
    objects = output_file(flags.objects, *inputs, replaces="objects") if flags.objects else None

    from scae_jax.cli._predictions import write_predictions  # Late, so that --help answers at once.

    fields = {field: getattr(flags, field) for field in (*_READING, "skip_corrupt")}
    pictures = output_folder(flags.pictures) if flags.pictures else None
    files = source, output, details, objects, pictures
    write_predictions(flags.model, flags.trust, *files, flags.invert, **fields)
