"""Compiles training steps with the real TPU compiler, which needs `libtpu` but no TPU.

The figures are the compiler's, for one chip and one step. They are not timings. Set any field as
in --config.precision=bfloat16. A batch is rounded up to a multiple of the number of chips.
"""

import importlib.util
import itertools
import os
from typing import Any

from benchmarks._child import in_a_child
from benchmarks._results import failure, results_file
from scae_jax import InputError
from scae_jax._files.outputs import write_json
from scae_jax.cli import format_table, make_parser, run_command

# Without these, libtpu asks a cloud metadata server what it is running on.
_NO_HARDWARE = {
    "JAX_PLATFORMS": "cpu",
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",  # Compiling takes no chip, so it need not wait for one.
    "JAX_ENABLE_COMPILATION_CACHE": "false",
}


def _cells(row: dict[str, Any]) -> dict[str, str]:
    return {name: row[name] for name in ("case", "topology", "implementation")} | {
        "memory MB": f"{row['memory_bytes'] / 1e6:,.0f}" + " (too much)" * (not row["fits"]),
        "GFLOP": f"{row['flops'] / 1e9:.3g}",
        "GB accessed": f"{row['bytes_accessed'] / 1e9:.3g}",
        "in kernels": f"{row['kernel_bytes'] / 1e9:.3g}",
        "collectives": ", ".join(f"{n} {name}" for name, n in row["collectives"].items()),
        "roofline bound ms": f"{row['bound_seconds'] * 1e3:.3g} ({row['bound_by']})",
    }


def main(arguments: list[str]) -> int:
    parser = make_parser("benchmarks.tpu_compile", __doc__)
    parser.add_argument("--config", nargs="+", default=[], help="default: every shipped one")
    parser.add_argument(
        "--op",
        nargs="+",
        default=[],
        choices=["likelihood", "routing"],
        help="an op's benchmark case, on one chip",
    )
    parser.add_argument(
        "--topology", nargs="+", default=["v5e:2x2"], help="as v5e:16x16 or v6e:2x2"
    )
    parser.add_argument("--implementations", nargs="+", choices=["reference", "xla", "tpu"])
    parser.add_argument("--json", type=results_file, help="also saves the results here")
    flags, overrides = parser.parse_known_args(arguments)
    if importlib.util.find_spec("libtpu") is None:
        raise InputError('The TPU compiler is missing. Install it with: pip install "jax[tpu]"')
    os.environ.update(_NO_HARDWARE)

    # Imported late, so that --help answers at once.
    from benchmarks import _tpu_analysis as analysis
    from scae_jax.cli._overrides import read_config
    from scae_jax.configs._files import SHIPPED

    for topology in flags.topology:
        analysis.chip_of(topology)
    shipped = [f"configs/{path.name}" for path in sorted(SHIPPED.glob("[!_]*.py"))]
    paths = flags.config or ([] if flags.op else shipped)
    subjects = dict.fromkeys(flags.op) | {path: read_config(path, overrides) for path in paths}

    rows, failures = [], 0
    for case, topology, name in itertools.product(
        subjects, flags.topology, flags.implementations or [None]
    ):
        print(f"Compiling {case} for {topology}...", flush=True)
        try:  # In a child, because the compiler can abort.
            rows.append(in_a_child(analysis.analyse, case, subjects[case], topology, name))
        except Exception as error:
            print(f"{case} does not compile for {topology}: {failure(error)}", flush=True)
            failures += 1
    if rows:
        print(f"Compiler figures, not timings:\n{format_table(list(map(_cells, rows)))}")
    if flags.json:
        write_json(flags.json, {"rows": rows})
    return int(failures > 0 or not all(row["fits"] for row in rows))


if __name__ == "__main__":
    run_command(main)
