"""What the folders of a set mean, and which of its files are data."""

import json
import re
from pathlib import Path

import pytest

import scae_jax
from scae_jax import InputError
from tests.data.own.samples import (
    advice,
    files,
    labels,
    load,
    noise,
    said,
    save,
    sizes,
    splits,
    tree,
)

PETS = ("cat", "dog")


def pets_in(folders):
    return " ".join(f"{folder}/{pet}" for folder in folders.split() for pet in PETS)


@pytest.mark.parametrize(
    "folders",
    [
        "train test",
        "training_set test_set",
        "Training Testing",
        "TrainSet TestSet",
        "traindata testdata",
        "train2017 val2017",
        "1-train 2-test",
        "train dev",
        "train eval",
        "trainval holdout",
        "asl_train asl_test",
        "seg_train/seg_train seg_test/seg_test",
        "unpacked/train/images unpacked/test/images",
    ],
)
def test_two_splits_as_people_spell_them(folders):
    tree(pets_in(folders))
    dataset = load(test_share=0.5)
    assert (dataset.class_names, sizes(dataset)) == (PETS, (8, 8))
    assert all(name.startswith(folders.split()[1]) for name in files(dataset.test))


@pytest.mark.parametrize("name", ["val", "valid", "Validation", "validation_set", "dev", "eval"])
def test_validation_never_joins_the_test_set(name):
    tree(pets_in(f"train {name} test"))
    found = {split: {n.split("/")[0] for n in files(x)} for split, x in splits(load()).items()}
    assert found == {"train": {"train"}, "validation": {name}, "test": {"test"}}


@pytest.mark.parametrize(
    ("folders", "classes", "counts"),
    [
        ("cat/train dog/train cat/test dog/test", PETS, (8, 8)),
        ("cat_train dog_train cat_test dog_test", PETS, (8, 8)),
        ("cat dog test/cat test/dog", PETS, (8, 8)),
        ("train/cat train/dog test/cat", PETS, (8, 4)),
        ("train/cat train/dog test", PETS, (6, 2)),
        ("train/cat train/dog test1/unknown", PETS, (6, 2)),
        ("train/cat train/dog test/cat test/dog .", PETS, (8, 8)),
        ("train/images test/images", (), (4, 4)),
        ("train/good test/good test/broken", ("broken", "good"), (4, 8)),
        ("cat/images dog/images", PETS, (6, 2)),
        ("bus train", ("bus", "train"), (6, 2)),
        ("invalid valid", ("invalid", "valid"), (6, 2)),
        ("test_tube train_station", ("test_tube", "train_station"), (6, 2)),
        ("masks no_masks", ("masks", "no_masks"), (6, 2)),
        ("maps photos", ("maps", "photos"), (6, 2)),
        ("thumbs_down thumbs_up", ("thumbs_down", "thumbs_up"), (6, 2)),
        ("subject1 subject2", ("subject1", "subject2"), (6, 2)),
    ],
)
def test_layouts(folders, classes, counts):
    tree(folders)
    dataset = load(test_share=0.25)
    assert (dataset.class_names, sizes(dataset)) == (classes, counts)


@pytest.mark.parametrize(
    ("folders", "message", "fields", "counts"),
    [
        (pets_in("train test pred"), "exclude=pred", {"exclude": "pred"}, (8, 8)),
        (pets_in("train extra"), "exclude=extra", {"layout": "any/class"}, (16,)),
        (pets_in("ann bob cy"), "layout=group/class", {"layout": "group/class"}, (24,)),
        (pets_in("val test"), "none to train on", {"exclude": "val"}, (8,)),
        ("cat/a cat/b dog/c dog/d", "layout=class/any", {"layout": "class/any"}, (16,)),
    ],
)
def test_what_is_ambiguous_names_the_field_that_settles_it(folders, message, fields, counts):
    tree(folders)
    with pytest.raises(InputError, match=message):
        load()
    dataset = load(**fields)
    assert (dataset.class_names, sizes(dataset)) == (PETS, counts)


@pytest.mark.parametrize(
    ("pattern", "fields", "level"),
    [
        ("{pet}/{pet}{n}", {"layout": "class/group"}, 1),
        ("patient{n}/{pet}", {"layout": "group/class"}, 0),
        ("x/w{n}/{pet}", {"layout": "any/group/class"}, 1),
    ],
)
def test_a_group_stays_on_one_side(pattern, fields, level):
    tree(" ".join(pattern.format(pet=pet, n=n) for pet in PETS for n in range(5)), count=3)
    dataset = load(test_share=0.2, **fields)
    assert (dataset.class_names, sizes(dataset)) == (PETS, (24, 6))
    parts = [dataset.test, *dataset.train.divide(5)]
    groups = [{name.split("/")[level] for name in files(part)} for part in parts]
    assert sum(map(len, groups)) == len(set.union(*groups))
    assert all(set(part.labels) == {0, 1} for part in parts)


@pytest.mark.parametrize("splits", [[""], ["set/train/", "set/test/"]])
def test_each_reading_of_folders_in_folders_gives_what_it_says(splits):
    """As in Omniglot, whose alphabets number their characters alike."""
    alphabets = ("Greek/character1", "Greek/character2", "Latin/character1", "Latin/character2")
    tree(" ".join(split + name for split in splits for name in alphabets))
    with pytest.raises(InputError, match="either may be the classes") as error:
        load()
    promised = [int(count) for count in re.findall(r"gives (\d+) classes", str(error.value))]
    found = [load(**fields) for fields in advice(error) if "layout" in fields]
    assert [dataset.num_classes for dataset in found] == promised == [2, 2, 4, 2, 2]
    assert found[2].class_names == alphabets
    assert all(len(dataset.train) == 16 for dataset in found)


def test_loose_files_are_unlabelled_and_cost_no_other_its_label():
    tree("cat dog .")
    dataset = load(test_share=0.25)
    assert dataset.class_names == PETS
    assert sorted(dataset.train.labels) == [-1] * 4 + [0] * 3 + [1] * 3
    assert dataset.test.labels.tolist() == [0, 1]


def test_groups_that_cannot_be_held_out():
    tree("cat/a dog/b")
    with pytest.raises(InputError, match="No group can be held out"):
        load(layout="class/group", test_share=0.3)
    assert sizes(load(layout="class/group", group_column="none", test_share=0.3)) == (6, 2)


@pytest.mark.parametrize(
    "pattern",
    [
        "{pet}/masks/{n}.png",
        "{pet}/Thumbnails/{n}.jpg",
        "{pet}/maps/{n}-map.png",
        "{pet}/ground_truth/{n}.png",
        "{pet}/{n}_mask.png",
        "{pet}/thumb-{n}.jpg",
    ],
)
def test_masks_and_thumbnails_are_left_out_with_a_warning(pattern):
    tree("cat dog")
    wanted = load().sources
    for n in range(8):
        save(Path("set", pattern.format(pet=PETS[n // 4], n=n)), noise(99 + n))
    assert load().sources == wanted
    assert "Warning: Left out 8 images" in said(load())


@pytest.mark.parametrize(
    ("images", "others"),
    [
        ("images", "masks"),
        ("JPEGImages", "SegmentationClass SegmentationObject"),
        ("train", "train_labels"),
        ("cat/img", "cat/gt"),
    ],
)
def test_masks_beside_a_folder_of_images_are_no_class(images, others):
    for name in (images, *others.split()):
        tree(name)
    with pytest.raises(InputError, match="as masks or thumbnails are") as error:
        load()
    assert files(load(**advice(error)[0]).train) == [f"{images}/{n}.png" for n in range(4)]


def test_copies_under_any_other_name_are_refused_and_include_brings_masks_back():
    for folders in ("cat dog", "cat/small dog/small", "cat/masks dog/masks"):
        tree(folders)
    with pytest.raises(InputError, match=r"(?s)as in cat/small.*exclude=small/"):
        load()
    assert sizes(load(layout="class")) == (16,)
    assert sizes(load(exclude="SMALL")) == (8,)
    assert all("masks" in name for name in files(load(include="**/masks/*").train))


def test_patterns():
    tree("cat dog fox")
    assert files(load(include="cat/, 4.png", exclude="[12].*").train) == [
        *("cat/0.png", "cat/3.png", "dog/4.png")
    ]
    assert "matches no file" in said(load(exclude="wolf"))
    with pytest.raises(InputError, match="leaves none"):
        load(include="*.jpg")


@pytest.mark.parametrize("run", ["runs/custom", "cat/out", "."])
def test_a_run_folder_and_a_contact_sheet_are_no_data(run):
    tree("cat dog")
    wanted = load().sources
    tree(f"{run}/figures")
    save("set/contact_sheet.png", noise(0))
    Path("set", run, "config.json").write_text(json.dumps({"format_version": 1}))
    Path("set", run, "metrics.jsonl").touch()
    assert load().sources == wanted
    assert "run folders" in said(load())


def test_a_linked_file_is_read_once():
    tree(pets_in("train test"))
    Path("set/test/cat/again.png").symlink_to("../../train/cat/0.png")
    save("set/test/dog/copy.png", noise(4))
    dataset = load()
    assert sizes(dataset) == (8, 9)
    assert "in two splits" in said(dataset)


def test_load_takes_a_path_and_names_come_first():
    tree("cat dog", root="digits")
    assert len(scae_jax.data.load("digits").train) == 4000
    for path in (Path("digits"), "./digits"):
        assert scae_jax.data.load(path, image_size=4).train.images.shape == (8, 4, 4, 1)
    mistakes = {"layout": "class/colour", "shape": "NHW", "lable_column": "a", "value_range": "9"}
    for field, value in mistakes.items():
        with pytest.raises(InputError, match=field):
            load("digits", **{field: value})
    with pytest.raises(InputError, match=r"data\.exclude goes with data\.path"):
        scae_jax.data.load("digits", exclude="a")


def list_of(name, folder, numbers):
    for n in numbers:
        save(f"set/{folder}/v{n}.png", noise(50 + n))
    Path(name).write_text("\n".join(["id,label", *(f"v{n},{'ab'[n % 2]}" for n in numbers)]))
    return name


@pytest.mark.parametrize(
    ("table", "folder", "is_named"),
    [
        ("set/val.csv", "val", True),
        ("set/val.csv", "val", False),
        ("truth.csv", "val_images", True),
        ("val_truth.csv", "more", True),
        ("set/val/truth.csv", "val", False),
    ],
)
def test_a_list_of_one_splits_labels_leaves_the_others_to_their_folders(table, folder, is_named):
    tree("train/a train/b")
    list_of(table, folder, range(6))
    dataset = load(labels=table * is_named)
    assert (sizes(dataset), labels(dataset)) == ((8, 6), [*"aaaabbbb"])
    assert dataset.test.labels.tolist() == [0, 1] * 3


def test_a_table_beside_unlabelled_images_is_read():
    list_of("set/truth.csv", "images", range(6))
    Path("set/predictions.csv").write_text("file,prediction,confidence\nimages/v0.png,1,0.5\n")
    Path("set/notes.txt").write_text("Taken in May.\n")
    assert labels(load()) == [*"ababab"]
    list_of("set/other.csv", "images", range(6))
    with pytest.raises(InputError, match="Several tables") as error:
        load()
    assert [labels(load(**fields)) for fields in advice(error)] == [[*"ababab"]] * 2 + [0]


def test_a_contests_mock_answers_are_no_labels():
    tree("train/a train/b")
    list_of("set/sample_submission.csv", "test", range(6))
    assert sizes(load()) == (8,)


@pytest.mark.parametrize("name", ["labels/{}.txt", "images/{}.xml", "annotations.json"])
def test_labels_in_a_form_that_is_not_read_are_asked_about(name):
    tree("images")
    Path("set/labels").mkdir()
    for n in range(4):
        Path("set", name.format(n)).write_text("0 0.5 0.5 0.4 0.4\n")
    with pytest.raises(InputError, match="may hold YOLO") as error:
        load()
    assert sizes(load(**advice(error)[-1])) == (4,)


def test_images_that_are_named_after_others_are_asked_about():
    for n in range(4):
        for k, ending in enumerate(["", "_flat", "_albedo_0001"]):
            save(f"set/scene_{n}{ending}.png", noise(4 * k + n))
    with pytest.raises(InputError, match="named after other images") as error:
        load()
    assert [sizes(load(**fields)) for fields in advice(error)] == [(4,), (12,)]
