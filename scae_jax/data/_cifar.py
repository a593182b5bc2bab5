"""The binary version of CIFAR-10, as its archive or unpacked."""

import dataclasses
import io
import tarfile
from pathlib import Path, PurePosixPath

import numpy as np

from scae_jax import InputError
from scae_jax.data._dataset import Dataset, Split
from scae_jax.data._files import Contents, damaged, find, obtain, official_files, read
from scae_jax.data._records import labelled_split

_BATCHES = (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin")
_RECORD_BYTES = 1 + 3 * 32 * 32
_OFFICIAL_BYTES = 10_000 * _RECORD_BYTES


def load_cifar10(name: str, folder: Path) -> Dataset:
    paths = {batch: find(batch, [folder, folder / "cifar-10-batches-bin"]) for batch in _BATCHES}
    missing = [batch for batch, path in paths.items() if path is None]
    if not missing:
        batches = [read(path) for path in paths.values() if path]
        sources = tuple(x.source_if(len(x.data) == _OFFICIAL_BYTES) for x in batches)
    elif len(missing) < len(_BATCHES) and not find(official_files(name)[0].name, [folder]):
        raise InputError(
            f"{folder} lacks {', '.join(missing)}. Add what is missing, or remove the other "
            "batches to download the whole set."
        )
    else:
        (archive,) = obtain(name, folder)
        batches, sources = _unpack(archive), (archive.source,)
    *train, test = map(_parse, batches)
    images = np.concatenate([split.images for split in train])
    labels = np.concatenate([np.asarray(split.labels) for split in train])
    return Dataset(Split(images, labels), test, 10, sources)


def _unpack(archive: Contents) -> list[Contents]:
    """In memory: nothing in the archive chooses a path on disk."""
    found = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(archive.data)) as members:
            for member in members:
                name = PurePosixPath(member.name).name
                if name in _BATCHES and (stream := members.extractfile(member)):
                    found[name] = dataclasses.replace(archive, data=stream.read())
    except tarfile.TarError:
        raise damaged(archive.path, "is truncated, or is not a tar archive") from None
    if len(found) < len(_BATCHES):
        raise damaged(archive.path, "is not the binary version of CIFAR-10")
    return [found[name] for name in _BATCHES]


def _parse(file: Contents) -> Split:
    if not file.data or len(file.data) % _RECORD_BYTES:
        raise damaged(file.path, f"is truncated: it is not made of {_RECORD_BYTES}-byte records")
    records = np.frombuffer(file.data, np.uint8).reshape(-1, _RECORD_BYTES)
    images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return labelled_split(images, records[:, 0], 10, file)
