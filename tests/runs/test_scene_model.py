"""What a user does with a model of several objects, from a folder with COCO's annotations."""

import csv
import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import scae_jax
from scae_jax import InputError, cli
from tests.helpers import read_config, task_of

pytestmark = pytest.mark.slow

SHAPES = [np.pad(np.zeros((6, 6)), 3, constant_values=1), np.tri(12)]


def scene(random, width):
    """Dark on light; with each object's class and its (x, y)."""
    page, lefts = np.full((30, width), 230, np.uint8), np.arange(2, width - 16, 17)
    objects = [(int(random.integers(2)), int(x), int(random.integers(2, 16))) for x in lefts]
    for kind, x, y in objects:
        page[y : y + 12, x : x + 12][SHAPES[kind] > 0] = random.integers(
            0, 40, int(SHAPES[kind].sum())
        )
    return page, objects


def options(*flags):
    fields = "steps=2", "model.objects.turns=no", "model.objects.mirrors=no", *flags
    return [f"--config.{x}" for x in fields]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("scenes"), np.random.default_rng(0)
    (folder / "set").mkdir()
    stored = {"images": [], "annotations": []}
    for n in range(40):
        page, objects = scene(random, 60 + 17 * (n % 4))
        Image.fromarray(page).save(folder / f"set/{n:02}.png")
        stored["images"].append({"id": n, "file_name": f"{n:02}.png"})
        for kind, x, y in objects:
            stored["annotations"].append(
                {"image_id": n, "category_id": kind, "bbox": [x, y, 12, 12]}
            )
    (folder / "set/truth.json").write_text(json.dumps(stored))
    config = cli.load_config("configs/multi_object.py", options(f"data.path={folder / 'set'}"))
    scae_jax.train(config, folder / "run")
    return folder


def test_the_run_is_scored_and_its_report_leads_with_scenes(run):
    results = scae_jax.runs.summarize(run / "run").results
    assert results["scenes"]["ours"] == dict.fromkeys(
        ["f1", "counts", "classes", "f1_with_class"], 1
    )
    assert (results["object_size"], results["lin_pred"]) == (12, None)
    assert (run / "run/report.html").read_text().split("<h2>")[1].startswith("Scenes, taken apart")
    assert scae_jax.runs.evaluate(run / "run")["scenes"] == results["scenes"]


def test_objects_are_found_counted_and_named_in_scenes_of_any_size(run):
    model, random = scae_jax.load(run / "run"), np.random.default_rng(1)
    (small, few), (large, many) = scene(random, 40), scene(random, 400)
    images, objects = [small, np.full((9, 9), 230, np.uint8), large], few + many
    found, kinds = model.detect(images), np.array(["ring", "wedge"])[[x[0] for x in objects]]
    assert found.box.tolist() == [[x, y, x + 12, y + 12] for _, x, y in objects]
    np.testing.assert_allclose(found.pose[..., 2], found.box[:, :2] + 6, atol=3)
    assert model.predict(images).tolist() == [len(few), 0, len(many)]
    assert sorted(model.transform(images).sum(axis=0)) == sorted(np.unique_counts(kinds).counts)
    owners = model.segment(images).object
    np.testing.assert_array_equal(owners[2] >= 0, large < 128)
    np.testing.assert_array_equal(owners[2] == 3, found.mask[len(few) + 3])
    named = model.name_clusters(model.cut_out(images)[:9], kinds[:9])
    assert named.detect(images).cluster.tolist() == kinds.tolist()
    with pytest.raises(InputError, match="cut_out"):
        model.upright(large[None])


def test_predict_writes_counts_coco_and_pictures(run):
    flags = [f"--model={run / 'run'}", f"--input={run / 'set'}", "--include=0[0-2].png"]
    for _ in range(2):  # It replaces its own files.
        cli.call("predict", [*flags, "--objects=objects.json", "--pictures=outlined"])
    rows = list(csv.DictReader(Path("predictions.csv").read_text().splitlines()))
    assert [int(x["count"]) for x in rows] == [3, 4, 5]
    assert [int(x["count_0"]) + int(x["count_1"]) for x in rows] == [3, 4, 5]
    coco = COCO("objects.json")
    for number, image in coco.imgs.items():
        masks = sum(map(coco.annToMask, coco.imgToAnns[number]))
        np.testing.assert_array_equal(
            masks, np.array(Image.open(run / "set" / image["file_name"])) < 128
        )
    assert len(list(Path("outlined").iterdir())) == 3


def test_a_model_of_single_objects_finds_them_in_scenes_and_notices_scenes(run):
    digits = scae_jax.data.load("digits")
    train, test = (x.take(x.labels < 2) for x in (digits.train, digits.test))
    config = cli.load_config("configs/custom.py", options("clusters=2"))
    model, test = scae_jax.train(config, "single", data=train.images[:500]), test.at_most(16)
    grid = np.vstack([np.hstack(list(x)) for x in np.split(test.images, 4)])[None]
    found = model.detect(grid)
    cells = found.pose[..., 2].astype(int) // 28 @ [1, 4]
    assert sorted(cells) == list(range(16))
    assert np.sum(found.cluster == model.predict(test.images)[cells]) >= 15
    with mock.patch.object(model, "_alone", return_value=[]):  # No single object explains it.
        assert len(model.detect(np.tile(grid, (1, 3, 3, 1)))) == 9 * 16
    assert len(model.detect(test.images)) == 16  # Though it was fitted to few.
    larger = model.detect(test.images.repeat(3, 1).repeat(3, 2))
    assert larger.image.tolist() == list(range(16))
    assert model.segment(test.images.repeat(3, 1).repeat(3, 2)).object.shape == (16, 28, 28)
    assert np.unique(model.segment(grid).object).tolist() == list(range(-1, 16))
    assert "multi_object" not in str(scae_jax.runs.summarize("single").results["verdict"])

    pages = np.stack([scene(np.random.default_rng(n), 60)[0] for n in range(20)])
    scae_jax.train(config, "several", data=pages)
    assert "multi_object.py" in str(scae_jax.runs.summarize("several").results["verdict"])


def test_blank_scenes_are_refused():
    with pytest.raises(InputError, match=r"model\.scenes\.size"):
        scae_jax.train(
            scae_jax.configs.get("multi_object"), "run", data=np.zeros((20, 40, 40), "u1")
        )


def test_the_fragments_of_a_cluttered_image_are_no_objects():
    clutter = np.random.default_rng(0).integers(0, 256, (40, 8, 8), "u1").repeat(4, 1).repeat(4, 2)
    found = task_of(
        read_config("configs/custom.py", []),
        scae_jax.data.Dataset(*[scae_jax.data.Split(clutter[..., None])] * 2, 0, ()),
    ).scenery
    assert found is None or found.size > 20
