"""Times a whole training command, from its start to its report, phase by phase.

Each run starts with empty caches, unless --warm. Other flags go to the command, as in --data_dir.
"""

import itertools
import json
import tempfile
from pathlib import Path

from benchmarks import _phases
from benchmarks._child import CHECKOUT, in_a_child, timed_python
from benchmarks._results import describe_machine, positive_integer, results_file
from scae_jax._files.outputs import write_json
from scae_jax.cli import format_table, make_parser, run_command


def _run(checkout: Path, arguments: list[str], caches: Path | None) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [_phases.__file__, folder / "phases", f"--workdir={folder / 'run'}", *arguments]
        whole = timed_python(command, caches or folder, checkout)[0]
        seconds = dict.fromkeys(_phases.PHASES, 0.0) | json.loads((folder / "phases").read_text())
    seconds["other"] += whole - sum(seconds.values())  # Python's own start and end.
    return {**seconds, "all but solving": whole - seconds[_phases.SOLVING], "all": whole}


def main(arguments: list[str]) -> None:
    parser = make_parser("benchmarks.whole_run", __doc__)
    parser.add_argument("--config", default="configs/svhn.py")
    parser.add_argument("--beside", type=Path, nargs="+", default=[], help="other checkouts")
    parser.add_argument("--repeats", type=positive_integer, default=1)
    parser.add_argument("--warm", action="store_true", help="repeats keep the first run's caches")
    parser.add_argument("--json", type=results_file, help="also saves the results here")
    flags, others = parser.parse_known_args(arguments)
    checkouts = [CHECKOUT, *(path.absolute() for path in flags.beside)]
    for checkout in checkouts:  # Else the installed copy would be timed in its name.
        if not (checkout / "scae_jax").is_dir():
            parser.error(f"{checkout} is no checkout of scae-jax")

    runs = {}
    with tempfile.TemporaryDirectory() as kept:
        for repeat, (n, checkout) in itertools.product(range(flags.repeats), enumerate(checkouts)):
            caches = Path(kept, str(n)) if flags.warm else None
            name = f"{flags.beside[n - 1] if n else 'this'}, run {repeat + 1}"
            runs[name] = _run(checkout, [f"--config={flags.config}", *others], caches)
    machine = in_a_child(describe_machine)
    print(f"{flags.config} on {machine['device']}, jax {machine['jax']}, in seconds")
    phases = next(iter(runs.values()))
    print(format_table([{"phase": x} | {k: f"{runs[k][x]:.1f}" for k in runs} for x in phases]))
    if flags.json:
        write_json(flags.json, {**machine, "config": flags.config, "runs": runs})


if __name__ == "__main__":
    run_command(main)
