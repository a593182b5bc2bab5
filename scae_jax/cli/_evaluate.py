"""Scores the latest checkpoint of a run, and draws its figures."""

import scae_jax
from scae_jax.cli._command import add_trust_flag, make_parser


def main(arguments: list[str]) -> None:
    parser = make_parser("experiments.evaluate", __doc__)
    parser.add_argument("--workdir", required=True, help="the run folder")
    parser.add_argument("--data_dir", help="only if the data has moved since training")
    parser.add_argument(
        "--split",
        choices=["validation", "test"],
        help="default: validation if the run held one out, else test",
    )
    parser.add_argument(
        "--clusters", type=int, default=0, help="form so many instead, in WORKDIR/clusters_N"
    )
    add_trust_flag(parser)
    flags = parser.parse_args(arguments)  # First, so that --help answers at once.
    scae_jax.runs.evaluate(**vars(flags))
