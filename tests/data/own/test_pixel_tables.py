from pathlib import Path

import numpy as np
import pytest

from scae_jax import InputError
from tests.data.own.samples import PIXELS, assert_digits, labels, load, said, sizes

X, Y = PIXELS[:8].reshape(8, -1), [0, 1, 2, 1, 0, 1, 2, 0]
NAMES = [f"pixel{n}" for n in range(784)]


def read(heading, row, delimiter=",", **fields):
    rows = [heading] * bool(heading) + [row(n, X[n].tolist()) for n in range(8)]
    Path("x.csv").write_text("\n".join(delimiter.join(map(str, cells)) for cells in rows))
    return load("x.csv", **fields)


def first(n, x):
    return [Y[n], *x]


FORMS = {
    "kaggle": (["label", *NAMES], first),
    "ids": (["id", "file", *NAMES, "class"], lambda n, x: [n, f"{n}.png", *x, Y[n]]),
    "rows and columns": (["label", *(f"{r}x{c}" for r, c in np.ndindex(28, 28))], first),
    "features": (["digit", *(f"V{n}" for n in range(784))], first),
    "pandas": (["", *range(784), "target"], lambda n, x: [n, *x, Y[n]]),
    "all numbered": (list(range(785)), first),
    "sorted as text": (
        ["label", *sorted(NAMES)],
        lambda n, x: [Y[n], *np.take(x, np.argsort(NAMES))],
    ),
    "label first": ([], first),
    "label last": ([], lambda n, x: [*x, Y[n]]),
    "savetxt": ([], lambda n, x: [f"{v:.18e}" for v in (Y[n], *np.divide(x, 255))], " "),
    "decimal commas": ([], lambda n, x: [Y[n], *(str(v / 255).replace(".", ",") for v in x)], ";"),
    "one cell": (["emotion", "pixels"], lambda n, x: [Y[n], " ".join(map(str, x))]),
    "a list": (["image", "label"], lambda n, x: [f'"{x}"', Y[n]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(form):
    dataset = read(*FORMS[form])
    assert_digits(dataset)
    assert labels(dataset) == Y


@pytest.mark.parametrize("heading", [NAMES, []])
def test_without_labels(heading):
    dataset = read(heading, lambda _, x: x)
    assert_digits(dataset)
    assert labels(dataset) == 0


def test_a_split_column():
    def row(n, x):
        return [Y[n], " ".join(map(str, x)), "Training" if n < 5 else "PrivateTest"]

    assert sizes(read(["emotion", "pixels", "Usage"], row)) == (5, 3)


def test_other_shapes_come_from_the_headings_or_the_field():
    def oblong(n, x):
        return [Y[n], *x[: 20 * 28]]

    with pytest.raises(InputError, match=r"data\.shape"):
        read(["label", *NAMES[:560]], oblong)
    headings = ["label", *(f"pixel_{r}_{c}" for r, c in np.ndindex(20, 28))]
    for dataset in (read(headings, oblong), read([], oblong, shape="20x28")):
        np.testing.assert_array_equal(dataset.train.images[..., 0], PIXELS[:8, :20])


def test_a_row_without_a_label_is_named():
    dataset = read(["label", *NAMES], lambda n, x: ["n/a" if n == 3 else Y[n], *x])
    assert "No label is given for 1 image (3)" in said(dataset)


def test_a_label_at_either_end_must_be_named():
    def both(n, x):
        return [Y[n], *x[:-1], n % 2]

    with pytest.raises(InputError, match=r"(?s)label_column=1 .*label_column=785"):
        read([], both)
    assert labels(read([], both, label_column="785")) == [0, 1] * 4


@pytest.mark.parametrize("spoil", [lambda x: x[:-9], lambda x: [*x, 1], lambda x: ["", *x[1:]]])
def test_a_bad_row_is_named(spoil):
    with pytest.raises(InputError, match="Line 5 "):
        read(["label", *NAMES], lambda n, x: [Y[n], *(spoil(x) if n == 3 else x)])


def test_signals_with_their_label_first():
    for name, rows in {"Pump_TRAIN.tsv": range(6), "Pump_TEST.tsv": range(6, 8)}.items():
        lines = ("\t".join(map(str, [Y[n], *X[n, 300:396] / 255])) for n in rows)
        Path(name).write_text("\n".join(lines))
    dataset = load(".", shape="NW", label_column="1")
    assert (dataset.train.images.shape, labels(dataset)) == ((6, 1, 96, 1), Y[:6])
    assert sizes(load("Pump_TRAIN.tsv", shape="NW")) == (6,)
