"""Times whole training steps, input included. Each case has a process to itself.

Set any field as in --config.batch_size=640. Memory is the device's peak; on a CPU, the process's.
"""

import itertools

from benchmarks._child import in_a_child
from benchmarks._results import Row, add_common_flags, apply_preset, failure, present
from scae_jax import InputError
from scae_jax.cli import make_parser, run_command

_QUICK = [
    "--config.batch_size=8",
    "--config.model.parts.count=4",
    "--config.model.encoder.blocks=0",
]


def main(arguments: list[str]) -> int:
    parser = make_parser("benchmarks.train_step", __doc__)
    parser.add_argument("--config", nargs="+", help="default: configs/mnist.py")
    parser.add_argument("--precisions", nargs="+", choices=["float32", "tf32", "bfloat16"])
    parser.add_argument("--data_dir", help="to time on real data; without it, images are noise")
    add_common_flags(parser, repeats=20)
    flags, overrides = parser.parse_known_args(arguments)
    overrides = _QUICK * (flags.quick and not flags.config) + overrides
    apply_preset(
        flags,
        usual={"config": ["configs/mnist.py"], "precisions": ["float32"]},
        quick={"config": ["configs/quickstart.py:plain"]},
        full={
            "config": ["configs/mnist.py", "configs/em_smallnorb.py:small"],
            "precisions": ["float32", "bfloat16"],
        },
    )

    # Imported late, so that --help answers at once.
    from benchmarks import _measure, _steps
    from benchmarks._results import describe_machine
    from scae_jax.cli._overrides import read_config

    configs = {name: read_config(name, overrides) for name in flags.config}
    machine = in_a_child(describe_machine)
    names = _measure.choose_implementations(flags.implementations, machine["platform"], False)
    names = names if flags.implementations else names[1:]  # The reference only checks.
    counts = _measure.choose_device_counts(flags.devices, machine["count"], flags.full)

    rows = []
    for (path, config), precision in itertools.product(configs.items(), flags.precisions):
        config = config.with_fields({"precision": precision})
        problems, floor = in_a_child(_steps.check, config, names, flags.data_dir)
        for count, name in itertools.product(counts, names):
            case = f"{path}, batch {config.batch_size}, {precision}, {count} device(s)"
            row = Row(case, name, floor_seconds=floor and floor / count, problem=problems[name])
            try:
                if not row.problem:
                    row = in_a_child(_steps.time, row, config, count, flags.repeats, flags.data_dir)
            except InputError:
                raise
            except Exception as error:  # One that does not fit leaves the others to time.
                row.problem = failure(error)
            rows.append(row)
    return present("train_step", rows, machine | {"overrides": overrides}, "peak MB", flags.json)


if __name__ == "__main__":
    run_command(main)
