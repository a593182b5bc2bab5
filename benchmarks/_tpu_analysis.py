"""Compiles one program for a TPU that is not there, and reads the compiler's account of it."""

import collections
import dataclasses
import functools
import re
from typing import Any

from jax.experimental import topologies

from benchmarks import _counts, likelihood, routing
from benchmarks._stand_ins import stand_in
from benchmarks._tracing import trace_dispatch
from scae_jax import InputError
from scae_jax.runs._tasks import make_task
from scae_jax.tasks import RunConfig
from scae_jax.training import Devices

_COLLECTIVE = r" (all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)(?:-start)?\("


@dataclasses.dataclass(frozen=True)
class Chip:
    flops_per_second: float  # In bfloat16, so no float32 program can reach it.
    bytes_per_second: float
    memory_bytes: float


# As Google Cloud publishes them.
_CHIPS = {
    "v4": Chip(275e12, 1200e9, 32e9),
    "v5e": Chip(197e12, 819e9, 16e9),
    "v5p": Chip(459e12, 2765e9, 95e9),
    "v6e": Chip(918e12, 1640e9, 32e9),
}


def chip_of(topology: str) -> Chip:
    generation, _, mesh = topology.partition(":")
    if generation not in _CHIPS or not re.fullmatch(r"\d+(x\d+)+", mesh):
        raise InputError(f"A topology is one of {list(_CHIPS)} and a mesh, as in v5e:2x2.")
    return _CHIPS[generation]


def analyse(case: str, config: RunConfig | None, topology: str, name: str | None) -> dict[str, Any]:
    """Of a config's training step; without one, of the op that `case` names."""
    chips = topologies.get_topology_desc(topology, "tpu").devices
    if config is None:
        name, op = name or "xla", {"likelihood": likelihood, "routing": routing}[case].make_case()
        function = functools.partial(op.function, implementation=name)
        one = Devices(chips[:1])
        traced = one.map(function).trace(one.abstract(op.make_inputs(op.batch)))
    else:
        name, batch = (
            name or config.implementation_on("tpu"),
            -(-config.batch_size // len(chips)) * len(chips),
        )
        config = config.with_fields({"implementation": name, "batch_size": batch})
        task, case = make_task(config, stand_in(config), Devices()), f"{case}, batch {batch}"
        traced = trace_dispatch(task, config, Devices(chips))

    compiled, chip = traced.lower().compile(), chip_of(topology)
    costs, sizes = compiled.cost_analysis(), compiled.memory_analysis()
    memory = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    memory += sizes.temp_size_in_bytes + sizes.generated_code_size_in_bytes
    # The compiler does not see into kernels.
    in_kernels = _counts.kernel_bytes(traced.jaxpr)
    flops = costs["flops"] + _counts.kernel_flops(traced.jaxpr)
    moved = costs["bytes accessed"] + in_kernels
    bounds = {"arithmetic": flops / chip.flops_per_second, "memory": moved / chip.bytes_per_second}
    return {
        "case": case,
        "topology": topology,
        "implementation": name,
        "memory_bytes": memory,
        "fits": memory <= chip.memory_bytes,
        "flops": flops,
        "bytes_accessed": moved,
        "kernel_bytes": in_kernels,
        "collectives": dict(collections.Counter(re.findall(_COLLECTIVE, compiled.as_text()))),
        "bound_seconds": max(bounds.values()),
        "bound_by": max(bounds, key=bounds.__getitem__),
    }
