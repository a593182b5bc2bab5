"""Whatever a file holds, a reader gives the right data or an InputError, and soon.

SCAE_FUZZ=5000 tries so many new examples for each test, in place of the few fixed ones.
"""

import csv
import functools
import gzip
import io
import os
import signal
import tempfile
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from scae_jax import InputError, data
from tests.data import files as standard
from tests.data.own.samples import PIXELS, files, labels, noise, save, splits

EXAMPLES = int(os.environ.get("SCAE_FUZZ", 0))
MOST_SECONDS, MOST_BYTES = 20, 2**29  # Of the processor, and far above what any file here needs.

fuzz = settings(
    max_examples=EXAMPLES or 20,
    derandomize=not EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _stop_at_the_alarm():
    def stop(*_):
        pytest.fail(f"Reading took over {MOST_SECONDS} seconds of the processor.")

    if not hasattr(signal, "setitimer"):
        pytest.skip("needs setitimer, to stop a reader that never ends")
    previous = signal.signal(signal.SIGVTALRM, stop)
    yield
    signal.signal(signal.SIGVTALRM, previous)


def read(*arguments, **fields):
    """A data set that is whole, or None for an InputError."""
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
    tracemalloc.start()
    try:
        dataset = data.load(*arguments, **fields)
    except InputError:
        return None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < MOST_BYTES
    for split in splits(dataset).values():
        assert (split.images.ndim, split.images.size > 0) == (4, True)
        assert np.isfinite(split.images).all()
        assert split.images.shape[1:] == dataset.train.images.shape[1:]
        assert split.labels is None or len(split.labels) == len(split)
        assert split.labels is None or split.labels.max() < dataset.num_classes
    return dataset


def written(name, contents):
    Path(name).write_bytes(contents)
    return Path(name)


@st.composite
def damaged(draw, whole, pieces=st.nothing()):  # noqa: B008
    """With a few stretches replaced, most of them near the header."""
    contents = bytearray(draw(whole))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, 150) | st.integers(0, 2**20)) % (len(contents) + 1)
        piece = draw(st.binary(max_size=4) | st.sampled_from([b"\xff" * 4, bytes(4)]) | pieces)
        length = draw(st.sampled_from([len(piece), len(piece), 0, 1, len(contents)]))
        contents[start : start + length] = piece
    return bytes(contents)


def saved(function, *arguments, **options):
    function(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


X, Y = PIXELS[:4, 10:16, 9:16], np.array(["cat", "dog"] * 2)
HEADER_PIECES = st.sampled_from([b"-", b"0", b"9" * 12, b"O", b"V", b"U", b"(", b",", b"[", b"f8"])


@fuzz
@given(damaged(st.sampled_from([saved(np.save, x) for x in (X, X / 255, Y)]), HEADER_PIECES))
@example(saved(np.save, X).replace(b"(4, 6, 7)", b"(4, 6, 7["))
@example(saved(np.save, X).replace(b"NUMPY\x01", b"NUMPY"))  # A header of 1.6 GB.
def test_npy(contents):
    read(written("x.npy", contents))
    np.save("images.npy", X)
    read("images.npy", labels="x.npy")
    with zipfile.ZipFile("x.npz", "w") as archive:
        archive.write("images.npy")
        archive.write("x.npy", "labels.npy")
    read("x.npz")


@fuzz
@given(damaged(st.sampled_from([saved(f, x=X, y=Y) for f in (np.savez, np.savez_compressed)])))
def test_a_damaged_npz_never_gives_other_pixels(contents):
    if dataset := read(written("x.npz", contents), test_share=0):
        np.testing.assert_array_equal(dataset.train.images[..., 0], X)


KEYS = "x y images labels x_train y_train X_test y_val split group test_idx train_mask classes a"
SHAPES = st.lists(st.sampled_from([0, 1, 3, 4, 4, 5, 9]), max_size=4).map(tuple)
TYPES = st.sampled_from(["u1", "u1", "?", ">i2", "u8", "f2", "f4", "f8", "c8", "S2", "U5", "M8[s]"])
FIELDS = st.fixed_dictionaries(
    {},
    optional={
        "shape": st.sampled_from(["HW", "NW", "NCHW", "HWN", "2x2", "3x3x1"]),
        "label_column": st.sampled_from(["a", "1", "2,3", "none"]),
        "image_column": st.sampled_from(["a", "x", "2"]),
        "value_range": st.just("-1..9"),
        "channels": st.sampled_from([1, 2, 3, 4]),
        "skip_corrupt": st.booleans(),
    },
)


@fuzz
@given(
    st.sampled_from([{}, {"images": X}, {"x_train": X, "x_test": X}]),
    st.dictionaries(st.sampled_from(KEYS.split()), arrays.arrays(TYPES, SHAPES | st.just(4))),
    st.just({}) | FIELDS,
)
def test_any_arrays(images, others, fields):
    np.savez("x.npz", **images | others)
    read("x.npz", **fields)


def picture(kind, mode):
    return saved(Image.fromarray(X[0]).convert(mode).save, kind)


PICTURES = [
    *(picture(kind, "RGB") for kind in ("png", "jpeg", "tiff", "bmp", "gif", "webp", "ppm", "tga")),
    *(picture("tiff", mode) for mode in ("F", "I", "CMYK")),
    *(picture("png", mode) for mode in ("P", "LA", "I;16")),
]


@fuzz
@given(damaged(st.sampled_from(PICTURES)))
@example(PICTURES[0][:33] + b"\x7f" + PICTURES[0][34:])  # A chunk of 2 GB.
def test_a_damaged_image_never_spoils_its_neighbours(contents):
    for name in "ac":
        save(f"set/{name}.png", PIXELS[0])
    written("set/b.png", contents)
    if dataset := read("set", skip_corrupt=True):
        np.testing.assert_array_equal(dataset.train.images[0, ..., 0], PIXELS[0])


@functools.cache
def listed_files(root):
    for n in range(4):
        save(root / f"{n}.png", noise(n))


ROWS = "\n".join(",".join(map(str, [n % 2, *noise(n, 16)])) for n in range(4))
TABLES = [
    "file,label,split,group\n0.png,a,train,p\n1.png,b,train,q\n2.png,a,val,r\n3.png,b,test,s\n",
    "id;a;b\n0;0;1\n1;1;1\n2;1;0\n",
    "0.png 0\n1.png 1\n",
    'emotion,pixels\n0,"' + " ".join("7" * 16) + '"\n1,' + " ".join("5" * 16),
    ROWS,
    ",".join(["label", *(f"{r}x{c}" for r, c in np.ndindex(4, 4))]) + "\n" + ROWS,
]
TABLE_PIECES = st.sampled_from([*'",;\t| \n\r#/\\[', "..", ".png", "label", "nan", "1e999", "²"])


@fuzz
@given(
    damaged(st.sampled_from(TABLES).map(str.encode), TABLE_PIECES.map(str.encode)) | st.binary(),
    st.just({}) | FIELDS,
)
def test_any_table(contents, fields):
    listed_files(Path("set").absolute())
    read(written("set/list.csv", contents), **fields)


@fuzz
@given(
    st.lists(st.text("abé猫 ,;\"'\t", max_size=5).map("x{}x".format), min_size=4, max_size=4),
    st.text(st.characters(categories=["L", "N", "P", "Zs"]), max_size=9),
    st.permutations(["file", "label", "note"]),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
@example(["x;x"] * 4, ";", ["file", "note", "label"], "\t", csv.QUOTE_MINIMAL, "utf-8")
@example(list("abab"), ",1,2,3", ["file", "note", "label"], "\t", csv.QUOTE_MINIMAL, "utf-8")
def test_a_sound_table_is_read_as_written(names, note, headings, delimiter, quoting, encoding):
    listed_files(Path("set").absolute())
    with Path("set/list.csv").open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, headings, delimiter=delimiter, quoting=quoting)
        writer.writeheader()
        writer.writerows(
            {"file": f"{n}.png", "label": x, "note": note} for n, x in enumerate(names)
        )
    dataset = read("set/list.csv", test_share=0, label_separator="none")
    assert files(dataset.train) == [f"{n}.png" for n in range(4)]
    assert labels(dataset) == (names if len(set(names)) > 1 else 0)


FOLDERS = st.sampled_from(
    ["train", "test", "val", "cat", "dog", "masks", "images", "patient1", "patient2", "a_test"]
)


@fuzz
@given(st.sets(st.lists(FOLDERS, max_size=3).map(tuple), min_size=1, max_size=9))
@example({("val",), ("test",)})
def test_any_folders_keep_their_splits_apart_and_say_what_is_left_out(places):
    with tempfile.TemporaryDirectory(dir=".") as root:
        for n, place in enumerate(sorted(places)):
            save(Path(root, *place, f"{n}.png"), noise(n))
        dataset = read(Path(root), test_share=0.5)
    if dataset:
        names = [name for split in splits(dataset).values() for name in files(split)]
        assert len(names) == len(set(names))
        assert len(names) == len(places) or any("Left out" in n.text for n in dataset.notes)


@fuzz
@given(st.sampled_from(["mnist", "cifar10", "archive", "smallnorb"]), st.booleans(), st.data())
def test_the_files_of_standard_sets(name, gzipped, choices):
    with tempfile.TemporaryDirectory(dir=".") as root:
        if name == "archive":
            standard.cifar10(Path(root, name := "cifar10"), archive=True)
        else:
            getattr(standard, name)(Path(root, name))
        path = choices.draw(st.sampled_from(sorted(Path(root, name).iterdir())))
        whole = path.read_bytes()
        whole = gzip.decompress(whole) if path.suffix == ".gz" else whole
        path.write_bytes(
            choices.draw(damaged(st.just(gzip.compress(whole, 1, mtime=0) if gzipped else whole)))
        )
        read(name, root)
