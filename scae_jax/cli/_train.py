"""Trains a model, then scores it and draws figures. The same command resumes a run.

Set any field of the config as in --config.steps=1000 or --config.model.parts.count=16.
"""

from pathlib import Path

from scae_jax.cli._cluster import add_cluster_flags, join_cluster
from scae_jax.cli._command import add_trust_flag, make_parser
from scae_jax.cli._overrides import named_fields, read_config


def main(arguments: list[str]) -> int:
    parser = make_parser("experiments.train", __doc__)
    parser.add_argument("--config", required=True, help="such as configs/mnist.py[:variant]")
    parser.add_argument("--workdir", help="a folder or gs://... (default: runs/<config name>)")
    parser.add_argument("--data_dir", help="default: $SCAE_DATA_DIR, else the user's cache")
    parser.add_argument("--profile", action="store_true", help="records a few steps in profile/")
    add_trust_flag(parser)
    add_cluster_flags(parser)
    flags, overrides = parser.parse_known_args(arguments)
    join_cluster(flags)

    # Imported late, so that --help answers at once.
    from scae_jax.configs._files import shipped_name, split_reference
    from scae_jax.runs._folder import RunFolder
    from scae_jax.runs._signals import Stopped
    from scae_jax.runs._training import train_in

    config, named = read_config(flags.config, overrides), named_fields(overrides)
    path, variant = split_reference(flags.config)
    workdir = flags.workdir or Path("runs") / "-".join(filter(None, [path.stem, variant]))
    options = {"data_dir": flags.data_dir, "trust": flags.trust, "profile": flags.profile}
    try:
        train_in(
            RunFolder(workdir), config, named=named, shipped=shipped_name(path, variant), **options
        )
    except Stopped as stop:
        return stop.status
    return 0
