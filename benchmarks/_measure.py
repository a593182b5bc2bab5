"""Times the implementations of one op, after checking that each agrees with the reference."""

import argparse
import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from benchmarks._results import DISAGREES, Row, describe_machine, failure, present
from benchmarks._roofline import Roofline
from scae_jax import InputError
from scae_jax.kernels.dispatch import IMPLEMENTATIONS, check_can_run
from scae_jax.training import Devices

_TOLERANCE = 5e-3  # Of an array's norm. Bilinear gradients jump where rounding moves a cell.
_CHECKED_BATCH = 4  # When the reference is not timed too, since it may not fit.


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    function: Callable[..., Any]  # Of (inputs, implementation=...).
    make_inputs: Callable[[int], Any]  # From a batch size.
    batch: int
    product_flops: float  # The least that its matrix products take.


def choose_implementations(named: Sequence[str] | None, platform: str, full: bool) -> list[str]:
    for name in named or ():
        if name not in IMPLEMENTATIONS:
            raise InputError(f"There is no implementation {name!r}, only {IMPLEMENTATIONS}.")
        check_can_run(name, platform)
    usual = {"reference", platform} | ({"xla"} if full or platform != "cpu" else set())
    return sorted(set(named or usual), key=IMPLEMENTATIONS.index)


def choose_device_counts(named: Sequence[int] | None, available: int, full: bool) -> list[int]:
    if max(named or [1]) > available:
        raise InputError(f"--devices can be at most {available} here.")
    return list(named or (sorted({1, available}) if full else [1]))


def run_cases(benchmark: str, cases: Sequence[Case], flags: argparse.Namespace) -> int:
    machine = describe_machine()
    names = choose_implementations(flags.implementations, machine["platform"], flags.full)
    counts = choose_device_counts(flags.devices, machine["count"], flags.full)
    roofline, rows = Roofline.of(jax.local_devices()[0]), []
    for case, count in itertools.product(cases, counts):
        devices = Devices(jax.local_devices()[:count])
        rows += _compare(case, names, devices, roofline, flags.repeats)
    return present(benchmark, rows, machine, "temporary MB", flags.json)


def _compare(
    case: Case, names: Sequence[str], devices: Devices, roofline: Roofline | None, repeats: int
) -> list[Row]:
    inputs = case.make_inputs(devices.local_batch_size(case.batch))
    values = sum(x.size for x in jax.tree.leaves(inputs))
    floor = roofline.floor_seconds(case.product_flops / len(devices), values) if roofline else None
    inputs, title = devices.replicate(inputs), f"{case.name}, {len(devices)} device(s)"

    @functools.cache
    def on_a_few(name: str) -> Any:
        function = jax.jit(functools.partial(case.function, implementation=name))
        return function(case.make_inputs(_CHECKED_BATCH))

    rows, expected = [], None
    for name in names:
        rows.append(row := Row(title, name, floor_seconds=floor))
        try:
            start = time.perf_counter()
            function = devices.map(functools.partial(case.function, implementation=name))
            program = function.lower(inputs).compile()
            row.compile_seconds = time.perf_counter() - start
            row.megabytes = program.memory_analysis().temp_size_in_bytes / 1e6
            result = jax.device_get(program(inputs))
            expected = result if name == "reference" else expected
            pair = (
                (on_a_few(name), on_a_few("reference")) if expected is None else (result, expected)
            )
            row.problem = None if _agree(*pair) else DISAGREES
        except Exception as error:  # One that does not compile or fit leaves the others to time.
            row.problem = failure(error)
        if not row.problem:
            # Not in turns: one call would pay for freeing the gigabytes of the call before it.
            row.seconds = [_seconds_of(program, inputs) for _ in range(1 + repeats)][1:]
    return rows


def _seconds_of(program: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    jax.block_until_ready(program(*arguments))
    return time.perf_counter() - start


def _agree(result: Any, expected: Any) -> bool:
    pairs = zip(*(jax.tree.leaves(jax.device_get(x)) for x in (result, expected)), strict=True)
    return all(np.linalg.norm(a - b) <= _TOLERANCE * np.linalg.norm(b) for a, b in pairs)
