"""Finds and runs a config file."""

import inspect
import runpy
from pathlib import Path

from ml_collections import ConfigDict

from scae_jax import InputError

SHIPPED = Path(__file__).parent


def split_reference(reference: str) -> tuple[Path, str]:
    path, found, variant = reference.rpartition(".py:")
    if found:
        return Path(f"{path}.py"), variant
    name, _, variant = reference.partition(":")
    is_shipped = (SHIPPED / f"{name}.py").is_file()
    return (Path(name), variant) if is_shipped else (Path(reference), "")


def _locate(path: Path) -> Path:
    """A file of the user's; else the shipped one, so that `configs/x.py` works anywhere."""
    if path.expanduser().is_file():
        return path.expanduser()
    shipped = {file.stem: file for file in sorted(SHIPPED.glob("[!_]*.py"))}
    is_ours = path.parent.as_posix() in (".", "configs") and path.suffix in ("", ".py")
    if is_ours and path.stem in shipped:
        return shipped[path.stem]
    names = ", ".join(f"configs/{name}.py" for name in shipped)
    raise InputError(f"There is no config file {path}. The shipped ones are {names}.")


def shipped_name(path: Path, variant: str) -> str | None:
    """As the docs spell it; None for a file of the user's."""
    if not _locate(path).parent.samefile(SHIPPED):
        return None
    return ":".join(filter(None, [f"configs/{path.stem}.py", variant]))


def read(path: Path, variant: str) -> ConfigDict:
    path = _locate(path)
    try:
        get_config = runpy.run_path(str(path)).get("get_config")
        if get_config is None:
            raise InputError("it must define get_config().")
        if variant and not inspect.signature(get_config).parameters:
            raise InputError(f"it has no variants, so leave out ':{variant}'.")
        config = get_config(variant) if variant else get_config()
        if not isinstance(config, ConfigDict):
            raise InputError("get_config() must return a ConfigDict.")
    except Exception as error:  # It is the user's program, and can fail in any way.
        reason = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"Cannot use the config {path}: {reason}") from error
    return config
