"""The `scae-jax` command, and what a command of one's own needs to behave like it.

Importing this does not import JAX, so that --help answers at once.
"""

from scae_jax._files.atomic import write_text
from scae_jax._files.outputs import save_figure, write_json
from scae_jax.cli._command import make_parser, output_file, output_folder, run_command
from scae_jax.cli._main import call, main
from scae_jax.cli._overrides import load_config
from scae_jax.cli._tables import format_table

__all__ = [
    "call",
    "format_table",
    "load_config",
    "main",
    "make_parser",
    "output_file",
    "output_folder",
    "run_command",
    "save_figure",
    "write_json",
    "write_text",
]
