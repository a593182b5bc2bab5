from pathlib import Path

import pytest

from scae_jax import InputError
from tests.data.own.samples import assert_digits, folder, load

CLEAN = "file,label\né a/00.png,cat\né a/01.png,dog\né a/02.png,cat\n"
FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank rows": CLEAN.replace("\n", "\n\n,\n"),
    "title": "My pictures, 2024\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "letter case": CLEAN.replace("file,label", "File Name, LABEL").replace("png", "PNG"),
    "padded with NULs": CLEAN.replace("cat", "cat\0\0", 1),
    "no header": CLEAN.partition("\n")[2],
    "other headings": CLEAN.replace("file,label", "bild,tier"),
    "windows": CLEAN.replace("é a/", ".\\é a\\"),
    "another machine": CLEAN.replace("é a/", "C:\\Users\\me\\é a\\"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "pandas": ",class,size,path\n0,cat,1,é a/00.png\n1,dog,1,é a/01.png\n2,cat,1,é a/02.png\n",
}


def read(text, encoding="utf-8", **settings):
    folder(classes=["é a"], count=3)
    Path("set/list.csv").write_bytes(text.encode(encoding))
    return load("set/list.csv", **settings)


@pytest.mark.parametrize(
    ("form", "encoding"), [*((name, "utf-8") for name in FORMS), ("tabs", "utf-16")]
)
def test_every_form_reads_alike(form, encoding):
    dataset = read(FORMS[form], encoding)
    assert_digits(dataset, count=3)
    assert (dataset.class_names, dataset.train.labels.tolist()) == (("cat", "dog"), [0, 1, 0])
    assert dataset.train.attributes["file"][0] == "é a/00.png"


def test_labels_that_look_alike_are_pointed_out(caplog):
    assert read(CLEAN.replace("dog", "Cat.")).num_classes == 2
    assert "'Cat.' and 'cat'" in caplog.text


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        (CLEAN.replace("01", "91"), "utf-8", "91.png: there is no such file"),
        (CLEAN + ",cat\n", "utf-8", "Line 5 .* names no file"),
        ("a,b,c\n", "utf-8", "there is no such file"),
        ("file,label\n", "utf-8", "no rows"),
        (CLEAN, "cp1252", "CSV UTF-8"),
    ],
)
def test_what_cannot_be_read_says_why(text, encoding, message):
    with pytest.raises(InputError, match=message):
        read(text, encoding)
