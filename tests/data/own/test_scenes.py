import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

from scae_jax import InputError, data
from scae_jax.tasks._images import ImageDataConfig, divide, leaks


def scene():
    """Three stripes, with a margin that has no labels."""
    labels = np.zeros((40, 24), np.uint8)
    labels[:, 3:] = np.arange(21) // 7 + 1
    cube = np.random.default_rng(0).integers(0, 100, (40, 24, 6)) + 500 * np.eye(6)[labels]
    return cube.astype(np.uint16), labels


def load(path="scene.npz", **fields):
    return data.load(path, example="bands", **{"patch": 5, "test_share": 0.3} | fields)


def test_patches_lie_around_their_pixels():
    cube, labels = scene()
    np.savez("scene.npz", cube=cube, labels=labels)
    dataset = load()
    rows, columns = dataset.train.attributes["place"].T
    assert (np.array(dataset.class_names)[dataset.train.labels] == labels[rows, columns]).all()
    stored = dataset.preparation.undone(np.asarray(dataset.train.images))
    assert (stored[:, 2, 2] == cube[rows, columns]).all()
    assert (stored[(rows == 9) & (columns == 10)][0] == cube[7:12, 8:13]).all()


def test_by_default_no_test_patch_shares_a_pixel_with_training():
    cube, labels = scene()
    np.savez("scene.npz", cube=cube, labels=labels)
    apart, mixed = load(), load(scene_split="pixels")
    gaps = apart.train.attributes["place"][:, None] - apart.test.attributes["place"]
    assert np.abs(gaps).max(axis=-1).min() == 5
    assert not leaks(apart.train, apart.test, "test", "patches")
    assert "overlaps" in leaks(mixed.train, mixed.test, "test", "patches")[0]
    with pytest.raises(InputError, match="No held-out patch is clear"):
        load(patch=41)


@pytest.mark.parametrize(
    ("name", "field"), [("validation", {"validation_size": 100}), ("curve", {"curve_share": 0.2})]
)
def test_pixels_that_training_holds_out_are_apart_too(name, field):
    cube, labels = scene()
    np.savez("scene.npz", cube=cube, labels=labels)
    splits = divide(ImageDataConfig(**field), load())
    assert set(splits[name].labels) == {0, 1, 2}
    assert not leaks(splits["train"], splits[name], name, "patches")
    with pytest.raises(InputError, match="No patch that is held out"):
        divide(ImageDataConfig(validation_size=1), load())


def test_every_way_of_saving_a_scene_gives_the_same():
    cube, labels = scene()
    np.savez("scene.npz", cube=cube, labels=labels)
    np.savez("first.npz", data=cube.transpose(2, 0, 1), gt=np.where(labels, labels, np.nan))
    scipy.io.savemat("cube.mat", {"pines": cube})
    scipy.io.savemat("gt.mat", {"pines_gt": labels})
    tifffile.imwrite("cube.tif", cube, photometric="minisblack", planarconfig="contig")
    coloured = Image.fromarray(labels)
    coloured.putpalette(bytes(range(12)))
    coloured.save("gt.png")
    wanted = load().test
    for found in (
        load("first.npz"),
        load("cube.mat", labels="gt.mat"),
        load("cube.tif", labels="gt.png"),
    ):
        np.testing.assert_allclose(found.test.images, wanted.images, atol=1e-3)
        assert found.test.labels.tolist() == wanted.labels.tolist()


def test_maps_may_give_the_splits():
    cube, labels = scene()
    is_top = np.arange(40)[:, None] < 10
    np.savez("scene.npz", cube=cube, train_labels=labels * is_top, test_labels=labels * ~is_top)
    assert (len(load().train), len(load().test)) == (210, 630)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda cube, labels: {"cube": cube}, "no map of labels"),
        (lambda cube, labels: {"cube": cube, "y": labels[1:]}, r"its map .* \[39, 24\]"),
        (lambda cube, labels: {"cube": cube * np.nan, "y": labels}, "NaN"),
        (lambda cube, labels: {"cube": cube, "y": labels - 1.0}, "0 may be a class"),
        (lambda cube, labels: {"cube": cube, "a": labels, "b": labels}, "may be the map"),
    ],
)
def test_a_bad_scene_is_named(change, message):
    np.savez("scene.npz", **change(*scene()))
    with pytest.raises(InputError, match=message):
        load()


def test_a_manifest_reads_a_scene_as_it_was_read():
    cube, labels = scene()
    np.savez("scene.npz", cube=cube.transpose(2, 0, 1), labels=labels)
    first = load()
    assert (load(manifest=first.manifest).test.images == first.test.images).all()
