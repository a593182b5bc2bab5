"""From a folder of pictures to a model, its answers and its report."""

import csv
import errno
import html.parser
import json
import os
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import scae_jax
from experiments import export, train
from scae_jax import InputError, cli
from scae_jax.runs import _load
from scae_jax.training import _orbax
from tests import run_files as runs
from tests.data.own.samples import PIXELS, folder, save
from tests.helpers import TINY, assert_close, flags

pytestmark = pytest.mark.slow
CLASSES = ("<b>$\\x$ & 猫", "=1+1")
PAPER = ~PIXELS[:20]


def arguments(task, workdir, data, settings=""):
    config = "custom" if task == "scae" else "em_custom"
    shrink = TINY["whole_scae" if task == "scae" else task][1]
    tiny = [s for s in flags(shrink) if not s.startswith("--config.data.")]
    return [
        f"--config=configs/{config}.py",
        f"--workdir={workdir}",
        f"--config.data.path={data}",
        *tiny,
        *flags(settings),
    ]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Fewer images than a batch, in dark ink, with awkward names."""
    home = tmp_path_factory.mktemp("home")
    folder(home / "set", CLASSES, count=20, change=np.invert)
    for task in ("scae", "em_capsules"):
        assert train.main(arguments(task, home / task, home / "set", "batch_size=32")) == 0
    return home


@pytest.fixture(scope="module")
def scae(home):
    return scae_jax.load(home / "scae")


def table(path="predictions.csv"):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_any_number_and_form_of_images_with_one_compilation(scae, caplog):
    wanted = scae.transform(PAPER)
    assert wanted.shape == (20, 2)
    assert set(scae.predict(PAPER)) == {0, 1}
    with jax.log_compiles():
        for images in (PAPER[..., None], PAPER / 255, PAPER * 1.0, PAPER.tolist()):
            assert_close(scae.transform(images), wanted)
        assert_close(scae.transform(np.tile(PAPER, (4, 1, 1)))[60:], wanted)
        assert scae.predict(PAPER[:0]).shape == (0,)
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (PAPER[0], r"image\[None\]"),
        (PAPER[:, :3], r"\[N, 28, 28, 1\]"),
        (PAPER * np.nan, "NaN"),
    ],
)
def test_wrong_images_are_explained(scae, images, message):
    with pytest.raises(InputError, match=message):
        scae.predict(images)


def test_parts_and_reconstructions(scae):
    parts, pictures = scae.parts(PAPER[:2]), scae.reconstruct(PAPER[:2])
    assert (parts.pose.shape, parts.presence.shape) == ((2, 4, 2, 3), (2, 4))
    assert set(parts.object.ravel()) <= {0, 1}
    assert np.corrcoef(pictures.target.ravel(), PIXELS[:2].ravel())[0, 1] > 0.9  # It is the ink.
    assert pictures.parts.shape == pictures.objects.shape == (2, 28, 28, 1)


@pytest.mark.parametrize("task", ["scae", "em_capsules"])
def test_an_export_is_one_plain_file_that_answers_alike(home, task, monkeypatch):
    export.main([f"--workdir={home / task}", "--output=out/digits.npz"])
    with np.load("out/digits.npz", allow_pickle=False) as arrays:
        about = dict(arrays)["about"].tobytes().decode()
    assert json.loads(about)["format_version"] == 4
    assert str(home) not in about
    monkeypatch.setattr(_load, "_SHIPPED", Path("out"))
    np.testing.assert_array_equal(
        *(scae_jax.load(x).transform(PAPER) for x in ("digits", home / task))
    )


def test_a_run_that_has_not_ended_opens_from_its_checkpoint(home, scae):
    shutil.copytree(home / "scae", "run", ignore=shutil.ignore_patterns("model.npz"))
    np.testing.assert_array_equal(scae_jax.load("run").predict(PAPER), scae.predict(PAPER))


def test_what_is_not_a_model(home):
    with np.load(home / "scae" / "model.npz") as file:
        arrays = dict(file)
    newer = arrays["about"].tobytes().replace(b'"format_version": 4', b'"format_version": 9')
    np.savez("newer.npz", **arrays | {"about": np.frombuffer(newer, np.uint8)})
    np.savez("partial.npz", **{name: x for name, x in arrays.items() if "templates" not in name})
    np.savez("data.npz", images=PAPER)
    Path("cut.npz").write_bytes(Path("newer.npz").read_bytes()[:999])
    causes = {
        "newer": "Upgrade",
        "partial": "damaged",
        "data": "not a model",
        "cut": "truncated",
        "absent": "no model",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            scae_jax.load(f"{name}.npz")


def test_predictions_keep_names_as_text(home):
    cli.call("predict", [f"--model={home / 'em_capsules'}", f"--input={home / 'set'}"])
    rows, wanted = table(), scae_jax.load(home / "em_capsules").predict(PAPER)
    assert list(rows[0])[:2] == ["file", "prediction"]
    assert [rows[0]["file"], rows[-1]["file"]] == [f"{CLASSES[0]}/00.png", "'=1+1/19.png"]
    assert [row["prediction"] for row in rows] == [x.replace("=", "'=") for x in wanted]


def test_the_details_of_predictions(home, scae):
    options = [f"--input={home / 'set'}", "--details=details.npz"]
    cli.call("predict", [f"--model={home / 'scae'}", *options])
    with np.load("details.npz") as found:
        assert found["files"][-1] == "=1+1/19.png"
        assert_close(found["presences"], scae.transform(PAPER))
        assert_close(found["part_poses"], scae.parts(PAPER).pose)
        np.testing.assert_array_equal(found["pixel_objects"], scae.segment(PAPER).object)
    with pytest.raises(InputError, match="Change one"):
        cli.call("predict", ["--model=mnist", *options, "--output=details.npz"])


def test_predictions_do_not_depend_on_how_images_come(home, scae):
    folder("light", [""], count=20, change=lambda x: np.dstack([x] * 3))
    Path("light/broken.png").touch()
    np.save("dark.npy", PAPER.reshape(20, -1) / 255)
    for source in ("light", "dark.npy"):
        cli.call("predict", [f"--model={home / 'scae'}", f"--input={source}", "--skip_corrupt"])
        assert [int(row["prediction"]) for row in table()] == scae.predict(PAPER).tolist()


def test_a_failure_leaves_the_earlier_output(home, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("predictions.csv").write_text(earlier := "file,prediction,confidence\n")
    with pytest.raises(InputError, match="also an input"):
        cli.call("predict", [f"--model={home / 'scae'}", "--input=predictions.csv"])
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"predictions\.csv"):
        cli.call("predict", [f"--model={home / 'scae'}", f"--input={save('one.png', PAPER[0])}"])
    assert Path("predictions.csv").read_text() == earlier
    assert {path.name for path in Path().iterdir()} == {"predictions.csv", "one.png"}


def test_a_full_disk_loses_no_checkpoint(home, monkeypatch):
    def half_save(folder, step, _):
        (folder / f"{step}.orbax-checkpoint-tmp").mkdir()
        raise OSError(errno.ENOSPC, "No space left on device")

    shutil.copytree(home / "em_capsules", "run")
    before = runs.contents(Path("run/checkpoints"))
    monkeypatch.setattr(_orbax, "save", half_save)
    with pytest.raises(InputError, match="Earlier checkpoints are intact"):
        train.main(arguments("em_capsules", "run", home / "set", "batch_size=32 steps=7"))
    assert runs.contents(Path("run/checkpoints")) == before


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


@pytest.mark.parametrize(
    ("task", "headings"),
    [("scae", ["Embedding", "Cluster 1"]), ("em_capsules", ["The worst mistakes"])],
)
def test_the_report_is_whole_and_names_stay_text(home, task, headings):
    page = Page(home / task / "report.html")
    assert str(home) not in page.text
    assert {"Scores", "Learning curves", "Confusion matrix", "Doubtful", *headings} <= set(
        page.text
    )
    (verdict, *_) = runs.results(home / task)["verdict"]
    assert page.text.index(verdict) < page.text.index("Scores")
    assert any(CLASSES[0] in text for text in page.text)
    assert not page.tags & {"b", "script"}
    assert all(source.startswith("data:") for source in page.sources)


def test_images_without_labels_are_clustered_and_not_scored(capsys):
    folder(classes=[""], count=20, change=np.invert)
    train.main(arguments("scae", "run", "set", "batch_size=32 clusters=2"))
    assert runs.results(Path("run"))["lin_match"] is None
    assert "Verdict: Images" in capsys.readouterr().out
    assert "07.png" in Page(Path("run/report.html")).text


@pytest.mark.parametrize(
    ("task", "message"),
    [("scae", "10 clusters need as many images"), ("em_capsules", "two classes")],
)
def test_too_little_data_says_why(task, message):
    folder(classes=["only"])
    with pytest.raises(InputError, match=message):
        train.main(arguments(task, "run", "set"))
    with pytest.raises(InputError, match=r"--config\.data\.path"):
        train.main(arguments(task, "run", ""))


def test_predictions_read_any_range_and_a_single_image(home, scae):
    binary, deep = PAPER // 128, np.rint(PAPER * (4095 / 255))
    inputs = {
        "12 bits": (np.uint16(deep), deep / 4095, ["--value_range=0..4095"]),
        "truths": (binary > 0, binary * 255, []),
        "given": (PAPER - 500.0, PAPER, ["--value_range=-500..-245"]),
        "one": (PAPER[3], PAPER[3:4], []),
    }
    for name, (array, clean, options) in inputs.items():
        np.save(f"{name}.npy", array)
        cli.call("predict", [f"--model={home / 'scae'}", f"--input={name}.npy", *options])
        found = [float(row["confidence"]) for row in table()]
        wanted = scae._decide(scae.transform(clean))[1]
        np.testing.assert_allclose(found, wanted, atol=1e-4, err_msg=name)
