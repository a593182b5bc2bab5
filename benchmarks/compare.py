"""Joins the JSON files that benchmarks wrote on several machines into one table and plot."""

import json
import statistics
from pathlib import Path

from scae_jax import InputError
from scae_jax._files.outputs import RESULTS_VERSION, save_figure
from scae_jax.cli import format_table, make_parser, output_file, run_command

Medians = dict[tuple[str, str], float]  # By case and implementation.


def _read(path: Path) -> tuple[str, Medians]:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > RESULTS_VERSION:
            raise InputError(f"{path} is from a newer scae-jax. Upgrade to open it.")
        return str(stored["device"]), {
            (f"{stored['benchmark']}: {row['case']}", row["implementation"]): statistics.median(
                row["seconds"]
            )
            for row in stored["rows"]
            if row["seconds"]
        }
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not what a benchmark writes with --json.") from None


def main(arguments: list[str]) -> None:
    parser = make_parser("benchmarks.compare", __doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--plot", default="comparison.png")
    flags = parser.parse_args(arguments)
    plot = output_file(flags.plot, *flags.files, replaces="figure")

    machines: dict[str, Medians] = {}
    for path in flags.files:
        device, medians = _read(path)
        if medians.keys() & machines.get(device, {}).keys():  # Another run on the same kind.
            device = f"{device} ({path})"
        machines.setdefault(device, {}).update(medians)
    keys = list(dict.fromkeys(key for medians in machines.values() for key in medians))
    if not keys:
        raise InputError("These files hold no timings.")
    table = [
        {"case": key[0], "implementation": key[1]}
        | {
            f"{name}, s": f"{times[key]:.4g}" if key in times else ""
            for name, times in machines.items()
        }
        for key in keys
    ]

    from benchmarks._timings_figure import timings  # Late, so that --help answers at once.

    series = {name: [times.get(key) for key in keys] for name, times in machines.items()}
    save_figure(plot, timings(keys, series))
    print(f"{format_table(table)}\nThe plot is {plot}.")


if __name__ == "__main__":
    run_command(main)
