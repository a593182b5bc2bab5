"""The IDX files of MNIST and Fashion-MNIST."""

from pathlib import Path

import numpy as np

from scae_jax.data._dataset import Dataset
from scae_jax.data._files import Contents, damaged, obtain
from scae_jax.data._records import array_after_header, labelled_split


def load_idx(name: str, folder: Path) -> Dataset:
    files = obtain(name, folder)
    train, test = (
        labelled_split(_parse(images, rank=3)[..., None], _parse(labels, rank=1), 10, labels)
        for images, labels in (files[:2], files[2:])
    )
    return Dataset(train, test, 10, tuple(file.source for file in files))


def _parse(file: Contents, rank: int) -> np.ndarray:
    header_bytes = 4 + 4 * rank
    if len(file.data) < header_bytes:
        raise damaged(file.path, "is truncated within its header")
    if file.data[:4] != bytes([0, 0, 8, rank]):
        raise damaged(file.path, f"is not an IDX file of {'images' if rank == 3 else 'labels'}")
    shape = np.frombuffer(file.data, ">u4", rank, offset=4).tolist()
    return array_after_header(file, header_bytes, shape, "u1")
