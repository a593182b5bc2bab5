import gzip

import numpy as np
import pytest

from scae_jax import InputError, data
from scae_jax.data._smallnorb import is_familiar
from tests.data import files

WRITERS = {
    "mnist": files.mnist,
    "fashion_mnist": files.mnist,
    "svhn": files.svhn,
    "cifar10": files.cifar10,
    "smallnorb": files.smallnorb,
}


def compress(folder):
    for path in list(folder.iterdir()):
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
        path.unlink()


def assert_holds(dataset, images, labels):
    for split, count in ((dataset.train, 10), (dataset.test, 4)):
        np.testing.assert_array_equal(split.images, images[:count], strict=True)
        np.testing.assert_array_equal(split.labels, labels[:count])


@pytest.mark.parametrize("name", WRITERS)
def test_reads_plain_and_gzipped_files_and_records_them_as_unofficial(tmp_path, name):
    written = WRITERS[name](tmp_path / name)
    plain = data.load(name, tmp_path)
    compress(tmp_path / name)
    gzipped = data.load(name, tmp_path)
    assert_holds(plain, *written)
    assert_holds(gzipped, *written)
    assert [s.sha256 for s in plain.sources] == [s.sha256 for s in gzipped.sources]
    assert {source.official for source in plain.sources} == {False}


@pytest.mark.parametrize("gzipped", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_named_and_kept(tmp_path, name, gzipped):
    WRITERS[name](tmp_path / name)
    if gzipped:
        compress(tmp_path / name)
    for path in (tmp_path / name).iterdir():
        whole = path.read_bytes()
        for length in (0, 5, len(whole) - 9):
            path.write_bytes(whole[:length])
            with pytest.raises(InputError, match=f"{path.name} is truncated"):
                data.load(name, tmp_path)
            assert path.stat().st_size == length
        path.write_bytes(whole)


def test_cifar_as_its_archive(tmp_path):
    written = files.cifar10(tmp_path / "cifar10", archive=True)
    assert_holds(data.load("cifar10", tmp_path), *written)


def test_a_missing_cifar_batch_is_named(tmp_path):
    files.cifar10(tmp_path / "cifar10")
    (tmp_path / "cifar10" / "data_batch_3.bin").unlink()
    with pytest.raises(InputError, match="lacks data_batch_3"):
        data.load("cifar10", tmp_path)


@pytest.mark.parametrize(
    ("labels", "problem"), [([1] * 9, "9 labels for 10"), ([11] * 10, "outside")]
)
def test_labels_that_do_not_fit(tmp_path, labels, problem):
    files.mnist(tmp_path / "mnist", labels)
    with pytest.raises(InputError, match=f"train-labels.* {problem}"):
        data.load("mnist", tmp_path)


def test_smallnorb_takes_its_size_from_the_header(tmp_path):
    written = files.smallnorb(tmp_path / "smallnorb", enlarge=2)
    assert_holds(data.load("smallnorb", tmp_path), *written)


def test_familiar_viewpoints(tmp_path):
    files.smallnorb(tmp_path / "smallnorb", count=18)
    train = data.load("smallnorb", tmp_path).train
    for name, degrees in {"azimuth": {300, 320, 340, 0, 20, 40}, "elevation": {30, 35, 40}}.items():
        assert set(train.attributes[name][is_familiar(train, name)]) == degrees


def test_the_environment_names_the_data_directory(tmp_path, monkeypatch):
    written = files.svhn(tmp_path / "svhn")
    monkeypatch.setenv("SCAE_DATA_DIR", str(tmp_path))
    assert_holds(data.load("svhn"), *written)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match="svhn, cifar10"):
        data.load("svnh")


def test_the_shipped_digits():
    digits = data.load("digits")
    assert (digits.train.images.shape, len(digits.test)) == ((4000, 28, 28, 1), 1000)
    assert set(np.bincount(np.concatenate([digits.train.labels, digits.test.labels]))) == {500}
    assert not {x.tobytes() for x in digits.train.images} & {
        x.tobytes() for x in digits.test.images
    }


def test_real_mnist_is_official_however_it_was_gzipped(real_data):
    mnist = data.load("mnist", real_data)
    assert (len(mnist.train), len(mnist.test)) == (60_000, 10_000)
    assert mnist.train.labels[:5].tolist() == [5, 0, 4, 1, 9]
    assert all(source.official for source in mnist.sources)


@pytest.mark.parametrize("name", ["svhn", "cifar10"])
def test_real_photographs(real_data, name):
    train = data.load(name, real_data).train
    assert set(train.labels) == set(range(10))
    images = train.images[:200].astype(float)
    for axis in (1, 2):  # A wrong layout would make neighbours unrelated.
        assert np.abs(np.diff(images, axis=axis)).mean() < images.std() / 3


def test_real_smallnorb_never_scores_a_training_object(real_data):
    norb = data.load("smallnorb", real_data)
    assert norb.train.images.shape == norb.test.images.shape == (24_300, 48, 48, 2)
    splits = (*norb.train.divide(4860), norb.test)
    instances = [set(split.attributes["instance"]) for split in splits]
    assert instances == [{6, 7, 8, 9}, {4}, {0, 1, 2, 3, 5}]
