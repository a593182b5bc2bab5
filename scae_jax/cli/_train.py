"""Trains a model, then scores it and draws figures. The same command resumes a run.

--workdir alone resumes one too, with its own config.
Set any field of the config as in --config.steps=1000 or --config.model.parts.count=16.
"""

import dataclasses
from pathlib import Path

from scae_jax import InputError
from scae_jax.cli._cluster import add_cluster_flags, join_cluster
from scae_jax.cli._command import add_trust_flag, make_parser
from scae_jax.cli._overrides import command_of, overridden, read_config


def main(arguments: list[str]) -> int:
    parser = make_parser("experiments.train", __doc__)
    parser.add_argument("--config", help="such as configs/mnist.py[:variant]")
    parser.add_argument("--workdir", help="a folder or gs://... (default: runs/<config name>)")
    parser.add_argument("--data_dir", help="default: $SCAE_DATA_DIR, else the user's cache")
    parser.add_argument("--profile", action="store_true", help="records a few steps in profile/")
    add_trust_flag(parser)
    add_cluster_flags(parser)
    flags, overrides = parser.parse_known_args(arguments)
    if not (flags.config or flags.workdir):
        parser.error("give --config, or the --workdir of a run to resume")
    join_cluster(flags)

    # Imported late, so that --help answers at once.
    from ml_collections import ConfigDict

    from scae_jax.configs._files import split_reference
    from scae_jax.runs import Stopped
    from scae_jax.runs._folder import RunFolder
    from scae_jax.runs._record import Record
    from scae_jax.runs._tasks import parse_config
    from scae_jax.runs._training import train_in

    if flags.config:
        config, command = read_config(flags.config, overrides), command_of(flags.config, overrides)
        path, variant = split_reference(flags.config)
        name = "-".join(filter(None, [path.stem, variant]))
        folder, data_dir = RunFolder(flags.workdir or Path("runs", name)), flags.data_dir
    else:
        folder, command = RunFolder(flags.workdir), None
        record = Record.read(folder.path)
        if record.had_data_in_memory:
            raise InputError(f"{folder.path} was trained on data in memory. Resume it from Python.")
        stored = ConfigDict(dataclasses.asdict(record.config(flags.trust))).lock()
        config = parse_config(overridden(stored, overrides))
        is_there = record.data_dir and Path(record.data_dir).is_dir()
        data_dir = flags.data_dir or (record.data_dir if is_there else None)
    trust, profile = flags.trust, flags.profile
    try:
        train_in(folder, config, data_dir=data_dir, trust=trust, profile=profile, command=command)
    except Stopped as stop:
        return stop.status
    return 0
