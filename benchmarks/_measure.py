"""Times several implementations of one computation, after checking that they agree."""

import argparse
import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from experiments._command import positive_integer
from experiments._run_folder import write_json
from experiments._tables import format_table
from scae_jax.ops._dispatch import IMPLEMENTATIONS, default_implementation

_TOLERANCE = 2e-3  # Of an array's norm. Bilinear gradients jump where rounding moves a cell.


@dataclasses.dataclass
class Timing:
    case: str
    implementation: str
    compile_seconds: float
    temporary_megabytes: float
    agrees: bool | None  # With the reference; None if that was left out.
    seconds: list[float] = dataclasses.field(default_factory=list)

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))


def add_common_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--implementations",
        nargs="+",
        choices=IMPLEMENTATIONS,
        help="default: reference and the best",
    )
    parser.add_argument("--repeats", type=positive_integer, default=5)
    parser.add_argument("--json", type=Path, help="also saves the results here")


def compare(
    case: str, function: Callable[..., Any], arguments: Any, flags: argparse.Namespace
) -> list[Timing]:
    """Times `function(arguments, implementation=...)`, taking turns so that noise hits all alike."""
    names = flags.implementations or ["reference", default_implementation(jax.default_backend())]
    arguments, expected = jax.device_put(arguments), None
    timings, programs = [], []
    for name in sorted(names, key=IMPLEMENTATIONS.index):
        start = time.perf_counter()
        program = (
            jax.jit(functools.partial(function, implementation=name)).lower(arguments).compile()
        )
        compile_seconds = time.perf_counter() - start
        result = jax.device_get(program(arguments))
        expected = result if name == "reference" else expected
        if expected is not None:
            _check_agreement(name, result, expected)
        megabytes = getattr(program.memory_analysis(), "temp_size_in_bytes", np.nan) / 1e6
        timings.append(Timing(case, name, compile_seconds, megabytes, expected is not None or None))
        programs.append(program)
    for _ in range(flags.repeats):
        for timing, program in zip(timings, programs, strict=True):
            timing.seconds.append(_seconds(program, arguments))
    return timings


def _check_agreement(name: str, result: Any, expected: Any) -> None:
    pairs = zip(jax.tree.leaves_with_path(result), jax.tree.leaves(expected), strict=True)
    for (path, found), wanted in pairs:
        if not np.linalg.norm(found - wanted) <= _TOLERANCE * np.linalg.norm(wanted):
            raise ArithmeticError(
                f"{name} disagrees with the reference in {jax.tree_util.keystr(path)}."
            )


def _seconds(program: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    jax.block_until_ready(program(*arguments))
    return time.perf_counter() - start


def matmul_flops_per_second() -> float:
    """The best of several large float32 products on one device."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    product = jax.jit(lambda x: jnp.matmul(x, x, precision=jax.lax.Precision.HIGHEST))
    matrix = jnp.ones((size, size))
    return 2 * size**3 / min(_seconds(product, matrix) for _ in range(6))


def present(timings: Sequence[Timing], json_path: Path | None, **extra: Any) -> None:
    reference = {t.case: t.median for t in timings if t.implementation == "reference"}
    rows = [
        {
            "case": t.case,
            "implementation": t.implementation,
            "median s": f"{t.median:.4g}",
            "range s": f"{min(t.seconds):.3g} to {max(t.seconds):.3g}",
            "x reference": f"{reference[t.case] / t.median:.1f}" if t.agrees else "not checked",
            "compile s": f"{t.compile_seconds:.1f}",
            "temporary MB": f"{t.temporary_megabytes:.0f}",
        }
        for t in timings
    ]
    device = jax.devices()[0].device_kind
    print(f"Value and gradients on one {device}, jax {jax.__version__}\n{format_table(rows)}")
    if json_path:
        results = [dataclasses.asdict(timing) for timing in timings]
        write_json(json_path, {"device": device, "jax": jax.__version__, "rows": results, **extra})
