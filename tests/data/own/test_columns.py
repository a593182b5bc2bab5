"""What the columns of a table mean, and where its files are."""

from pathlib import Path

import pytest

from scae_jax import InputError
from tests.data.own.samples import advice, files, labels, load, noise, said, save, sizes, splits

COUNT = 12
PETS, NUMBERS = ["cat", "dog"] * 6, [0, 1] * 6


def read(heading, row, name="list.csv", place="{n}.png", **fields):
    """`row` and `place` are formatted for each image."""
    lines = [heading] * bool(heading)
    for n in range(COUNT):
        values = {"n": n, "pet": PETS[n], "bit": n % 2, "third": n // 4}
        save(Path("set", place.format(**values)), noise(n))
        lines.append(row(n) if callable(row) else row.format(**values))
    Path("set", name).parent.mkdir(exist_ok=True)
    Path("set", name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return load(f"set/{name}", **fields)


@pytest.mark.parametrize(
    ("heading", "row", "wanted"),
    [
        ("file,x,y", "{n}.png,{bit},{bit}", 0),
        ("file,center_x,center_y", "{n}.png,{bit},{bit}", 0),
        ("file,width,height", "{n}.png,{bit},{bit}", 0),
        ("file,patient_id", "{n}.png,{bit}", 0),
        ("file,serial", "{n}.png,a{n}", 0),
        ("file,target", "{n}.png,{n}.5", 0),
        ("image,label", "{n}.png,{n}_m.png", 0),
        ("file,note", "{n}.png,{pet}", 0),
        ("x,y", "{n}.png,{bit}", NUMBERS),
        ("file,x,y,animal", "{n}.png,{n},{bit},{pet}", PETS),
        ("Unnamed: 0,image_id,file,animal", "{n},{n},{n}.png,{pet}", PETS),
        ("mask,photo,Class ID", "0.png,{n}.png,{bit}", NUMBERS),
        ("file,person", "{n}.png,{pet}", PETS),
        ("file,label", lambda n: f"{n}.png,{n % 2}{['', '.0', '.00', 'e0'][n // 3]}", NUMBERS),
        ("file,label", lambda n: f"{n}.png,{chr(0xFF10 + n % 2) if n else 0}", NUMBERS),
        ("file;label", lambda n: f"{n}.png;{n % 2}{',0' * (n > 5)}", NUMBERS),
        ("file,cat,dog", lambda n: f"{n}.png,{1 - n % 2},{n % 2}", PETS),
        ("file,labels", "{n}.png,\"['{pet}']\"", PETS),
        ("file,label", '{n}.png,"{pet}, tame"', [f"{pet}, tame" for pet in PETS]),
        ("file,label", lambda n: f"{n}.png,{'hot ' * (n % 2)}dog", ["dog", "hot dog"] * 6),
        ("file,label,note", '{n}.png,{pet},"two, ""short""\nlines"', PETS),
        ("file,label,note", '{n}.png,{pet},5" wide', PETS),
        ("file,label,class_id", "{n}.png,{pet},{bit}", PETS),
        ("file,label", lambda n: f"{n}.png,{PETS[n]}" + "," * (n % 3), PETS),
        ("file,label", "{n}.png,{pet}\nfile,label\n# Another.", PETS),
        ('"file","label"', '"{n}","{n}.png","{pet}"', PETS),
        ("id,label", "{n},{bit}", NUMBERS),
        ("ImageId,breed", "{n}.0,{pet}", PETS),
        (",nummer,tier", "{n},{n},{pet}", PETS),
        ("", "{n},{bit}", NUMBERS),
        ("", "{n}.png {bit}", NUMBERS),
        ("", "{n}.png \t {pet}", PETS),
        ("", "{pet} {n}.png", PETS),
        ("", "{n} {n}.png {bit}", NUMBERS),
        ("", "{n} {pet}", PETS),
        ("file label", "{n}.png {pet}", PETS),
        ("", "{n}.png", 0),
        ("0,1", "{n}.png,{bit}", NUMBERS),
        ("", lambda n: f"{n},{['text', 'image'][n % 2]}", ["text", "image"] * 6),
    ],
)
def test_labels(heading, row, wanted):
    dataset = read(heading, row)
    assert files(dataset.train) == [f"{n}.png" for n in range(COUNT)]
    assert labels(dataset) == wanted


def test_the_label_column_can_be_named():
    table = "file,Pet kind,age", "{n}.png,{pet},{third}"
    with pytest.raises(InputError, match=r"(?s)label_column=Pet kind for cat.*label_column=age"):
        read(*table)
    assert labels(read(*table, label_column="pet_kind")) == PETS
    assert read(*table, label_column="3").class_names == (0, 1, 2)
    assert labels(read(*table, label_column="none")) == 0
    with pytest.raises(InputError, match=r"no such column\. It has 'Pet kind', 'age'"):
        read(*table, label_column="breed")


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("file,label", lambda n: f"{n}.png,{PETS[n]}" + f"\n./{n}.PNG,old" * (n < 3)),
        ("file,label", lambda n: f"{n}.png,{PETS[n]}" + ";old" * (n < 3)),
        ("file,label", lambda n: f"{n}.png,{PETS[n]}" + "|old" * (n < 3)),
        ("file,labels", lambda n: f'{n}.png,"{[PETS[n]] + ["old"] * (n < 3)}"'),
        ("file,cat,dog,old", lambda n: f"{n}.png,{1 - n % 2},{n % 2},{int(n < 3)}"),
    ],
)
def test_several_labels_for_one_image(heading, row):
    dataset = read(heading, row)
    assert labels(dataset) == [{PETS[n], *["old"] * (n < 3)} for n in range(COUNT)]
    held = load("set/list.csv", test_share=0.3)
    assert len(held.test)
    assert sorted(files(held.train) + files(held.test)) == sorted(files(dataset.train))


@pytest.mark.parametrize(
    ("heading", "row", "choice"),
    [
        ("file,label", lambda n: f'{n}.png,"{PETS[n]}{", old" * (n < 3)}"', 1),
        ("file,tags", lambda n: f"{n}.png,{PETS[n]}" + " old" * (n < 3), 1),
        ("file,label1,label2", lambda n: f"{n}.png,{PETS[n]}," + "old" * (n < 3), 2),
    ],
)
def test_what_may_be_several_labels_is_refused_with_the_field_that_reads_them(heading, row, choice):
    with pytest.raises(InputError, match="Say which") as error:
        read(heading, row)
    dataset = load("set/list.csv", **advice(error)[choice])
    assert labels(dataset) == [{PETS[n], *["old"] * (n < 3)} for n in range(COUNT)]


def test_no_column_is_preferred_for_looking_less_like_an_id():
    with pytest.raises(InputError, match="may hold the labels") as error:
        read("file,diagnosis_id,sex", "{n}.png,{third},{pet}")
    assert load("set/list.csv", **advice(error)[0]).class_names == (0, 1, 2)


def test_a_class_may_be_called_train_or_have_two_words():
    dataset = read("file,bus,train", lambda n: f"{n}.png,{1 - n % 2},{n % 2}")
    assert (labels(dataset), sizes(dataset)) == (["bus", "train"] * 6, (12,))
    colours = ["red", "blue", "dark red", "dark blue"]
    assert labels(read("file,label", lambda n: f"{n}.png,{colours[n % 4]}")) == colours * 3


@pytest.mark.parametrize("cell", [",", "", ",NA", ",n/a", ",#DIV/0!", ",nan"])
def test_a_missing_label_costs_no_other(cell):
    dataset = read("file,label", lambda n: f"{n}.png" + (f",{PETS[n]}" if n else cell))
    assert dataset.class_names == ("cat", "dog")
    assert dataset.train.labels.tolist() == [-1, *NUMBERS[1:]]
    assert "0.png" in files(load("set/list.csv", test_share=0.5).train)


def test_marks_that_are_unknown_or_unsure():
    dataset = read("file,cat,dog", lambda n: f"{n}.png,{1 if n else ''},{n % 2}")
    assert dataset.train.is_labelled.tolist() == [False] + [True] * 11
    signs = read("12\ncat dog", lambda n: f"{n}.png {1 - n % 2 * 2:2} {n % 2 * 2 - 1:2}", "a.txt")
    assert labels(signs) == PETS
    with pytest.raises(InputError, match="-1 may mean absent or unsure"):
        read("file,cat,dog", lambda n: f"{n}.png,{n % 3 - 1},{n % 2}")


def test_files_in_the_folders_of_splits_stay_in_them():
    for n in range(COUNT):
        save(f"set/{'test' if n > 7 else 'train'}/{n}.png", noise(n))
    Path("set/list.csv").write_text("\n".join(["id,label", *(f"{n},{PETS[n]}" for n in range(12))]))
    assert files(load("set/list.csv").test) == [f"test/{n}.png" for n in range(8, 12)]


TABLES_OF_SPLITS = {
    "{split}/_classes.csv": ("filename, cat, dog", lambda n: f"{n}.png, {1 - n % 2}, {n % 2}"),
    "{split}/metadata.csv": ("file_name,label", lambda n: f"{n}.png,{PETS[n]}"),
    "{split}/metadata.jsonl": ("", lambda n: f'{{"file_name": "{n}.png", "label": "{PETS[n]}"}}'),
    "{split}.csv": ("id,animal", lambda n: f"{n},{PETS[n]}"),
    "{split}.txt": ("", lambda n: f"{n}.png {PETS[n]}"),
}


@pytest.mark.parametrize("name", TABLES_OF_SPLITS)
def test_a_table_for_each_split(name):
    heading, row = TABLES_OF_SPLITS[name]
    for split, rows in {"test": range(8, 12), "train": range(8)}.items():
        for n in rows:
            save(f"set/{split}/{n}.png", noise(n))
        Path("set", name.format(split=split)).write_text("\n".join([heading, *map(row, rows)]))
    dataset = load(test_share=0.5)
    assert labels(dataset) == PETS[:8]
    assert files(dataset.test) == [f"test/{n}.png" for n in range(8, 12)]


def test_masks_do_not_stand_in_for_the_images_that_a_table_names():
    with pytest.raises(InputError, match="looks like a mask"):
        read("id,label", "{n},{pet}", "annotations/list.csv", "annotations/trimaps/{n}.png")
    for n in range(COUNT):
        save(f"set/images/{n}.jpg", noise(n))
    assert labels(load("set/images", labels="set/annotations/list.csv")) == PETS


def test_the_separator_can_be_named():
    table = "file,label", lambda n: f"{n}.png,a{'+;'[n % 2]}b" if n else "0.png,a"
    assert read(*table, label_separator="none").class_names == ("a", "a+b", "a;b")
    assert read(*table, label_separator="+").class_names == ("a", "a;b", "b")


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("split", ["train", "val", "test"]),
        ("Usage", ["Training", "PublicTest", "PrivateTest"]),
        ("teil", ["TRAIN", "dev", "testing"]),
        ("is_train,is_valid,is_test", ["1,0,0", "0,1,0", "0,0,1"]),
        ("is_valid,is_test", ["False,False", "True,False", "False,True"]),
    ],
)
def test_a_split_column_is_obeyed(heading, cells):
    dataset = read(f"file,animal,{heading}", lambda n: f"{n}.png,{PETS[n]},{cells[n // 4]}")
    assert dataset.class_names == ("cat", "dog")
    assert list(map(files, splits(dataset).values())) == [
        [f"{n}.png" for n in range(first, first + 4)] for first in (0, 4, 8)
    ]


def test_splits_that_are_no_words_or_have_no_labels():
    with pytest.raises(InputError, match=r"gives 0\.png the split '0'.*split_column=none"):
        read("file,label,split", "{n}.png,{pet},{third}")
    assert sizes(load("set/list.csv", split_column="none")) == (12,)
    dataset = read(
        "file,label,split", lambda n: f"{n}.png,{PETS[n] + ',train' if n < 8 else ',test'}"
    )
    assert (labels(dataset), sizes(dataset)) == (PETS[:8], (8,))
    assert "Left out 4 held-out images" in said(dataset)


def test_a_file_in_two_splits_is_only_trained_on():
    def row(n):
        return f"{n}.png,{PETS[n]},train" + f"\n{n}.png,{PETS[n]},test" * (n < 2)

    read("file,label,split", lambda n: row(n) if n < 8 else f"{n}.png,{PETS[n]},test")
    dataset = load("set/list.csv")
    assert (sizes(dataset), dataset.is_multi_label) == ((8, 4), False)
    assert "in two splits" in said(dataset)


@pytest.mark.parametrize(
    ("heading", "fields"),
    [
        *((x, {}) for x in ("group", "PatientID", "writer", "recording", "Session no.")),
        ("farm", {"group_column": "farm"}),
    ],
)
def test_a_group_column_keeps_its_images_together(heading, fields):
    dataset = read(f"file,animal,{heading}", "{n}.png,{pet},g{third}", test_share=0.3, **fields)
    assert sizes(dataset) == (8, 4)
    assert len({int(Path(name).stem) // 4 for name in files(dataset.test)}) == 1


@pytest.mark.parametrize(
    ("row", "place", "table"),
    [
        ("{n},{pet}", "images/{n}.png", "list.csv"),
        ("{n},{pet}", "images/{n:03}.jpg", "list.csv"),
        ("{n}.png,{pet}", "data/part_{third}/{n}.png", "list.csv"),
        ("images/{n}.png,{pet}", "images/{n}.png", "lists/list.csv"),
        ("../images/{n},{pet}", "images/{n}.png", "lists/list.csv"),
        ("my pets/{n}.png {pet}", "my pets/{n}.png", "list.txt"),
    ],
)
def test_files_are_found(row, place, table):
    dataset = read("id,label" * ("," in row), row, table, place)
    assert labels(dataset) == PETS
    for n, name in enumerate(files(dataset.train)):
        assert name.endswith(place.format(n=n, third=n // 4))


def test_a_name_that_several_folders_have():
    for n in range(COUNT):
        save(f"set/test/{n}.png", noise(99))
    assert (
        files(read("id,label", "{n},{pet}", "train.csv", "train/{n}.png").train)[0] == "train/0.png"
    )
    with pytest.raises(InputError, match=r"0 in .* may mean .*data\.labels"):
        read("id,label", "{n},{pet}", "list.csv", "train/{n}.png")
    assert labels(load("set/train", labels="set/list.csv")) == PETS


@pytest.mark.parametrize(
    ("heading", "row", "message"),
    [
        ("file,label,note", lambda n: f"{n}.png,a," + '"odd' * (n == 3), "Line 5 .* quotation"),
        ("file,label,note", lambda n: f"{n}.png,a," + '"odd' * (n in (3, 7)), "Line 5 .* quot"),
        ("file,label,note", lambda n: f"{n}.png,a," + {3: '"a', 7: '5"'}.get(n, ""), "Line 5"),
        ("id,label", lambda n: f"{n}," + {3: '"a', 7: 'b"'}.get(n, "a"), "Line 5 .* quot"),
        ("file,label", lambda n: '"' * (n == 0) + f"{n}.png,a", "Line 2 .* quot"),
        ("file,label", lambda n: f"{n}.png,a" + ",b" * (n == 3), "Line 5 .* has 3 cells"),
        ("file,label", "{n}.png,{pet}, tame", "Line 2 .* has 3 cells"),
        ("id,label", lambda n: f"{n or 77},a", "77: there is no such file"),
        ("", lambda n: f"{n or 77},a", "77: there is no such file"),
        ("", lambda n: f"{n}.{'png' if n > 1 else 'heic'},a", r"0\.heic: there is no such file"),
        ("file,label", "x{n}.png,a", r"such as x0\.png, but there is no such file"),
    ],
)
def test_no_row_is_lost_in_silence(heading, row, message):
    with pytest.raises(InputError, match=message):
        read(heading, row)


@pytest.mark.parametrize("names", ["a,b,y", "x,y,z", "n,y", "figure,text", "bus,car,object"])
def test_a_column_of_marks_is_a_class_whatever_it_is_called(names):
    classes = names.split(",")

    def row(n):
        return f"{n}.png," + ",".join(str(int(x == classes[n % len(classes)])) for x in classes)

    assert labels(read(f"file,{names}", row)) == classes * (COUNT // len(classes))


@pytest.mark.parametrize(
    ("cells", "fields", "classes"),
    [
        ("0 1 2 -1", {}, (0, 1, 2)),
        ("1 2 255.0 -9999", {}, (1, 2)),
        ("cat dog -1 Unlabeled", {}, ("cat", "dog")),
        ("-1 1", {}, (-1, 1)),
        ("-2 -1 0 1", {}, (-2, -1, 0, 1)),
        ("0 128 255", {}, (0, 128, 255)),
        ("253 254 255", {}, (253, 254, 255)),
        ("0 1 2 -1", {"no_label": "none"}, (-1, 0, 1, 2)),
        ("a b c 255", {"no_label": "c, 255"}, ("a", "b")),
        ('1 2 "1,000"', {}, ("1", "1,000", "2")),
    ],
)
def test_voids_are_no_classes(cells, fields, classes):
    cells = cells.split()
    dataset = read("file,label", lambda n: f"{n}.png,{cells[n % len(cells)]}", **fields)
    assert dataset.class_names == classes
    assert dataset.train.is_labelled.sum() == COUNT * len(classes) // len(cells)


@pytest.mark.parametrize(("void", "classes"), [(-1, (0, 1)), (255, (17, 42)), (255, (11, 95))])
def test_what_may_be_a_void_or_a_class_is_asked_about(void, classes):
    every = tuple(sorted([void, *classes]))
    with pytest.raises(InputError, match=f"{void} may be a class") as error:
        read("file,label", lambda n: f"{n}.png,{every[n % 3]}")
    assert [load("set/list.csv", **x).class_names for x in advice(error)] == [every, classes]


@pytest.mark.parametrize("form", ['"{}"', '["{}"]'])
def test_dates_in_json_stay_as_written(form):
    def row(n):
        return f'{{"file": "{n}.png", "label": {form.format(f"2020-01-0{1 + n % 2}")}}}'

    assert read("", row, "list.jsonl").class_names == ("2020-01-01", "2020-01-02")
