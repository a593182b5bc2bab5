"""The exported model: an .npz of parameters and cluster centres, with one JSON member."""

import dataclasses
import json
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

import scae_jax
from scae_jax import InputError
from scae_jax._files.atomic import replacing
from scae_jax._files.paths import on_disk
from scae_jax.data._config import PATH_FIELDS, CustomDataConfig
from scae_jax.data._own.array_files import open_arrays
from scae_jax.runs._migrations import migrate_config, migrate_params
from scae_jax.runs._tasks import parse_config
from scae_jax.settings._code import Trust, among
from scae_jax.tasks import Task
from scae_jax.training import Params

FORMAT_VERSION = 4
_FORMAT = "scae-jax model"


@dataclasses.dataclass(frozen=True)
class StoredModel:
    config: Any
    step: int
    params: Params
    centres: np.ndarray | None
    facts: dict[str, Any]  # Its task's, such as the shape of an image and the names of the classes.

    @classmethod
    def of(
        cls, task: Task[Any], params: Params, step: int, centres: np.ndarray | None
    ) -> "StoredModel":
        params = jax.device_get(task.exported(params))
        return cls(portable(task.config), step, params, centres, task.facts)

    def write(self, path: Path) -> int:
        """Returns the size of the file."""
        about = {
            "format": _FORMAT,
            "format_version": FORMAT_VERSION,
            "made_by": scae_jax.__version__,
        }
        about |= {"config": dataclasses.asdict(self.config), "step": self.step}
        text = json.dumps(self.facts | about)
        arrays = flatten_dict({"params": self.params}, sep="/")
        arrays |= {} if self.centres is None else {"centres": self.centres}
        with replacing(path) as file:
            np.savez_compressed(file, about=np.frombuffer(text.encode(), np.uint8), **arrays)
            return file.tell()

    @classmethod
    def read(cls, path: Path, trust: Trust = ()) -> "StoredModel":
        with on_disk(path) as file:
            if not _is_whole(file):
                raise InputError(
                    f"{path} is damaged or truncated, or is not a model that scae-jax exported. "
                    "Copy it again, or export it again from its run."
                )
            arrays = open_arrays(file)
        try:
            about = json.loads(arrays.pop("about").tobytes())
            if about.pop("format") != _FORMAT:
                raise ValueError
            if (version := about.pop("format_version")) > FORMAT_VERSION:
                raise InputError(f"{path} is from a newer scae-jax. Upgrade to open it.")
            del about["made_by"]
            migrate_config(about["config"], about, version)
            nested = unflatten_dict(arrays, sep="/")
            migrate_params(nested["params"], about["config"], version)
            config, step = parse_config(about.pop("config"), among(trust, path)), about.pop("step")
            return cls(config, step, nested["params"], nested.get("centres"), about)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{path} is not a model that scae-jax exported.") from None


def portable(config: Any) -> Any:
    """Where its data and its first parameters lay, and on what it ran, are no part of a model."""
    blank: dict[str, Any] = {"implementation": "auto", "init_from": "", "freeze": ()}
    if isinstance(getattr(config, "data", None), CustomDataConfig):
        places: dict[str, Any] = dict.fromkeys((*PATH_FIELDS, "include", "exclude"), "")
        blank["data"] = dataclasses.replace(config.data, **places)
    backbone = str(getattr(getattr(config, "model", None), "backbone", ""))
    if Path(backbone).is_absolute():
        blank["model"] = dataclasses.replace(config.model, backbone=Path(backbone).name)
    return dataclasses.replace(config, **blank)


def _is_whole(file: Path) -> bool:
    """By the archive's own checksums."""
    try:
        with zipfile.ZipFile(file) as archive:
            # None is written, so a comment is members that a wrong length has swallowed.
            return not any(info.comment for info in archive.infolist()) and not archive.testzip()
    except PermissionError:
        raise
    except Exception:  # A flipped bit can name any feature that zipfile lacks.
        return False
