"""The binary version of CIFAR-10, as its archive or unpacked."""

import dataclasses
import io
import tarfile
from pathlib import Path, PurePosixPath

import numpy as np

from scae_jax import InputError
from scae_jax.data._dataset import Dataset, Split
from scae_jax.data._files import Contents, damaged, find, obtain, official_files, read

_RECORD_BYTES = 1 + 3 * 32 * 32


def load_cifar10(folder: Path) -> Dataset:
    files = official_files("cifar10_batches")
    paths = {file: find(file.name, [folder, folder / "cifar-10-batches-bin"]) for file in files}
    missing = [file.name for file in files if paths[file] is None]
    if not missing:
        batches = [read(path, file) for file, path in paths.items() if path]
        sources = tuple(batch.source for batch in batches)
    elif len(missing) < len(files) and not find(official_files("cifar10")[0].name, [folder]):
        raise InputError(
            f"{folder} lacks {', '.join(missing)}. Add what is missing, or remove the other "
            "batches to download the whole set."
        )
    else:
        (archive,) = obtain("cifar10", folder)
        batches, sources = _unpack(archive, [file.name for file in files]), (archive.source,)
    *train, test = map(_parse, batches)
    images = np.concatenate([split.images for split in train])
    labels = np.concatenate([np.asarray(split.labels) for split in train])
    return Dataset(Split(images, labels), test, 10, sources)


def _unpack(archive: Contents, names: list[str]) -> list[Contents]:
    """In memory: nothing in the archive chooses a path on disk."""
    found = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(archive.data)) as members:
            for member in members:
                name = PurePosixPath(member.name).name
                if name in names and (stream := members.extractfile(member)):
                    found[name] = dataclasses.replace(archive, data=stream.read())
    except tarfile.TarError:
        raise damaged(archive.path, "is truncated, or is not a tar archive") from None
    if len(found) < len(names):
        raise damaged(archive.path, "is not the binary version of CIFAR-10")
    return [found[name] for name in names]


def _parse(file: Contents) -> Split:
    if not file.data or len(file.data) % _RECORD_BYTES:
        raise damaged(file.path, f"is truncated: it is not made of {_RECORD_BYTES}-byte records")
    records = np.frombuffer(file.data, np.uint8).reshape(-1, _RECORD_BYTES)
    images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return file.as_split(images, records[:, 0], 10)
