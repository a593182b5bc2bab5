"""Prints how some data is understood, writes its manifest, and draws a contact sheet of it.

    scae-jax inspect PATH
    scae-jax inspect PATH --config=configs/em_custom.py --config.data.layout=class/group

PATH, which comes first, is short for --config.data.path=PATH. Fields are set as for train.
"""

import itertools
from pathlib import Path

from scae_jax import InputError
from scae_jax._files.atomic import write_text
from scae_jax.cli._command import make_parser, output_file

CONTACT_SHEET, _SHOWN = "contact_sheet.png", 4


def main(arguments: list[str]) -> None:
    parser = make_parser("scae_jax inspect", __doc__)
    parser.add_argument("--config", default="configs/custom.py", help="default: %(default)s")
    parser.add_argument("--data_dir", help="default: $SCAE_DATA_DIR, else the user's cache")
    parser.add_argument("--output", default="contact_sheet.png", help="default: %(default)s")
    parser.add_argument("--manifest", help="the CSV to write; default: beside the contact sheet")
    if arguments and not arguments[0].startswith("-"):
        arguments = [f"--config.data.path={arguments[0]}", *arguments[1:]]
    flags, overrides = parser.parse_known_args(arguments)

    # Imported late, so that --help answers at once.
    from scae_jax._files.outputs import save_figure
    from scae_jax.cli._overrides import read_config
    from scae_jax.data._own.manifest import as_csv
    from scae_jax.plots import contact_sheet
    from scae_jax.plots._names import key_to
    from scae_jax.tasks._images import ImageDataConfig, describe, divide, load_images

    settings = getattr(read_config(flags.config, overrides), "data", None)
    if not isinstance(settings, ImageDataConfig):
        raise InputError(f"{flags.config} reads no images. Choose another --config.")
    source, output = Path(settings.path), Path(flags.output).expanduser()
    if output.suffix.lower() != ".png":
        raise InputError(f"The contact sheet is a PNG file, so name it {output.stem}.png.")
    is_inside = settings.path and output.resolve().parent.is_relative_to(source.resolve())
    if is_inside and output.name != CONTACT_SHEET:
        raise InputError(
            f"{output} would be read as data. Write it elsewhere, or call it {CONTACT_SHEET}."
        )
    output = output_file(flags.output, source, replaces="figure")

    dataset = load_images(settings, flags.data_dir)
    print(describe(settings, dataset), flush=True)
    names = dataset.class_names or range(dataset.num_classes)
    save_figure(output, contact_sheet(divide(settings, dataset), names))
    if dataset.manifest:
        text = as_csv(dataset.manifest)
        manifest = _place_for(text, flags.manifest, output.parent)
        write_text(manifest, text)
        print(*(f"  {line}" for line in text.splitlines()[:_SHOWN]), sep="\n")
        print(f"That begins {manifest}. Edit it and pass --config.data.manifest={manifest}.")
    print(f"Open {output} to see the images as they were read.", *key_to(names))


def _place_for(text: str, given: str | None, folder: Path) -> Path:
    """Another manifest may hold a user's edits, so none is replaced."""

    contents = text.encode(errors="backslashreplace")
    if given is not None:
        return output_file(given, replaces=contents)
    paths = (folder / f"manifest{f'-{n}' * (n > 1)}.csv" for n in itertools.count(1))
    return next(path for path in paths if not path.exists() or path.read_bytes() == contents)
