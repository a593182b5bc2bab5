"""Makes the tables and the curves of docs/recorded-runs.md from the records in a checkout.

With --add, it first keeps a record of a finished run: its command, its scores and its curve.
"""

from pathlib import Path

from scae_jax.cli import make_parser, run_command


def main(arguments: list[str]) -> None:
    parser = make_parser("experiments.results", __doc__)
    parser.add_argument("--docs", type=Path, default=Path("docs"), help="holds recorded-runs.md")
    parser.add_argument("--add", nargs="+", default=[], metavar="WORKDIR", help="finished runs")
    parser.add_argument("--config", help="the config file that those runs were trained from")
    parser.add_argument("--role", choices=["paper", "extension", "control"], help="of those runs")
    parser.add_argument("--samples", action="store_true", help="also draws the shipped model")
    flags = parser.parse_args(arguments)
    if flags.add and not (flags.config and flags.role):
        parser.error("--add needs --config and --role")

    # Imported late, so that --help answers at once.
    from experiments._results_page import ResultsPage
    from experiments._run_records import RunRecord

    page = ResultsPage(flags.docs)
    for record in [RunRecord.of(folder, flags.config, flags.role) for folder in flags.add]:
        record.write(page.records_folder)
    page.rewrite()
    if flags.samples:
        page.draw_samples()


if __name__ == "__main__":
    run_command(main)
