"""Writes a model as one file: .npz for predict and scae_jax.load, or .onnx for other runtimes."""

import scae_jax
from scae_jax.cli._command import add_trust_flag, make_parser, output_file
from scae_jax.cli._replacing import check_replaceable, holds_array


def main(arguments: list[str]) -> None:
    parser = make_parser("experiments.export", __doc__)
    parser.add_argument(
        "--workdir", "--model", required=True, help="a run folder, a model file or a shipped model"
    )
    parser.add_argument("--output", default="model.npz", help="ONNX if it ends in .onnx")
    add_trust_flag(parser)
    flags = parser.parse_args(arguments)
    output = output_file(flags.output)
    model = scae_jax.load(flags.workdir, trust=flags.trust)
    if output.suffix.lower() != ".onnx":
        check_replaceable(output, "a model", lambda contents: holds_array(contents, "about"))
        print(f"Wrote {output} ({model._stored.write(output) / 1e6:.2f} MB).")
    elif isinstance(model, scae_jax.ScaeModel | scae_jax.ClassifierModel):
        model.export_onnx(output)
        print(f"Wrote {output}, which agrees with the model in onnxruntime.")
    else:
        raise scae_jax.InputError("Only models of images are written as ONNX. Use jax.export.")
