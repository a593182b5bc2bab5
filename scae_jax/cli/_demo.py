"""Clusters 1,000 digits with the MNIST model that ships in the package, and draws what it sees.

It needs no download and no training.
"""

from scae_jax.cli._command import make_parser, output_file


def main(arguments: list[str]) -> None:
    parser = make_parser("scae_jax demo", __doc__)
    parser.add_argument("--output", default="runs/demo.html", help="the page to write")
    output = output_file(parser.parse_args(arguments).output, replaces="demo")

    from scae_jax.cli._demo_page import write_demo  # Late, so that --help answers at once.

    write_demo(output)
