"""What every command does before and around its work."""

import argparse
import errno
import logging
import os
import sys
from collections.abc import Callable

from experiments._memory import keep_freed_memory
from scae_jax import InputError


def make_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=f"python -m {name}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def run_command(main: Callable[[list[str]], int | None]) -> None:
    """Calls `main` with the arguments, and turns a user's mistake into one message."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    keep_freed_memory()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("scae_jax").setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.ERROR)
    try:
        sys.exit(main(sys.argv[1:]))
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
            raise
        sys.exit(
            f"Error: {error}. Saved checkpoints are intact; fix this and run the command again."
        )
    except KeyboardInterrupt:
        sys.exit(130)


def positive_integer(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number of at least 1, not {text!r}")
    return int(text)
