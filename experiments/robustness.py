"""Robustness curves of trained classifiers under FGSM and BIM, untargeted and targeted.

Attacks use each model's own gradients, on pixels in 0..1. With --transfer_from, the models are
also scored on examples made with that other model, such as a second CNN.
"""

from scae_jax.cli import make_parser, output_file, output_folder, run_command


def main(arguments: list[str]) -> None:
    parser = make_parser("experiments.robustness", __doc__)
    parser.add_argument("--workdir", nargs="+", required=True, help="the runs to attack")
    parser.add_argument("--transfer_from", help="a run on the same data")
    parser.add_argument("--output", default="runs/robustness", help="folder for the results")
    parser.add_argument("--data_dir", help="only if the data has moved since training")
    parser.add_argument("--examples", type=int, default=1024, help="test images")
    parser.add_argument("--points", type=int, default=5, help="epsilons above 0")
    parser.add_argument(
        "--largest_epsilon", type=float, default=0.5, help="targeted attacks go half as far"
    )
    parser.add_argument("--bim_steps", type=int, default=10)
    parser.add_argument(
        "--loss",
        choices=("cross_entropy", "training"),
        default="cross_entropy",
        help="what attacks follow; `training` is each model's own loss at its last step",
    )
    flags = parser.parse_args(arguments)
    if min(flags.examples, flags.points, flags.bim_steps) < 1:
        parser.error("--examples, --points and --bim_steps need a whole number of at least 1")
    if not 0 < flags.largest_epsilon <= 1:
        parser.error("--largest_epsilon must be above 0, and at most 1")

    from experiments import _robustness_curves as curves  # Late, so that --help answers at once.

    budget = curves.Budget(
        flags.examples, flags.points, flags.bim_steps, flags.largest_epsilon, flags.loss
    )
    output = output_folder(flags.output)
    output_file(output / "robustness.json", replaces="results")
    output_file(output / "robustness.png", replaces="figure")
    curves.measure(flags.workdir, flags.transfer_from, flags.data_dir, budget, output)


if __name__ == "__main__":
    run_command(main)
