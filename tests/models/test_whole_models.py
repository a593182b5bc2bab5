"""Outputs, losses, gradients and three optimizer steps, against the authors' own code.

Sizes come from each recording, and all else from the shipped configs, so those are pinned too.
"""

import json

import jax
import numpy as np
import pytest

from scae_jax import data, models
from scae_jax.tasks._classifier import ClassifierDataConfig
from scae_jax.training import Step
from scae_jax.training._optimizers import make_optimizer
from tests.helpers import assert_close, read_config, task_of
from tests.models.recorded_weights import as_params, section

pytestmark = pytest.mark.whole_model
IMPLEMENTATIONS = [
    "cpu",
    *(pytest.param(x, marks=pytest.mark.slow) for x in ("xla", "gpu_interpreted")),
]
OBJECT_SIZES = {
    "model.encoder.blocks": "blocks",
    "model.encoder.heads": "heads",
    "model.encoder.hidden": "hidden",
    "model.encoder.out": "out",
    "model.objects.count": "objects",
    "model.objects.features": "capsule_features",
    "model.objects.hidden": "capsule_hidden",
    "model.objects.similarity": "similarity",
}


def opened(recorded, name, reference, fields):
    recording = recorded(name)[2]
    sizes = json.loads(str(recording["config"]))
    known = sizes | sizes["optimizer"]
    fields = fields | {"batch_size": "batch", "optimizer.learning_rate": "learning_rate"}
    values = {field: known[key] for field, key in fields.items()}
    return recording, sizes, read_config(f"configs/{reference}").with_fields(values)


def assert_trains_alike(recording, config, run, tolerances, untrained=()):
    """`run(params, step)` gives the total loss, and then the outputs and the loss terms.

    `tolerances` are by stage. `untrained` are the recording's terms that have no gradient there.
    """
    start = params = as_params(recording, "weight")
    differentiate = jax.jit(jax.value_and_grad(run, has_aux=True))
    (total, (outputs, terms)), gradients = differentiate(params, 0)
    assert_close(outputs, {name: recording[f"out.{name}"] for name in outputs})
    theirs, weights = (
        section(recording, "loss"),
        json.loads(str(recording["config"]))["loss_weights"],
    )
    theirs["total"] = theirs["total"] - sum(weights[name] * theirs.pop(name) for name in untrained)
    assert_close({name: (terms | {"total": total})[name] for name in theirs}, theirs)

    wanted = as_params(recording, "grad")
    largest = max(np.abs(x).max() for x in jax.tree.leaves(wanted))
    optimizer = make_optimizer(config.optimizer, config.steps, config.batch_size)
    state, update = jax.jit(optimizer.init)(params), jax.jit(optimizer.update)
    for step in range(3):
        updates, state = update(differentiate(params, step)[1], state, params)
        params = jax.tree.map(np.add, params, jax.device_get(updates))

    trees = gradients, wanted, start, params, as_params(recording, "after3")
    assert len(set(map(jax.tree.structure, trees))) == 1
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(start)]
    for path, ours, theirs, before, after, their_after in zip(
        paths, *map(jax.tree.leaves, trees), strict=True
    ):
        # Some gradients, such as those of the keys' biases, are nothing but rounding.
        tolerance = next(x for stage, x in tolerances.items() if stage in path)
        bound = max(tolerance * np.abs(theirs).max(), 1e-7 * largest)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=bound, err_msg=path)
        bound = 0.01 * np.abs(their_after - before).max() + 3 * np.spacing(np.abs(before).max())
        np.testing.assert_allclose(after, their_after, rtol=0, atol=bound, err_msg=path)


def object_outputs(output):
    return {
        "vote_scale": output.objects.scale,
        "vote_presence": output.objects.vote_presence,
        "object_presence_logit": output.objects.presence_logit,
        "posterior": output.mixture.posterior,
    }


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
def test_scae(recorded, implementation):
    fields = OBJECT_SIZES | {
        "model.parts.count": "parts",
        "model.parts.channels": "conv_channels",
        "model.parts.strides": "strides",
        "model.parts.template_size": "template_size",
        "model.parts.special_features": "special_features",
        "model.parts.similarity": "similarity",
    }
    recording, sizes, config = opened(recorded, "whole_scae", "mnist.py", fields)
    config = config.with_fields({"loss.prior_within_target": 0.0})  # Their code never reads 4.3.

    def run(params, step):
        model = models.Scae(config.model, implementation)
        output = model.apply({"params": params}, recording["in.image"])
        total, terms = models.scae_loss(output, config.loss, classes=sizes["classes"])
        terms["image_log_prob"] = output.image_log_prob.mean()
        templates, color = output.appearance.templates, output.appearance.color
        outputs = object_outputs(output) | {
            "part_pose": output.parts.pose,
            "part_presence": output.parts.presence,
            "part_features": output.parts.features,
            "colored_templates": templates[None] * color[:, :, None, None],
            "reconstruction": output.render_parts().mean,
            "image_log_prob": output.image_log_prob,
            "votes": output.objects.votes,
            "prior_presence": output.prior_presence,
            "posterior_presence": output.posterior_presence,
        }
        return total, (outputs, {name: terms[name] for name in sizes["loss_weights"]})

    # A template's slope jumps at each of its pixels, and some samples lie within 1e-5 of a jump. So
    # rounding alone can move the gradients of the poses, and so of their encoder, by 5e-4.
    assert_trains_alike(recording, config, run, {"part_encoder": 1e-3, "": 1e-4})


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
def test_constellations(recorded, implementation):
    fields = OBJECT_SIZES | {"model.votes": "votes", "loss.classes": "classes"}
    recording, _, config = opened(recorded, "whole_constellation", "constellation.py", fields)
    presence = recording["in.presence"]

    def run(params, step):
        model = models.ConstellationAutoencoder(config.model, implementation)
        output = model.apply({"params": params}, recording["in.points"], presence)
        total, terms = models.constellation_loss(output, config.loss)
        outputs = {"votes": output.objects.votes[..., 2], "assignment": output.assignment}
        return total, (object_outputs(output) | outputs, terms)

    # The released code takes the prior terms on a mask, and gives the posterior ones no weight.
    untrained = [f"{kind}_{x}" for kind in ("prior", "posterior") for x in ("within", "between")]
    assert_trains_alike(recording, config, run, {"": 1e-4}, untrained)


def test_the_authors_matrix_capsules(recorded, monkeypatch):
    fields = {f"model.{x}": x for x in ("primary_types", "conv_types", "iterations")}
    fields |= {f"model.{x}": x for x in ("final_lambda", "min_variance")}
    fields |= {"model.channels": "conv_channels", "loss.weight_decay": "weight_decay"}
    recording, sizes, config = opened(recorded, "whole_em", "em_smallnorb.py:authors", fields)
    batch = section(recording, "in")
    split = data.Split(np.zeros(batch["image"].shape, np.uint8), batch["label"])
    dataset = data.Dataset(train=split, test=split, num_classes=sizes["classes"], sources=())
    task = task_of(config, dataset)
    monkeypatch.setattr(ClassifierDataConfig, "prepare", lambda self, image, key: image)

    def run(params, step):
        keys = jax.random.split(jax.random.key(0), config.batch_size)
        total, terms = task.loss(params, batch, Step(keys, step))
        classes, state = task.module.apply(
            {"params": params}, batch["image"], capture_intermediates=True
        )
        layers = {f"conv{i}": state["intermediates"][f"conv_{i}"]["__call__"][0] for i in (0, 1)}
        outputs = {
            f"{layer}_{name}": x
            for layer, capsules in (layers | {"class": classes}).items()
            for name, x in capsules._asdict().items()
        }
        outputs["margin"] = models.spread_margin(step / config.steps)
        return total, (outputs, {name: terms[name] for name in sizes["loss_weights"]})

    assert_trains_alike(recording, config, run, {"": 5e-4})
