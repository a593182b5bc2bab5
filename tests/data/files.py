"""Writes small data sets in the original formats."""

import io
import tarfile

import numpy as np
import scipy.io

from scae_jax.data._files import official_files


def pictures(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def _write(folder, name, contents):
    folder.mkdir(parents=True, exist_ok=True)
    for file, data in zip(official_files(name), contents, strict=True):
        (folder / file.name.removesuffix(".gz")).write_bytes(data)


def _idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def mnist(folder, labels=range(10)):
    images, labels = pictures(10, 28, 28), np.array(labels, np.uint8)
    _write(folder, "mnist", [_idx(x) for x in (images, labels, images[:4], labels[:4])])
    return images[..., None], labels


def svhn(folder):
    images, labels = pictures(10, 32, 32, 3), np.arange(10)

    def matlab(count):
        file, digits = io.BytesIO(), np.where(labels == 0, 10, labels)[:count, None]
        scipy.io.savemat(file, {"X": np.moveaxis(images[:count], 0, -1), "y": digits})
        return file.getvalue()

    _write(folder, "svhn", [matlab(10), matlab(4)])
    return images, labels


def cifar10(folder, archive=False):
    images, labels = pictures(10, 32, 32, 3), np.arange(10, dtype=np.uint8)
    records = np.column_stack([labels, np.moveaxis(images, -1, 1).reshape(10, -1)])
    batches = {f"data_batch_{n + 1}.bin": records[2 * n : 2 * n + 2] for n in range(5)}
    folder.mkdir(parents=True, exist_ok=True)
    for name, batch in (batches | {"test_batch.bin": records[:4]}).items():
        (folder / name).write_bytes(batch.tobytes())
    if archive:
        loose = list(folder.iterdir())
        with tarfile.open(folder / "cifar-10-binary.tar.gz", "w:gz") as members:
            for path in loose:
                members.add(path, f"cifar-10-batches-bin/{path.name}")
                path.unlink()
    return images, labels


def _matrix(array):
    magic = 0x1E3D4C55 if array.dtype == np.uint8 else 0x1E3D4C54
    header = [magic, array.ndim, *array.shape, *[1] * (3 - array.ndim)]
    return np.array(header, "<i4").tobytes() + array.tobytes()


def smallnorb(folder, count=10, enlarge=1):
    images, index = pictures(count, 48, 48, 2), np.arange(count, dtype="<i4")
    pairs = np.moveaxis(images, -1, 1).repeat(enlarge, axis=2).repeat(enlarge, axis=3)
    arrays = pairs, index % 5, np.column_stack([index // 5, index % 9, 2 * (index % 18), index % 6])
    _write(folder, "smallnorb", [_matrix(x[:n]) for n in (count, 2 * count // 5) for x in arrays])
    return images, index % 5
