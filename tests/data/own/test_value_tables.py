"""Tables with a signal, or features, in each row."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from scae_jax import InputError, data
from tests.data.own.samples import advice, labels, load, said

PETS = ["cat", "dog"] * 10
WAVES = np.random.default_rng(0).normal(size=(20, 24)).round(3)
TIMES = [f"t{n}" for n in range(24)]
NAMED = ["mean radius", "x", "y", "area 2", "group size"]


def write(rows, name="set.csv", delimiter=","):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return name


def read(rows, delimiter=",", example="signal", **fields):
    return load(write(rows, delimiter=delimiter), example=example, **fields)


def labelled(headings=TIMES, values=WAVES, heading="label"):
    return [[heading, *headings], *([pet, *x] for pet, x in zip(PETS, values, strict=True))]


def assert_holds(dataset, values):
    found = dataset.preparation.undone(np.asarray(dataset.train.images))
    np.testing.assert_allclose(np.squeeze(found), values, atol=1e-4 * np.abs(values).max())


HEADINGS = {
    "seconds": [round(0.004 * n, 3) for n in range(24)],
    "whole among decimals": [f"{900 + 1.7 * n:g}" for n in range(24)],
    "around a stimulus": [4 * n - 40 for n in range(24)],
    "with a unit": [f"{n / 4 - 1:g} ms" for n in range(24)],
    "as R writes them": [f"X{4 * n - 40}".replace("-", ".") for n in range(24)],
    "exponents": [f"{n * 2e-5:g}" for n in range(24)],
    "falling": [4000 - 2 * n for n in range(24)],
    "from 1": range(1, 25),
    "clock": [f"{n // 4:02}:{n % 4 * 15:02}" for n in range(24)],
    "months": [f"{2020 + n // 12}-{n % 12 + 1:02}-01" for n in range(24)],
    "letters": list("abcdefghijklmnopqrsuvwAB"),
}


@pytest.mark.parametrize("heading", ["label", "Bean Type"])
@pytest.mark.parametrize("form", HEADINGS)
def test_samples_keep_the_files_order(form, heading):
    dataset = read(labelled(HEADINGS[form], heading=heading))
    assert_holds(dataset, WAVES)
    assert labels(dataset) == PETS


def test_headings_that_were_sorted_as_text_are_counted():
    assert_holds(read(labelled(sorted(TIMES), WAVES[:, np.argsort(TIMES)])), WAVES)


@pytest.mark.parametrize("form", list(HEADINGS)[:8])
def test_a_row_of_times_is_no_signal(form):
    assert_holds(read([HEADINGS[form], *WAVES]), WAVES)


def test_times_below_the_headings_are_no_signal():
    rows = labelled()
    with pytest.raises(InputError, match=r"row below the headings .* delete it"):
        read([rows[0], ["ms", *HEADINGS["around a stimulus"]], *rows[1:]])


@pytest.mark.parametrize("is_headed", [False, True])
def test_a_ramp_with_a_class_is_an_example(is_headed):
    values = np.vstack([np.arange(24), WAVES[1:]])
    assert_holds(read(labelled(values=values)[not is_headed :]), values)


def test_a_short_first_signal_is_no_title():
    rows = labelled()[1:]
    rows[0][9:] = [""] * 16
    assert labels(read(rows)) == PETS


def test_a_first_row_that_only_rises_is_asked_about():
    rows = np.vstack([np.sort(WAVES[0]), WAVES[1:]])
    with pytest.raises(InputError, match="may hold headings") as error:
        read(rows)
    assert_holds(read(rows, **advice(error)[0]), rows[1:])
    assert_holds(read(rows, **advice(error)[1]), rows)
    assert_holds(read(labelled(values=rows)[1:]), rows)
    with pytest.raises(InputError, match="may hold headings"):
        read(np.sort(WAVES))


@pytest.mark.parametrize(
    "form", ["ch{c}_t{t}", "{name}{t}", "t{t}_{name}", "{t}_lead{c}", "ch{c}-{t}", "s{c}_{t}"]
)
@pytest.mark.parametrize("is_interleaved", [False, True])
def test_channels_in_the_headings_stay_apart(form, is_interleaved):
    signals = WAVES.reshape(20, 8, 3)
    places = sorted(np.ndindex(8, 3), key=lambda place: place if is_interleaved else place[::-1])
    headings = [form.format(t=t, c=c, name="xyz"[c]) for t, c in places]
    rows, fields = labelled(headings, [[x[n] for n in places] for x in signals]), {}
    if "ch" not in form and "lead" not in form:
        with pytest.raises(InputError, match="may be channels") as error:
            read(rows)
        fields = advice(error)[0]
    assert_holds(read(rows, **fields), signals)


@pytest.mark.parametrize("headings", [[*range(12)] * 2, [*TIMES[:20], "p1", "p2", "p3", "p4"]])
def test_what_may_be_channels_is_asked_about(headings):
    with pytest.raises(InputError, match="may be channels") as error:
        read(labelled(headings))
    assert_holds(read(labelled(headings), **advice(error)[0]), WAVES)


@pytest.mark.parametrize("text", ["t0..t19", "2..20,t19"])
def test_the_columns_can_be_named(text):
    assert_holds(read(labelled(), image_column=text), WAVES[:, :20])


def test_a_column_beside_the_samples_is_left_out_with_a_warning():
    dataset = read(labelled([*TIMES[:23], "rpm"]))
    assert_holds(dataset, WAVES[:, :23])
    assert "Warning: In set.csv, 'rpm' is not used" in said(dataset)


def test_a_row_for_each_moment_is_refused():
    with pytest.raises(InputError, match="If each row is one moment"):
        read(labelled(["time", "x", "y", "z"], WAVES[:, :4]))


def spelled(values, form, marks=",."):
    table = str.maketrans(",.", marks)
    return labelled(values=[[form.format(x).translate(table) for x in row] for row in values])


@pytest.mark.parametrize(
    ("form", "marks", "delimiter"),
    [
        ("{:,.0f}", ",.", ","),
        ("{:,.2f}", ",.", "\t"),
        ("{:,.2f}", ".,", ";"),
        ("{:,.1f}", "\u00a0,", ";"),
        ("{:,.0f}", "'.", ";"),
        ("{:.3f}", ".,", ","),
    ],
)
def test_thousands_are_no_decimals(form, marks, delimiter):
    values = (1000 * WAVES).round()
    assert_holds(read(spelled(values, form, marks), delimiter), values)


@pytest.mark.parametrize(("marks", "delimiter"), [(",.", ";"), (".,", ";"), (",.", "\t")])
def test_a_mark_that_may_be_either_is_refused(marks, delimiter):
    with pytest.raises(InputError, match=r"Line \d+ .* '-?\d[.,]\d{3}' .* or of thousands"):
        read(spelled(1000 * WAVES, "{:,.0f}", marks), delimiter)


@pytest.mark.parametrize("cell", ["1.2.3", "<0.1", "e5", "0,5"])
def test_a_bad_cell_is_named_and_its_column_is_not_dropped(cell):
    rows = labelled(NAMED, WAVES[:, :5])
    rows[3][2] = cell
    with pytest.raises(InputError, match=f"Line 4 of set.csv has '{cell}' in column 3"):
        read(rows, example="features")


MEAN = WAVES.mean(axis=0).round(3)


@pytest.mark.parametrize(
    "last",
    [
        [["Mean", *MEAN]],
        [["", *MEAN]],
        [["Mittelwert", *MEAN], ["Summe", *WAVES.sum(axis=0)]],
        [["Average", *MEAN.round(1)], ["Std. dev.", *WAVES.std(axis=0)], ["Max", *WAVES.max(0)]],
        [["Source: our laboratory"]],
    ],
)
def test_statistics_are_no_examples(last):
    dataset = read(labelled() + last)
    assert_holds(dataset, WAVES)
    assert labels(dataset) == PETS
    assert "Line 22" in said(dataset)


def test_a_mean_after_each_class_is_no_class_but_average_may_be_one():
    rows = [["label", *TIMES]]
    for name, own in ("average", WAVES[:10]), ("max", WAVES[10:]):
        rows += [*([name, *x] for x in own), ["Mean", *own.mean(axis=0)]]
    for end in (None, -1):
        with pytest.raises(InputError, match=r"Line 12 .* 'Mean', sums up"):
            read(rows[:end])
    dataset = read([row for row in rows if row[0] != "Mean"])
    assert_holds(dataset, WAVES)
    assert dataset.class_names == ("average", "max")


def test_a_row_is_no_mean_because_its_largest_feature_is():
    values = WAVES[:, :5] * [1, 1e4, 1, 1, 1] + [0, 1e5, 0, 0, 0]
    values[-1, 1] = values[:-1, 1].mean()
    assert_holds(read([NAMED, *values], example="features"), values)


@pytest.mark.parametrize("name", ["Max Planck", "Max"])
def test_a_last_example_may_have_a_statistics_name(name):
    rows = [[f"p{n}" if n else "name", *row] for n, row in enumerate(labelled())]
    rows[-1][0] = name
    assert labels(read(rows)) == PETS


def test_a_class_may_begin_as_a_remark_does():
    rows = [[{"cat": "#FF0000", "dog": "#00FF00"}.get(x[0], x[0]), *x[1:]] for x in labelled()]
    assert labels(read([["# Made in 2024, by us"], *rows])) == ["#FF0000", "#00FF00"] * 10


@pytest.mark.parametrize(("heading", "unit"), [("runs", 1), ("sessions", 1), ("run", 0.37)])
def test_a_measurement_is_no_group(heading, unit):
    values = np.column_stack([WAVES[:, 0], (1 + np.arange(20) // 4) * unit])
    assert_holds(read(labelled(["mass", heading], values), example="features"), values)


@pytest.mark.parametrize(
    ("headings", "row"),
    [
        (["target"], lambda n: [n % 2]),
        (["Unnamed: 0", "Outcome"], lambda n: [n, n % 2]),
        (["id", "diagnosis", "Unnamed: 32"], lambda n: [n * 77, n % 2, ""]),
        (["Sample ID", "patient", "class"], lambda n: [n * 77, n // 4, n % 2]),
    ],
)
def test_named_features(headings, row):
    rows = [[*NAMED, *headings], *([*WAVES[n, :5], *row(n)] for n in range(20))]
    dataset = read(rows, example="features")
    assert_holds(dataset, WAVES[:, :5])
    assert labels(dataset) == [0, 1] * 10


@pytest.mark.parametrize("count", [2, 3])
def test_a_label_among_whole_features_is_asked_for(count):
    values = np.column_stack([np.arange(20) // 3 % count, WAVES[:, 0]])
    rows = [["smoker", "mass", "Outcome"], *([*x, n % 2] for n, x in enumerate(values))]
    with pytest.raises(InputError, match="label_column=Outcome"):
        read(rows, example="features")
    dataset = read(rows, example="features", label_column="Outcome")
    assert_holds(dataset, values)
    assert labels(dataset) == [0, 1] * 10


@pytest.mark.parametrize("example", ["signal", "features"])
def test_y_after_numbered_columns_is_the_label(example):
    rows = [[*(f"X{n}" for n in range(24)), "y"], *([*x, n % 3] for n, x in enumerate(WAVES))]
    dataset = read(rows, example=example)
    assert_holds(dataset, WAVES)
    assert dataset.class_names == (0, 1, 2)


def test_the_test_table_is_matched_by_name():
    rows = labelled(NAMED, WAVES[:, :5])
    write(rows, "train.csv")
    write([row[::-1] for row in rows], "test.csv")
    dataset = load(".", example="features")
    np.testing.assert_array_equal(dataset.test.images, dataset.train.images)
    write([row[:-1] for row in rows], "test.csv")
    with pytest.raises(InputError, match="lacks the columns 'group size'"):
        load(".", example="features")


@pytest.mark.parametrize("heading", ["recording", "file", "Trial No"])
def test_a_column_of_recordings_is_their_group(heading):
    rows = [[n // 4 if n >= 0 else heading, *row] for n, row in enumerate(labelled(), -1)]
    dataset = data.load(Path(write(rows)), example="signal", test_share=0.2)
    assert dataset.train.images.shape[2] == 24
    assert (len(dataset.test), len(set(dataset.test.attributes["group"]))) == (4, 1)


def test_headings_out_of_order_move_no_sample():
    dataset = read(labelled([*TIMES[12:], *TIMES[:12]]))
    assert_holds(dataset, WAVES)
    assert "out of order" in said(dataset)


@pytest.mark.parametrize("form", ["({})", "{}-", "{}%"])
def test_a_column_of_dressed_numbers_is_not_dropped(form):
    rows = labelled(["mass", "gain"], [[a, form.format(abs(b))] for a, b in WAVES[:, :2]])
    with pytest.raises(InputError, match=r"Line 2 .* in column 3, which is no number"):
        read(rows, example="features")


def test_a_row_that_begins_with_a_spreadsheets_error_is_no_remark():
    rows = labelled()
    rows[1][0], rows[2][0] = "#N/A", "#DIV/0!"
    dataset = read(rows)
    assert_holds(dataset, WAVES)
    assert dataset.train.is_labelled.tolist() == [False] * 2 + [True] * 18


def test_a_bad_cell_does_not_turn_the_first_example_into_headings():
    with pytest.raises(InputError, match=r"may hold headings, .* <0\.1"):
        read([["<0.1", *WAVES[0, 1:]], *WAVES[1:]], example="features")


def test_a_column_that_never_varies_is_no_label():
    rows = [[*row, "checked" if n else "state"] for n, row in enumerate(labelled(heading="kind"))]
    assert labels(read(rows)) == PETS


@pytest.mark.parametrize("gap", ["", "NaN", "NA"])
def test_gaps_and_padding_are_missing_values(gap):
    values = np.where(np.arange(24) < 24 - np.arange(20)[:, None] // 2, WAVES, np.nan)
    np.savez("set.npz", x=values, y=PETS)
    dataset = read(labelled(values=[[gap if np.isnan(x) else x for x in row] for row in values]))
    np.testing.assert_array_equal(
        dataset.train.images, load("set.npz", example="signal").train.images
    )


def test_gaps_in_arff_and_json_lines_read_as_in_csv():
    rows = labelled(TIMES[:3], WAVES[:, :3].tolist())
    rows[2][1] = "?"
    wanted = read(rows, example="features").train.images
    head = "".join(f"@attribute {name} numeric\n" for name in TIMES[:3])
    body = Path("set.csv").read_text().partition("\n")[2]
    Path("set.arff").write_text(f"@relation r\n@attribute label {{cat,dog}}\n{head}@data\n{body}")
    lines = (json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:])
    Path("set.jsonl").write_text("\n".join(lines).replace('"?"', "null"))
    for name in ("set.arff", "set.jsonl"):
        np.testing.assert_array_equal(load(name, example="features").train.images, wanted)
