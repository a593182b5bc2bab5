"""Times a config's whole training step on all devices, input included, and reports peak memory.

Set any field as in --config.implementation=reference or --config.batch_size=640.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np

from experiments._command import make_parser, positive_integer, run_command

_WARM_UP_REPORTS = 2


def main(arguments: list[str]) -> None:
    parser = make_parser("benchmarks.train_step", __doc__)
    parser.add_argument("--config", default="configs/mnist.py")
    parser.add_argument("--data_dir", help="default: $SCAE_DATA_DIR, else the user's cache")
    parser.add_argument("--repeats", type=positive_integer, default=20, help="dispatches to time")
    parser.add_argument("--json", type=Path, help="also saves the results here")
    flags, overrides = parser.parse_known_args(arguments)

    # Imported late, once the allocator is set up as it is for training.
    from experiments._config_files import load_config
    from experiments._memory import release_freed_memory
    from experiments._run_folder import write_json
    from scae_jax.tasks import make_task
    from scae_jax.training._devices import Devices
    from scae_jax.training._trainer import Trainer, initial_state

    config, devices = load_config(flags.config, overrides), Devices()
    task = make_task(config, flags.data_dir, devices)
    state = initial_state(task, config)
    release_freed_memory()
    start, step, seconds = time.perf_counter(), 0, []
    for progress in Trainer(task, config, devices).run(state):
        if step == 0:
            compile_seconds = time.perf_counter() - start - progress.seconds
            release_freed_memory()
        seconds.append(progress.seconds / (progress.step - step))
        step = progress.step
        if len(seconds) == _WARM_UP_REPORTS + flags.repeats:
            break

    seconds = seconds[-flags.repeats :]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e6
    median = float(np.median(seconds))
    print(
        f"{flags.config} on {len(devices)} x {devices.kinds[0]}, batch {config.batch_size}: "
        f"median {median:.4g} s a step ({min(seconds):.3g} to {max(seconds):.3g}), "
        f"{config.batch_size / median:,.0f} {task.unit}/s, compile {compile_seconds:.0f} s, "
        f"peak host memory {megabytes:,.0f} MB"
    )
    if flags.json:
        about = {"config": flags.config, "overrides": overrides, "devices": devices.kinds}
        costs = {"compile_seconds": compile_seconds, "peak_host_megabytes": megabytes}
        write_json(flags.json, about | costs | {"seconds": seconds})


if __name__ == "__main__":
    run_command(main)
