import zipfile
from pathlib import Path

import numpy as np
import pytest

from scae_jax import InputError
from tests.own_data.samples import PIXELS, assert_digits, load

X, Y = PIXELS[:8], np.arange(8) % 2
FORMS = {
    "plain": X,
    "channels last": X[..., None],
    "channels first": X[:, None],
    "flattened": X.reshape(8, -1),
    "0..1": X / 255,
    "0..255": X.astype(np.float32),
    "-1..1": X / 127.5 - 1,
    "int64": X.astype(np.int64),
    "16 bits": X.astype(np.uint16) * 257,
    "big-endian": X.astype(">f4"),
    "fortran": np.asfortranarray(X),
    "rgba": np.stack([X, X, X, np.full_like(X, 255)], axis=-1),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(form):
    np.save("x.npy", FORMS[form])
    np.savez_compressed("x.npz", FORMS[form])
    for path in ("x.npy", "x.npz"):
        assert_digits(load(path))


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_flattened_colour_in_either_order(axes):
    color = np.stack([X, X // 2, ~X], axis=-1)
    np.save("x.npy", color.transpose(axes).reshape(8, -1))
    np.testing.assert_array_equal(load("x.npy").train.images, color)


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (Y * 5 + 2, (2, 7)),
        (Y[:, None].astype(float), (0, 1)),
        (np.eye(2)[Y], (0, 1)),
        (np.array(["cat", "chèvre"])[Y], ("cat", "chèvre")),
        (np.array([b"a", b"b"])[Y], ("a", "b")),
    ],
)
def test_labels(labels, names):
    np.savez("set.npz", X=X, y=labels)
    np.save("x.npy", X)
    np.save("y.npy", labels)
    for dataset in (load("set.npz"), load("x.npy", labels="y.npy")):
        assert (dataset.class_names, dataset.train.labels.tolist()) == (names, Y.tolist())


def test_a_given_test_set_is_kept():
    np.savez("set.npz", x_train=X, y_train=Y, x_test=PIXELS[8:11], y_test=Y[:3])
    dataset = load("set.npz", test_share=0.5)
    assert_digits(dataset)
    np.testing.assert_array_equal(dataset.test.images[..., 0], PIXELS[8:11])


def test_nan_is_named_and_can_be_skipped():
    np.savez("set.npz", images=np.insert(X / 255, 3, np.nan, axis=0), labels=np.insert(Y, 3, 0))
    with pytest.raises(InputError, match="image 3 holds NaN"):
        load("set.npz")
    dataset = load("set.npz", skip_corrupt=True)
    assert_digits(dataset)
    assert dataset.train.labels.tolist() == Y.tolist()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": (X - X.mean()) / X.std()}, "has values from -0.4.* Scale them"),
        ({"images": X[0]}, r"shape \[28, 28\]"),
        ({"images": X[:0]}, "is empty"),
        ({"images": np.full((2, 9, 9), np.nan)}, "No image can be used"),
        ({"images": X, "labels": Y[:5]}, "for 8 images"),
        ({"images": X, "labels": Y / 2}, "whole number or a name"),
        ({"images": X, "labels": Y.astype(object)}, r"astype\(str\)"),
        ({"one": X, "other": X}, "Name the pictures"),
    ],
)
def test_what_cannot_be_read_says_why(arrays, message):
    np.savez("set.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load("set.npz")


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_a_truncated_file(name):
    np.save("x.npy", X)
    np.savez("x.npz", X)
    whole = Path(name).read_bytes()
    for length in (0, 20, len(whole) - 200):
        Path(name).write_bytes(whole[:length])
        with pytest.raises(InputError, match=f"{name}: it is truncated"):
            load(name)


@pytest.mark.parametrize(("count", "message"), [(10**9, "limit is 64 GiB"), (10**7, "truncated")])
def test_a_header_alone_allocates_nothing(count, message):
    with zipfile.ZipFile("x.npz", "w") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "|u1", "fortran_order": False, "shape": (count, 28, 28)}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(InputError, match=message):
        load("x.npz")
