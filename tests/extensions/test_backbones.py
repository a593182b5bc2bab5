import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub.constants
import jax
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

import scae_jax
from scae_jax import InputError, configs
from scae_jax.extensions._backbones.files import read_backbone
from scae_jax.extensions._backbones.inputs import prepared
from scae_jax.extensions._backbones.networks import NETWORKS
from tests.helpers import assert_close, finish, start

RECORDED = Path(__file__).parent.parent / "recorded"
HUB = ["timm/resnet18.a1_in1k", "facebook/dinov2-small", "microsoft/resnet-50"]


def saved(kind, folder):
    """A tiny network with random weights, as its library saves one."""
    everything, folder = np.load(RECORDED / "tiny_backbones.npz"), Path(folder)
    folder.mkdir()
    own = {k.partition("/")[2]: everything[k] for k in everything if k.startswith(f"{kind}/")}
    save_file(own, folder / "model.safetensors")
    (folder / "config.json").write_text(everything[f"{kind}.config"].item())
    light = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    (folder / "preprocessor_config.json").write_text(json.dumps(light))
    return str(folder)


def assert_agrees(name, file, key):
    about, weights = read_backbone(name)
    image = np.random.RandomState(0).rand(1, 28, 28, 3).astype("f").repeat(8, 1).repeat(8, 2)
    image = (image - np.float32(about["mean"])) / np.float32(about["deviation"])
    grid, summary = jax.jit(lambda w, x: NETWORKS[about["network"]](w, about, x))(weights, image)
    wanted = np.load(RECORDED / file)
    assert_close((grid[..., :8], summary), (wanted[f"{key}.grid"], wanted[f"{key}.summary"]))


@pytest.mark.parametrize("kind", ["timm", "resnet", "vit", "dinov2"])
def test_a_folders_network_agrees_with_its_library(kind):
    assert_agrees(saved(kind, "network"), "tiny_backbones.npz", kind)


@pytest.mark.slow
@pytest.mark.parametrize("name", HUB)
def test_a_network_of_the_hub_agrees_with_its_library(name):
    """Only the download leaves this process, which may reach no other host."""
    code = f"from scae_jax.extensions._backbones.hub import downloaded as d; print(d({name!r}))"
    folder = finish(start("-c", code)).splitlines()[-1]
    assert_agrees(folder, "hub_backbones.npz", name.replace("/", "."))


def test_what_cannot_be_run_is_named():
    folder = Path(saved("dinov2", "network"))
    (folder / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"needs a whole model\.safetensors"):
        read_backbone("network")
    (folder / "config.json").write_text('{"model_type": "convnext"}')
    with pytest.raises(InputError, match=r"\(convnext\).*em_features\.py"):
        read_backbone("network")
    with pytest.raises(InputError, match="is no folder"):
        read_backbone("./no/such/folder")


class Hub(BaseHTTPRequestHandler):
    """Has `us/open`, and `us/gated`, whose files are listed and refused."""

    def do_GET(self):
        parts = self.path.partition("?")[0].removeprefix("/api/models").split("/")
        _, _, model, action, revision, file = [*parts, "", "", ""][:6]
        commits = {"main": self.server.main, "v1": "1" * 40} | {x: x for x in self.server.folders}
        commit = commits.get(revision or "main")
        if model not in ("open", "gated"):
            return self.answer(401)
        if not commit:
            return self.answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        files = {x.name: x.read_bytes() for x in Path(self.server.folders[commit]).iterdir()}
        sums = {name: hashlib.sha1(contents).hexdigest() for name, contents in files.items()}
        if action == "resolve" and model == "gated":
            return self.answer(401, headers={"X-Error-Code": "GatedRepo"})
        if action == "resolve":
            return self.answer(200, files[file], {"X-Repo-Commit": commit, "ETag": sums[file]})
        tree = [{"type": "file", "path": x, "size": len(files[x]), "oid": sums[x]} for x in files]
        about = {"id": f"us/{model}", "sha": commit, "siblings": [{"rfilename": x} for x in files]}
        return self.answer(200, json.dumps(tree if action == "tree" else about).encode())

    def do_HEAD(self):
        self.do_GET()

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in (dict(headers) | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folders = {"1" * 40: saved("timm", "first"), "2" * 40: saved("resnet", "second")}
        server.main, address = "2" * 40, f"http://127.0.0.1:{server.server_port}"
        constants = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in constants.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("us/gated", "is gated. Accept its terms at http.*/us/gated, .*HF_TOKEN"),
        ("us/opne", "no such model. Check the spelling"),
        ("us/open@v9", "a revision that us/open lacks"),
    ],
)
def test_each_refusal_of_the_hub_has_its_own_cure(hub, name, words):
    with pytest.raises(InputError, match=words):
        read_backbone(name)


def test_a_revision_names_its_own_weights(hub):
    assert_agrees("us/open", "tiny_backbones.npz", "resnet")
    assert_agrees("us/open@v1", "tiny_backbones.npz", "timm")


@pytest.mark.slow
def test_a_run_names_the_commit_to_resume_with_once_the_hub_has_moved_on(hub):
    data = np.random.default_rng(0).integers(0, 256, (20, 8, 8, 3), np.uint8), np.arange(20) % 2
    config = configs.get("em_custom:pooled")
    config.update(steps=1, batch_size=4, model={"backbone": "us/open"}, optimizer={"name": "adam"})
    first = scae_jax.train(config, "run", data=data)
    hub.main = "1" * 40
    with pytest.raises(InputError, match=f"backbone differs .* us/open@{'2' * 40}"):
        scae_jax.train(config, "run", data=data)
    config.model.backbone = f"us/open@{'2' * 40}"
    assert_close(scae_jax.train(config, "run", data=data).params, first.params)


CROPPED = {"size": {"shortest_edge": 32}, "crop_size": {"height": 28, "width": 28}}
RAW = {"size": 32, "do_normalize": False}
HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}


@pytest.mark.parametrize(
    ("kind", "stored", "inputs", "scaled", "kept", "resample", "white"),
    [
        ("dinov2", CROPPED, "own", (32, 48), (28, 28), 3, None),
        ("dinov2", CROPPED, "whole", (28, 28), (28, 28), 3, None),
        ("dinov2", CROPPED | {"do_normalize": False}, "fixed", (224, 224), (224, 224), 3, None),
        ("dinov2", CROPPED | {"do_center_crop": False}, "own", (32, 48), (32, 48), 3, None),
        ("dinov2", CROPPED | {"do_resize": False}, "own", (40, 60), (28, 28), 3, None),
        ("vit", {"size": 32, "crop_size": None, "resample": 3}, "own", (32, 32), (32, 32), 3, None),
        ("vit", {"size": {"height": 16, "width": 48}}, "own", (16, 48), (16, 48), 2, None),
        ("vit", RAW, "own", (32, 32), (32, 32), 2, 1),
        ("vit", RAW | {"do_rescale": False}, "own", (32, 32), (32, 32), 2, 255),
        ("resnet", {"size": 28, "crop_pct": 0.875}, "own", (32, 48), (28, 28), 3, None),
        ("resnet", {"size": {"shortest_edge": 384}}, "own", (384, 384), (384, 384), 3, None),
        ("timm", {"input_size": [3, 24, 24], "crop_pct": 0.75}, "own", (32, 48), (24, 24), 3, None),
    ],
)
def test_images_are_prepared_as_the_files_say(kind, stored, inputs, scaled, kept, resample, white):
    folder = Path(saved(kind, "network"))
    (folder / "preprocessor_config.json").write_text(json.dumps(HALVES | stored))
    if kind == "timm":
        config = json.loads((folder / "config.json").read_text())
        config["pretrained_cfg"] = stored | {"mean": [0.5] * 3, "std": [0.5] * 3}
        (folder / "config.json").write_text(json.dumps(config))
    image = np.random.default_rng(0).random((40, 60), np.float32)
    top, left = np.subtract(scaled, kept) // 2
    wanted = np.asarray(Image.fromarray(image).resize(scaled[::-1], resample))
    wanted = wanted[top : top + kept[0], left : left + kept[1], None].repeat(3, axis=2)
    about = json.loads(json.dumps(read_backbone("network", inputs)[0]))
    found = prepared(image[None, ..., None], about)[0]
    assert_close(found, wanted * white if white else 2 * wanted - 1)


def test_a_backbone_stays_with_its_model(tmp_path):
    labels = np.arange(60) % 3
    images = np.random.default_rng(0).integers(0, 60, (60, 20, 30, 3), np.uint8)
    images[np.arange(60), :, :, labels] += 150
    config = configs.get("em_custom")
    config.update(steps=60, batch_size=8, model={"backbone": saved("timm", tmp_path / "network")})
    config.optimizer.update(name="adam", learning_rate=0.02, warmup_steps=0)
    scae_jax.train(config, "run", data=(images, labels))
    run = scae_jax.runs.open_run("run", data=(images, labels))
    in_training = run.task._scores(run.params, run.task.splits.train, [(0, 0)])
    results = scae_jax.runs.summarize("run").results
    assert results["accuracy"] == 1
    assert results["baselines"].keys() == {"chance", "features"}

    shutil.rmtree("network")
    model = scae_jax.load("run/model.npz")
    assert_close(model.transform(run.task.splits.train.pictures), in_training, 1e-3)
    assert model.config.model.backbone == "network"
    assert str(tmp_path) not in Path("run/report.html").read_text()
