"""Compiles training steps with XLA's GPU compiler and NVRTC, which need no GPU.

The figures are counted from the compiled programs, for one step. They are not timings. Set any
field as in --config.precision=tf32.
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

_NO_HARDWARE = {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_COMPILATION_CACHE": "false"}


def _cells(row: dict[str, Any]) -> dict[str, str]:
    def over_kernels(extreme: Any, key: str) -> str:
        return str(extreme((kernel[key] for kernel in row["kernels"]), default=""))

    return {name: row[name] for name in ("case", "gpu", "implementation")} | {
        "launches": f"{row['launches']:.0f}",
        "GB moved": f"{row['moved_bytes'] / 1e9:.3g}",
        "temporary MB": f"{row['temporary_bytes'] / 1e6:,.0f}",
        "all MB": f"{row['all_bytes'] / 1e6:,.0f}",
        "most registers": over_kernels(max, "registers"),
        "spilled bytes": over_kernels(max, "spilled_bytes"),
        "fewest blocks": over_kernels(min, "blocks"),
        "kernels' floor ms": f"{row['kernels_floor_seconds'] * 1e3:.3g}" * bool(row["kernels"]),
        "traffic ms": f"{row['traffic_seconds'] * 1e3:.3g}",
        "bound ms": f"{row['bound_seconds'] * 1e3:.3g}",
    }


def _kernel_cells(kernel: dict[str, Any]) -> dict[str, str]:
    cells = {key.replace("_", " "): str(x) for key, x in list(kernel.items())[:7]}
    names = ("M warp instructions", "warps", "waves", "floor ms")
    if "floor_seconds" not in kernel:
        return cells | dict.fromkeys(names, "")
    instructions = f"{'~' * kernel['depends_on_data']}{kernel['warp_instructions'] / 1e6:.3g}"
    floor = f"{kernel['floor_seconds'] * 1e3:.3g}"
    figures = instructions, str(kernel["warps"]), f"{kernel['waves']:.2f}", floor
    return cells | dict(zip(names, figures, strict=True))


def main(arguments: list[str]) -> int:
    parser = make_parser("benchmarks.gpu_compile", __doc__)
    parser.add_argument("--config", nargs="+", default=[], help="default: every shipped one")
    parser.add_argument("--gpu", nargs="+", default=["h100"], choices=["t4", "a100", "h100"])
    parser.add_argument("--devices", type=int, default=1, help="figures are for each of them")
    parser.add_argument("--implementations", nargs="+", default=["gpu"], choices=["xla", "gpu"])
    parser.add_argument(
        "--architectures",
        nargs="+",
        type=int,
        default=[],
        help="also compiles our kernels for these, such as 75 80 100",
    )
    parser.add_argument(
        "--kernels", action="store_true", help="lists our kernels, each with its floor"
    )
    parser.add_argument("--json", type=results_file, help="also saves the results here")
    flags, overrides = parser.parse_known_args(arguments)
    if not all(map(importlib.util.find_spec, ("jax_plugins", "cuda"))):
        raise InputError(
            'The GPU compilers are missing. In a checkout, run: pip install -e ".[cuda-compilers]"'
        )
    os.environ.update(_NO_HARDWARE)

    # Imported late, so that --help answers at once.
    from benchmarks._gpu_analysis import analyse
    from scae_jax.cli._overrides import read_config
    from scae_jax.configs._files import SHIPPED

    shipped = [f"configs/{path.name}" for path in sorted(SHIPPED.glob("[!_]*.py"))]
    configs = {path: read_config(path, overrides) for path in flags.config or shipped}
    rows, failures = [], 0
    for case, gpu, name in itertools.product(configs, flags.gpu, flags.implementations):
        print(f"Compiling {case} for the {gpu}, with {name}...", flush=True)
        try:  # In a child, because the compiler can abort.
            sizes = flags.architectures, flags.devices
            rows.append(in_a_child(analyse, case, configs[case], gpu, name, *sizes))
        except Exception as error:
            print(f"{case} does not compile for the {gpu}: {failure(error)}", flush=True)
            failures += 1
    for row in rows:
        if flags.kernels and row["kernels"]:
            print(f"The kernels of {row['case']} on the {row['gpu']}, for one call each:")
            print(format_table(list(map(_kernel_cells, row["kernels"]))))
            print("~ marks a count that guesses at branches which depend on the data.")
    if rows:
        print(f"Compiler figures, not timings:\n{format_table(list(map(_cells, rows)))}")
    if flags.json:
        write_json(flags.json, {"rows": rows})
    return int(failures > 0)


if __name__ == "__main__":
    run_command(main)
