import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io

from scae_jax import InputError
from tests.data.own.samples import PIXELS, advice, assert_digits, labels, load, said, sizes, splits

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
    with pytest.raises(InputError, match="several ways") as error:
        load("x.npy")
    np.testing.assert_array_equal(load("x.npy", **advice(error)[axes[1] > 1]).train.images, color)


@pytest.mark.parametrize(
    ("given", "names"),
    [
        (Y * 5 + 2, (2, 7)),
        (Y[:, None].astype(float), (0, 1)),
        (np.eye(2)[Y], (0, 1)),
        (np.array(["cat", "chèvre"])[Y], ("cat", "chèvre")),
        (np.array([b"a", b"b"])[Y], ("a", "b")),
    ],
)
def test_labels(given, names):
    np.savez("set.npz", X=X, y=given)
    np.save("x.npy", X)
    np.save("y.npy", given)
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
        ({"images": X[0]}, r"shape \[28, 28\]"),
        ({"images": X[:0]}, "is empty"),
        ({"images": np.full((2, 9, 9), np.nan)}, "No image can be used"),
        ({"images": X, "labels": Y[:5]}, "for 8 images"),
        ({"images": X, "labels": Y.astype(object)}, r"astype\(str\)"),
        ({"one": X, "other": X}, "image_column=other"),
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


@pytest.mark.parametrize("shape", [(-1, 28, 28), (-8, -28, 28)])
def test_a_negative_size(shape):
    file = io.BytesIO()
    header = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    Path("x.npy").write_bytes(file.getvalue() + X.tobytes())
    with zipfile.ZipFile("x.npz", "w") as archive:
        archive.write("x.npy")
    for name in ("x.npy", "x.npz"):
        with pytest.raises(InputError, match="header gives a negative size"):
            load(name)


@pytest.mark.parametrize(
    "keys",
    [
        "x_train y_train x_val y_val x_test y_test",
        "train_images train_labels valid_images valid_labels test_images test_labels",
        "trainX trainY devX devY testX testY",
        "Xtr Ytr Xval Yval Xte Yte",
        "train_set_x train_set_y validation_set_x validation_set_y test_set_x test_set_y",
        "images labels val_images val_labels test_images test_labels",
        "training training_digit validation validation_digit testing testing_digit",
    ],
)
def test_splits_as_people_name_them(keys):
    parts = X, PIXELS[8:12], PIXELS[12:14]
    arrays = [array for x in parts for array in (x, Y[: len(x), None])]
    np.savez("set.npz", **dict(zip(keys.split(), arrays, strict=True)))
    for split, wanted in zip(splits(load("set.npz")).values(), parts, strict=True):
        np.testing.assert_array_equal(split.images[..., 0], wanted)
        assert split.labels.tolist() == Y[: len(wanted)].tolist()


@pytest.mark.parametrize(
    "arrays",
    [
        {"split": ["train"] * 5 + ["test"] * 3},
        {"is_test": np.arange(8) > 4},
        {"test_mask": np.arange(8) > 4},
        {"train_idx": np.arange(5), "test_idx": [7, 6, 5]},
        {"test_indices": [5, 6, 7]},
    ],
)
def test_splits_in_arrays_of_their_own(arrays):
    np.savez("set.npz", images=X, labels=Y, **arrays)
    dataset = load("set.npz")
    assert_digits(dataset, count=5)
    assert sizes(dataset) == (5, 3)


@pytest.mark.parametrize(
    ("arrays", "wanted"),
    [
        ({"filenames": [f"{n % 2}.png" for n in range(8)]}, 0),
        ({"label": [f"{n}.png" for n in range(8)]}, 0),
        ({"label": np.arange(8) + 0.5}, 0),
        ({"ids": Y}, 0),
        ({"serial": np.arange(8)}, 0),
        ({"x": Y, "y": Y}, 0),
        ({"masks": X, "boxes": np.ones((8, 4)) * 3}, 0),
        ({"digit": Y, "paths": list("abcdefgh")}, Y.tolist()),
        ({"classes": ["a", "b"], "y": Y}, Y.tolist()),
        ({"labels": ["0", "1.0", "0.0", "1"] * 2}, Y.tolist()),
        ({"labels": [[1, 0], [1, 1]] * 4}, [{0}, {0, 1}] * 4),
    ],
)
def test_which_array_holds_the_labels(arrays, wanted):
    np.savez("set.npz", images=X, **arrays)
    dataset = load("set.npz")
    assert_digits(dataset)
    assert labels(dataset) == wanted
    assert wanted or all(name in said(dataset) for name in arrays)


def test_arrays_can_be_named():
    np.savez("set.npz", a=~X, b=X, c=Y, d=1 - Y, patients=np.arange(8) // 4)
    dataset = load("set.npz", image_column="b", label_column="d", test_share=0.25)
    assert dataset.test.images.tobytes() in (X[:4].tobytes(), X[4:].tobytes())
    assert labels(dataset) == [1, 0, 1, 0]


PHOTO = np.kron(X[0], np.ones((4, 4), np.uint8))


@pytest.mark.parametrize(
    ("array", "shape", "wanted"),
    [
        (PHOTO[24:88, 24:88], "HW", (1, 64, 64, 1)),
        (PHOTO[30:80, 24:88], "HW", (1, 50, 64, 1)),
        (PHOTO[30:80, 30:78], "HW", (1, 50, 48, 1)),
        (np.dstack(X[:3]), "HWC", (1, 28, 28, 3)),
        (X[:3], "CHW", (1, 28, 28, 3)),
        (np.dstack(X), "HWN", (8, 28, 28, 1)),
        (np.dstack(X)[:, :, None], "h, w, c, n", (8, 28, 28, 1)),
        (X.reshape(8, -1)[:, :200], "NW", (8, 1, 200, 1)),
        (X[:, :20].reshape(8, -1), "20x28", (8, 20, 28, 1)),
        (X[:, :20, :, None].repeat(7, 3), "NHWC", (8, 20, 28, 7)),
        (X.reshape(1, 8, 28, 28)[:, :, :8, :8], "NCHW", (1, 8, 8, 8)),
    ],
)
def test_a_shape_that_is_not_plain_must_be_named(array, shape, wanted):
    np.save("x.npy", array)
    with pytest.raises(InputError, match=r"data\.shape="):
        load("x.npy")
    images = load("x.npy", shape=shape).train.images
    assert images.shape == wanted
    first = array[..., 0] if shape[-1] in "Nn" else array[0] if "C" in shape[:2] else array
    if shape not in ("NCHW", "NHWC"):
        assert images[0, ..., 0].tobytes() in np.atleast_3d(first)[..., 0].tobytes()


@pytest.mark.parametrize("axis", [1, 3])
def test_many_bands(axis):
    bands = [np.roll(X, n) for n in range(7)]
    np.save("x.npy", np.stack(bands, axis))
    np.testing.assert_array_equal(load("x.npy").train.images, np.stack(bands, -1))


def test_a_fourth_band_is_no_opacity():
    bands = np.stack([X, X, X, np.arange(X.size, dtype=np.uint8).reshape(X.shape)], -1)
    np.save("x.npy", bands)
    with pytest.raises(InputError, match=r"data\.channels=4"):
        load("x.npy")
    np.testing.assert_array_equal(load("x.npy", channels=4).train.images, bands)


@pytest.mark.parametrize("shape", [(8, 1, 784), (8, 1, 784, 1), (8, 4, 196, 1)])
def test_signals_keep_their_length(shape):
    np.save("x.npy", X.reshape(shape))
    np.testing.assert_array_equal(load("x.npy").train.images, X.reshape(*shape[:3], 1))


def test_a_name_may_list_several_labels_as_a_cell_does():
    cells = np.array(["cat", "dog", "cat;dog", "hot dog"])
    np.savez("x.npz", x_train=X[:4], y_train=cells, x_test=X[4:5], y_test=cells[2:3])
    dataset = load("x.npz")
    assert dataset.class_names == ("cat", "dog", "hot dog")
    assert dataset.test.labels.tolist() == [[True, True, False]]
    whole = load("x.npz", label_separator="none")
    assert whole.class_names == ("cat", "cat;dog", "dog", "hot dog")


def test_feature_maps_are_no_pictures_with_an_opacity():
    maps = np.random.default_rng(0).normal(-1, 1, (8, 64, 4, 4)).clip(0, 1)
    np.savez("x.npz", x=maps, y=Y)
    assert load("x.npz").train.images.shape == (8, 4, 4, 64)


def test_matlab_files_are_read_and_others_name_the_line_that_converts_them():
    scipy.io.savemat("x.mat", {"X": np.dstack(X)[:, :, None], "y": Y[:, None]})
    with pytest.raises(InputError, match="shape=HWCN"):
        load("x.mat")
    assert_digits(dataset := load("x.mat", shape="HWCN"))
    assert labels(dataset) == Y.tolist()
    for name, line in {"x.h5": r"h5py.File\('x.h5'\)", "x.zip": "zipfile -e 'x.zip'"}.items():
        Path(name).touch()
        with pytest.raises(InputError, match=line):
            load(name)


@pytest.mark.parametrize(
    ("images", "shape"),
    [(X[..., None], ""), (X[:, :20, :, None], "20x28"), (np.stack([X, ~X, X // 2], -1), "28x28x3")],
)
def test_matlab_flattens_by_columns(images, shape):
    scipy.io.savemat("set.mat", {"fea": images.reshape(8, -1, order="F"), "gnd": Y})
    np.testing.assert_array_equal(load("set.mat", shape=shape).train.images, images)


def test_matlabs_rows_can_be_read_row_by_row():
    scipy.io.savemat("set.mat", {"fea": X.reshape(8, -1)})
    assert "data.shape=NHW" in said(load("set.mat"))
    assert_digits(load("set.mat", shape="NHW"))


def test_an_unnamed_row_of_marks_for_each_image_is_its_labels():
    np.savez("set.npz", X[:4], [[1, 0, 0], [0, 1, 1], [1, 1, 0], [0, 0, 1]])
    assert labels(load("set.npz")) == [{0}, {1, 2}, {0, 1}, {2}]
