import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

import scae_jax
from scae_jax import InputError, configs
from scae_jax.extensions._backbones.files import read_backbone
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
    code = f"from scae_jax.extensions._backbones.files import _downloaded as d; print(d({name!r}))"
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
