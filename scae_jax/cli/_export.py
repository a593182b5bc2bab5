"""Writes a model as one file: .npz for predict and scae_jax.load, or .onnx for other runtimes."""

from pathlib import Path

import scae_jax
from scae_jax._files.paths import followed, locate
from scae_jax.cli._command import add_trust_flag, make_parser, output_file


def main(arguments: list[str]) -> None:
    parser = make_parser("experiments.export", __doc__)
    parser.add_argument(
        "--workdir", "--model", required=True, help="a run folder, a model file or a shipped model"
    )
    parser.add_argument("--output", default="model.npz", help="ONNX if it ends in .onnx")
    add_trust_flag(parser)
    flags = parser.parse_args(arguments)
    is_onnx = Path(flags.output).suffix.lower() == ".onnx"
    output = output_file(flags.output, replaces="ONNX model" if is_onnx else "model")
    target = followed(output)
    if _is_a_runs_model(target) and followed(locate(flags.workdir)) not in (target, target.parent):
        raise scae_jax.InputError(f"{output} is the model of another run. Name another file.")
    model = scae_jax.load(flags.workdir, trust=flags.trust)
    if not is_onnx:
        print(f"Wrote {output} ({model._stored.write(output) / 1e6:.2f} MB).")
    elif isinstance(model, scae_jax.ScaeModel | scae_jax.ClassifierModel):
        model.export_onnx(output)
        print(f"Wrote {output}, which agrees with the model in onnxruntime.")
    else:
        raise scae_jax.InputError("Only models of images are written as ONNX. Use jax.export.")


def _is_a_runs_model(path: Path) -> bool:
    from scae_jax.runs._record import MODEL, Record  # Late, so that --help answers at once.

    try:
        return path.name == MODEL and bool(Record.read(path.parent))
    except scae_jax.InputError:
        return False
