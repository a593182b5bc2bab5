from pathlib import Path

import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

from scae_jax import InputError, data
from scae_jax.tasks._images import ImageDataConfig, divide, leaks
from tests.data.own.samples import advice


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


def geotiff(path, values, no_data=None, **options):
    tags = [] if no_data is None else [(42113, "s", 0, str(no_data))]
    options = {"photometric": "minisblack", "planarconfig": "contig"} | options
    tifffile.imwrite(path, values, extratags=tags, **options)
    return path


def envi(name, values, interleave="bsq", more=""):
    height, width, bands = values.shape
    axes = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}[interleave]
    Path(f"{name}.img").write_bytes(values.transpose(axes).astype(">i2").tobytes())
    Path(f"{name}.hdr").write_text(
        f"ENVI\nsamples = {width}\nlines = {height}\nbands = {bands}\nheader offset = 0\n"
        f"data type = 2\ninterleave = {interleave}\nbyte order = 1\n{more}\n"
    )
    return f"{name}.hdr"


def assert_reads_as(found, cube, labels):
    np.savez("plain.npz", cube=cube, labels=labels)
    wanted = load("plain.npz")
    assert found.manifest == wanted.manifest
    np.testing.assert_allclose(found.train.images, wanted.train.images, atol=1e-3)


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_envi(interleave):
    cube, labels = scene()
    for path in envi("cube", cube, interleave), "cube.img":
        assert_reads_as(load(path, labels=envi("gt", labels[..., None])), cube, labels)
    Path("cube.img").write_bytes(bytes(9))
    with pytest.raises(InputError, match="shorter than the header says"):
        load("cube.hdr", labels="gt.hdr")
    Path("cube.img").unlink()
    with pytest.raises(InputError, match="not beside it"):
        load("cube.hdr", labels="gt.hdr")


@pytest.mark.parametrize("compression", ["lzw", "zstd"])
def test_compressed_geotiffs(compression):
    pytest.importorskip("imagecodecs", reason="needs the rasters extra")
    cube, labels = scene()
    geotiff("cube.tif", np.float32(cube), compression=compression, predictor=True, tile=(16, 16))
    geotiff("gt.tif", np.int32(labels), compression=compression)
    assert_reads_as(load("cube.tif", labels="gt.tif"), cube, labels)


def test_a_scene_in_a_struct():
    cube, labels = scene()
    about = {"labels": np.where(labels, np.int8(labels), -1), "corners": np.eye(2)}
    scipy.io.savemat("scene.mat", {"hsi": {"Data": cube, "about": about}})
    assert_reads_as(load("scene.mat"), cube, labels)


@pytest.mark.parametrize(("name", "dtype"), [("a.tif", "u1"), ("a.tif", "u2"), ("a.png", "u1")])
def test_a_fourth_band_is_an_opacity_only_if_it_is_all_or_nothing(name, dtype):
    cube, labels = scene()
    cube = (cube[..., :4] // 3).astype(dtype)
    np.save("gt.npy", labels)

    def saved():
        tifffile.imwrite(name, cube) if name == "a.tif" else Image.fromarray(cube).save(name)
        return load(name, labels="gt.npy")

    assert_reads_as(saved(), cube, labels)
    cube[..., 3], cube[:4, :, 3] = np.iinfo(dtype).max, 0
    assert_reads_as(saved(), np.where(cube[..., 3:], cube[..., :3], np.nan), labels)


@pytest.mark.parametrize("how", ["tiff", "envi", "field"])
def test_pixels_without_data_are_missing(how):
    cube, labels = scene()
    filled, gap = cube.astype(np.int16), -1
    filled[:6] = gap
    np.save("gt.npy", labels)
    path = geotiff("cube.tif", filled, gap if how == "tiff" else None)
    path = envi("cube", filled, more=f"data ignore value = {gap}") if how == "envi" else path
    found = load(path, labels="gt.npy", no_data="-1" * (how == "field"))
    assert_reads_as(found, np.where(filled == gap, np.nan, cube), labels)
    assert found.train.attributes["place"][:, 0].min() == 6
    assert found.preparation.no_data == (gap,)


@pytest.mark.parametrize(("void", "declared"), [(255, None), (-1, None), (65535, None), (4, 4)])
def test_a_maps_voids_are_no_class(void, declared):
    cube, labels = scene()
    np.save("cube.npy", cube)
    geotiff("gt.tif", np.where(labels, np.int32(labels), void), declared)
    assert_reads_as(load("cube.npy", labels="gt.tif"), cube, labels)
    geotiff("gt.tif", np.where(labels, np.int32(labels) - 1, void), declared)
    with pytest.raises(InputError, match="0 may be a class") as error:
        load("cube.npy", labels="gt.tif")
    found = [load("cube.npy", labels="gt.tif", **fields).class_names for fields in advice(error)]
    assert found == [(0, 1, 2), (1, 2)]


def test_white_among_even_greys_is_a_class():
    cube, labels = scene()
    np.savez("scene.npz", cube=cube, labels=85 * labels)
    assert load().class_names == (85, 170, 255)


def test_a_map_in_colours_is_refused():
    cube, labels = scene()
    np.save("cube.npy", cube)
    colours = np.array([[0, 0, 0], [0, 0, 255], [0, 200, 0], [255, 0, 0]], np.uint8)
    Image.fromarray(colours[labels]).save("gt.png")
    with pytest.raises(InputError, match="no RGB colours"):
        load("cube.npy", labels="gt.png")
