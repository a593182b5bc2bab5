import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from scae_jax import InputError, data

SIZES = {"images/train/a.png": np.array([20, 40]), "images/val/a.png": np.array([20, 40])}
BOX = [[10, 5, 30, 15]]


def write(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))


def coco(file_name, **own):
    thing = {"image_id": 7, "category_id": 3, "bbox": [10, 5, 20, 10], **own}
    images, categories = [{"id": 7, "file_name": file_name}], [{"id": 3, "name": "die"}]
    return json.dumps({"images": images, "categories": categories, "annotations": [thing]})


@pytest.mark.parametrize(
    "text", ["2 .5 .5 .5 .5\n", "\ufeff2\t.5 .5 .5 .5\r\n\r\n", "2 .25 .25 .75 .25 .5 .75"]
)
def test_yolo_boxes_and_outlines_are_in_pixels(text):
    write("set/labels/val/a.txt", text)
    train, held = data.read_annotations("set", SIZES).values()
    assert (held.boxes.tolist(), held.classes, len(train.boxes)) == (BOX, [2], 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("set/ALL.JSON", "images\\val\\a.png"),
        ("set/images/val/_annotations.coco.json", "a.png"),
        ("set/annotations/instances_val2017.json", "a.png"),
    ],
)
def test_coco_finds_its_image_among_those_of_one_name(file, name, encoding):
    write(file, coco(name, segmentation=[[10, 5, 30, 5, 30, 15, 10, 15]]), encoding)
    write("set/notes.json", "not JSON")
    ((found, truth),) = data.read_annotations("set", SIZES).items()
    assert (found, truth.boxes.tolist(), truth.classes) == ("images/val/a.png", BOX, ["die"])
    assert truth.owners().sum() == truth.owners()[5:15, 10:30].sum() == 200


def test_a_models_own_answers_are_no_truth():
    write("set/objects.json", coco("images/val/a.png", score=0.9))
    assert data.read_annotations("set", SIZES) == {}


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("set/all.json", coco("a.png"), "may be images/train/a.png or images/val/a.png"),
        ("set/all.json", coco("a.png")[:-9], "JSONDecodeError"),
        ("set/all.json", coco("images/val/a.png", bbox=[0, 0, float("nan"), 1]), "finite"),
        ("set/labels/val/a.txt", "2 20 10 20 10", "shares from 0 to 1"),
    ],
)
def test_what_is_unclear_is_named(file, text, cause):
    write(file, text)
    with pytest.raises(InputError, match=cause):
        data.read_annotations("set", SIZES)


def test_rows_count_on_through_the_splits_and_a_hidden_object_is_left_out():
    masks = np.zeros((1, 20, 40), np.uint8)
    masks[0, 5:15, 10:30] = 2
    np.savez(
        "set.npz", x_test=masks, masks_test=masks, classes_test=[[4, 5]], x_train=masks[[0, 0]]
    )
    scenes = data.load("set.npz", full_size=True, label_column="none").test
    truths = data.read_annotations("set.npz", dict.fromkeys(scenes.attributes["file"]))
    assert {row: (x.boxes.tolist(), x.classes) for row, x in truths.items()} == {"2": (BOX, [5])}


def test_images_of_different_sizes_keep_their_pixels():
    Path("set").mkdir()
    images = [np.random.default_rng(0).integers(0, 256, x, "u1") for x in ((90, 20), (30, 200))]
    for name, image in zip("ab", images, strict=True):
        Image.fromarray(image).save(f"set/{name}.png")
    read = data.load(Path("set"), full_size=True, test_share=0).train
    for padded, (height, width), image in zip(
        read.images, read.attributes["size"], images, strict=True
    ):
        np.testing.assert_array_equal(padded[:height, :width, 0], image)
