"""What every command does before and around its work."""

import argparse
import atexit
import ctypes
import errno
import gc
import io
import logging
import os
import platform
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs
from absl import flags
from absl import logging as absl_logging
from absl.flags import argparse_flags
from absl.logging import converter

from scae_jax import InputError
from scae_jax._files.paths import followed, in_bucket, locate, make_folder
from scae_jax.cli._replacing import Kind, check_can_replace

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # Options of glibc's allocator.
_FEW_CORES = 4


class _Parser(argparse_flags.ArgumentParser):
    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        try:
            args = flags.FlagValues().read_flags_from_files(sys.argv[1:] if args is None else args)
            if any(x.startswith("\ufeff") for x in args):
                raise UnicodeError
        except flags.Error as error:
            raise InputError(f"Cannot use the --flagfile: {error}") from None
        except UnicodeError:
            raise InputError(
                "Save the --flagfile as plain UTF-8, with no byte order mark."
            ) from None
        parsed = super().parse_known_args(args, namespace)
        if any(flag.present for flag in _logging_flags()):
            _log_with_absl()
        return parsed


def make_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    """absl's parser for the module `name`, with --flagfile, --helpfull and the logging flags."""
    inherited = flags.FlagValues()  # The global ones may have a caller's own --config.
    for flag in _logging_flags():
        inherited[flag.name] = flag
        inherited.register_flag_by_module(absl_logging.__name__, flag)
    return _Parser(
        prog=sys.argv[0] if sys.argv[0].startswith("scae-jax ") else f"python -m {name}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
        inherited_absl_flags=inherited,
    )


def add_trust_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust",
        action="append",
        default=[],
        metavar="MODULE:NAME",
        help="code of your own that the stored model names; may be repeated",
    )


def _logging_flags() -> list[flags.Flag[Any]]:
    return flags.FLAGS.get_flags_for_module(absl_logging.__name__)


def _log_with_absl() -> None:
    flags.FLAGS.mark_as_parsed()
    logging.getLogger("absl").setLevel(converter.absl_to_standard(flags.FLAGS.verbosity))
    absl_logging.use_absl_handler()
    if flags.FLAGS.log_dir:
        make_folder(Path(flags.FLAGS.log_dir))
        absl_logging.get_absl_handler().use_absl_log_file("scae-jax")


def run_command(main: Callable[[list[str]], int | None]) -> None:
    """Calls `main` with the arguments, and turns a user's mistake into one message."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack a file name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.path.append(str(Path.cwd()))  # For code that a config names, as `python -m` does.
    keep_freed_memory()
    atexit.register(gc.freeze)  # Or Python would end by searching all of JAX's objects for cycles.
    _keep_compiled_programs()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("scae_jax").setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax also logs each error it raises.
    try:
        sys.exit(main(sys.argv[1:]))
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS):
            raise
        sys.exit(
            f"Error: {error}. Saved checkpoints are intact; fix this and run the command again."
        )
    except KeyboardInterrupt as stop:
        sys.exit(getattr(stop, "status", 130))


def keep_freed_memory() -> None:
    """XLA allocates its workspace at every step, and fresh pages slow the step by a sixth.

    Call this before any thread starts. Only the main arena keeps blocks that large, so all
    threads must share it, which only pays where there are few of them.
    """
    if platform.libc_ver()[0] == "glibc" and (os.cpu_count() or 1) <= _FEW_CORES:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_ARENA_MAX, 1)


def _keep_compiled_programs() -> None:
    """A user's own folder comes first."""
    folder = platformdirs.user_cache_path("scae-jax") / "compiled"
    jax = sys.modules.get("jax")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ or (jax and jax.config.jax_compilation_cache_dir):
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:  # A home folder may be read-only.
        return
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    if jax:  # It read the variable when it was imported, and decides at its first compilation.
        from jax.experimental.compilation_cache import compilation_cache

        compilation_cache.set_cache_dir(str(folder))
        compilation_cache.reset_cache()


def output_file(name: str | Path, *inputs: Path, replaces: Kind | bytes) -> Path:
    """Checks a file that is to be written, before the work that fills it.

    It must be none of `inputs`. If it is there already it must be empty, or an earlier output of
    the kind that it `replaces`, such as "figure" or "results", or hold just those bytes.
    """
    path = locate(name)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    on_disk = not in_bucket(path) and path.exists()
    if on_disk and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is also an input. Name another file to write.")
    check_can_replace(path, replaces)
    try:
        make_folder(followed(path).parent)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def output_folder(name: str | Path) -> Path:
    """Makes a folder, on this machine or in a `gs://` bucket."""
    path = locate(name)
    try:
        make_folder(path)
    except OSError as error:
        raise InputError(f"Cannot write in {path}: {error.strerror}.") from None
    return path
