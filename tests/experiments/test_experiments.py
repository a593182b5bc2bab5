import json
from pathlib import Path

import pytest

from experiments import robustness, train, viewpoints
from scae_jax import InputError
from tests import run_files as runs
from tests.data import files
from tests.helpers import TINY, tiny_arguments


@pytest.mark.slow
def test_capsules_stop_at_the_cnns_familiar_error(capsys):
    files.smallnorb(Path("data/smallnorb"), count=90)
    arguments = ["--data_dir=data", "--workdir=out", "--splits=azimuth"]
    for model, task in (("cnn", "cnn"), ("capsules", "em_capsules")):
        settings = f"{TINY[task][1]} data.name=smallnorb data.canvas=16 evaluation.crops_per_side=1"
        arguments += [f"--{model}.{setting}" for setting in settings.split()]
    assert viewpoints.main([*arguments, "--capsules.steps=40", "--capsules.eval_every=1"]) == 0

    cnn, capsules = json.loads(Path("out/viewpoints.json").read_text())["rows"]
    assert capsules["step"] < 40
    assert capsules["familiar_error"] <= cnn["familiar_error"]
    assert capsules["novel_error"] == runs.results(Path("out/azimuth-capsules"))["novel_error"]
    assert "| azimuth    | capsules |" in capsys.readouterr().out
    assert Path("out/viewpoints.png").stat().st_size


@pytest.mark.slow
def test_attacks_hurt_a_model_more_than_examples_made_with_another(capsys):
    for seed, name in enumerate(["victim", "other"]):
        settings = (
            f"seed={seed} steps=150 log_every=50 batch_size=32 model.channels=8,8 model.hidden=32"
        )
        train.main(tiny_arguments("cnn", name, f"{settings} optimizer.learning_rate=0.005"))
    robustness.main(["--workdir=victim", "--transfer_from=other", "--examples=64", "--points=5"])

    rows = json.loads(Path("runs/robustness/robustness.json").read_text())["rows"]
    names = ("made_with", "goal", "method", "epsilon")
    score = {tuple(map(row.get, names)): row.get("accuracy", row.get("success")) for row in rows}
    assert len(score) == 2 * 2 * 2 * 6
    assert score["victim", "untargeted", "FGSM", 0] > 0.7
    assert score["victim", "untargeted", "BIM", 0.1] < score["other", "untargeted", "BIM", 0.1]
    assert score["victim", "targeted", "BIM", 0.25] > 0.5 > score["victim", "targeted", "BIM", 0]
    assert "victim from other" in capsys.readouterr().out
    assert Path("runs/robustness/robustness.png").stat().st_size

    robustness.main(["--workdir=victim", "--examples=64", "--loss=training", "--output=own"])
    own = json.loads(Path("own/robustness.json").read_text())
    assert own["loss"] == "training"
    assert own["rows"] == rows[:24]  # A CNN trains on the cross-entropy.


def test_viewpoints_need_smallnorb():
    with pytest.raises(InputError, match="needs smallNORB"):
        train.main(tiny_arguments("cnn", "run", "data.viewpoints=azimuth"))
