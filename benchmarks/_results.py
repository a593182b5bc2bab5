"""A benchmark's rows, as a table and as JSON."""

import argparse
import dataclasses
import itertools
import platform
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scae_jax._files.outputs import write_json
from scae_jax.cli import format_table, output_file

DISAGREES = "disagrees with the reference"


@dataclasses.dataclass
class Row:
    case: str
    implementation: str
    seconds: list[float] = dataclasses.field(default_factory=list)
    compile_seconds: float | None = None
    megabytes: float | None = None
    floor_seconds: float | None = None
    problem: str | None = None  # Why it was not timed.

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def results_file(name: str) -> Path:
    return output_file(name, replaces="results")


def add_common_flags(parser: argparse.ArgumentParser, repeats: int) -> None:
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="one tiny case")
    size.add_argument("--full", action="store_true", help="a grid of cases, for an accelerator")
    parser.add_argument(
        "--implementations",
        nargs="+",
        help="reference, xla, cpu, gpu or tpu (default: those that suit)",
    )
    parser.add_argument("--devices", type=positive_integer, nargs="+", help="how many to use")
    parser.add_argument("--repeats", type=positive_integer, default=repeats)
    parser.add_argument("--json", type=results_file, help="also saves the results here")


def apply_preset(flags: argparse.Namespace, **presets: dict[str, Any]) -> None:
    """Fills the flags that were not given from `quick` or `full`, and then from `usual`."""
    chosen = "quick" if flags.quick else "full" if flags.full else "usual"
    for name, value in (presets["usual"] | presets[chosen]).items():
        if getattr(flags, name) is None:
            setattr(flags, name, value)


def describe_machine() -> dict[str, Any]:
    import jax

    from scae_jax.kernels.cpu.native.call import usable_cores

    device = jax.local_devices()[0]
    name = device.device_kind
    if device.platform == "cpu":
        info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
        models = (
            line.partition(":")[2].strip() for line in info.splitlines() if "model name" in line
        )
        name = f"{next(models, platform.machine())}, {usable_cores()} cores"
    count = jax.local_device_count()
    return {"device": name, "platform": device.platform, "count": count, "jax": jax.__version__}


def failure(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"


def present(
    benchmark: str,
    rows: Sequence[Row],
    machine: dict[str, Any],
    memory: str,
    json_path: Path | None,
) -> int:
    """Returns the exit status: 1 if an implementation was wrong, or nothing could be timed."""
    timed = [row for row in rows if row.seconds]
    reference = {row.case: row.median for row in timed if row.implementation == "reference"}
    table = [
        {
            "case": row.case,
            "implementation": row.implementation,
            "median s": f"{row.median:.4g}",
            "range s": f"{min(row.seconds):.3g} to {max(row.seconds):.3g}",
            "x reference": f"{reference[row.case] / row.median:.1f}"
            if row.case in reference
            else "",
            "of roofline": f"{100 * row.floor_seconds / row.median:.3g}%"
            if row.floor_seconds
            else "",
            "compile s": f"{row.compile_seconds:.1f}",
            memory: f"{row.megabytes:,.0f}",
        }
        for row in timed
    ]
    print(f"{benchmark} on {machine['device']}, jax {machine['jax']}")
    print(format_table(table) if table else "Nothing was timed.")
    for row in rows:
        if row.problem:
            print(f"Not timed: {row.implementation} on {row.case}: {row.problem}")
    for case, rivals in itertools.groupby(timed, lambda row: row.case):
        if len(ranked := sorted(rivals, key=lambda row: row.median)) > 1:
            print(f"For {case}, choose --config.implementation={ranked[0].implementation}")
    if json_path:
        results = [dataclasses.asdict(row) for row in rows]
        write_json(
            json_path, {"benchmark": benchmark, **machine, "memory": memory, "rows": results}
        )
    return int(not timed or any(row.problem == DISAGREES for row in rows))


def positive_integer(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number of at least 1, not {text!r}")
    return int(text)
