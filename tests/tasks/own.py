"""What a researcher might write."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

from scae_jax import geometry, models, ops, tasks


class LinearParts(nn.Module):
    config: models.PartConfig

    @nn.compact
    def __call__(self, images, keys):
        shape = self.config.count, 7 + self.config.special_features
        x = nn.DenseGeneral(shape, axis=(1, 2, 3), name="own")(images)
        pose = geometry.pose_from_params(x[..., :6])
        return models.Parts(pose, nn.sigmoid(x[..., 6]), x[..., 7:])


class DimmedTemplates(models.PartDecoder):
    @nn.compact
    def __call__(self, features, channels):
        look = super().__call__(features, channels)
        return look.replace(templates=look.templates * nn.sigmoid(self.param("own", lambda _: 0.0)))


class MeanEncoder(nn.Module):
    objects: int

    @nn.compact
    def __call__(self, x, presence):
        mean = (x * presence[..., None]).mean(axis=1)
        return nn.DenseGeneral((self.objects, 5), name="own")(mean).swapaxes(0, 1)


class DirectVotes(nn.Module):
    votes: int

    @nn.compact
    def __call__(self, x, keys):
        x = nn.DenseGeneral((self.votes, 7), name="own")(x).swapaxes(0, 1)
        votes, presence = geometry.pose_from_params(x[..., :6]), nn.sigmoid(x[..., 6])
        return models.Objects.from_votes(votes, jnp.ones_like(presence), presence)


class Patches(nn.Module):
    channels: int

    @nn.compact
    def __call__(self, images):
        return nn.Conv(self.channels, (4, 4), 4, name="own")(images)


class GatedMean(nn.Module):
    @nn.compact
    def __call__(self, votes, config):
        pose = votes.values.mean(axis=2)
        return pose, nn.sigmoid(nn.Dense(1, name="own")(pose)[..., 0])


def dynamic_routing(votes, config):
    """As release 0.3.0 had it in experiments/dynamic_routing.py."""
    predictions = votes.values * votes.activation[..., None, None]
    logits = jnp.zeros(predictions.shape[:-1])
    for _ in range(config.iterations):
        total = jnp.einsum("bpnj,bpnjd->bpjd", votes.softmax(logits), predictions)
        squared = jnp.square(total).sum(axis=-1) + 1e-9
        length = squared / (1 + squared)
        pose = total * (length / jnp.sqrt(squared))[..., None]
        logits += jnp.einsum("bpnjd,bpjd->bpnj", predictions, pose)
    return pose, length


class OwnTemplates(models.PartDecoder):
    @nn.compact
    def __call__(self, features, channels):
        look = super().__call__(features, channels)
        change = nn.DenseGeneral(look.templates.shape[1:], name="own")(features)
        return look.replace(templates=look.templates[None] * nn.sigmoid(change))


class Layouts(nn.Module):
    """Its objects are fixed layouts of parts, and its config has no section `model`."""

    @nn.compact
    def __call__(self, images, keys=None):
        config = models.PartConfig(count=4, channels=4, strides=(3, 3), special_features=2)
        parts = models.PartEncoder(config, name="part_encoder")(images, keys)
        look = OwnTemplates(config, name="part_decoder")(parts.features, images.shape[3])
        log_prob = look.log_prob(images, parts.pose, parts.presence)
        layouts = self.param("layouts", nn.initializers.normal(0.3), (1, 5, 4, 6))
        votes = geometry.pose_from_params(layouts).repeat(len(images), axis=0)
        scale = jnp.ones(votes.shape[:3])
        objects = models.Objects.from_votes(votes, scale, scale / 5)
        pose, flat = parts.pose.reshape(-1, 4, 6), votes.reshape(-1, 5, 4, 6)
        mixture = ops.part_pose_mixture(pose, parts.presence, flat, scale, scale / 5)
        excess = models.image_excess(log_prob, images, 1.0)
        return models.ScaeOutput(images, parts, look, objects, mixture, log_prob, excess)


class LayoutTask(tasks.ClusteringTask):
    @classmethod
    def make_module(cls, config, facts):
        return Layouts()


@dataclasses.dataclass(frozen=True, kw_only=True)
class LineConfig(tasks.RunConfig):
    slope: float = 3.0


class Line(tasks.Task):
    config_class = LineConfig

    @classmethod
    def make_module(cls, config, facts):
        return nn.Dense(1)

    @property
    def examples(self):
        x = np.linspace(-1, 1, 64, dtype=np.float32)[:, None]
        return {"x": x, "y": self.config.slope * x}

    def init(self, key):
        return self.module.init(key, jnp.zeros((1, 1)))["params"]

    def loss(self, params, batch, step):
        noise = 0.01 * jax.vmap(jax.random.normal)(step.keys)[:, None]
        error = self.module.apply({"params": params}, batch["x"]) - batch["y"] + noise
        return jnp.square(error).mean(), {"largest": jnp.abs(error).max()}

    def monitor(self, params):
        return {"slope": params["kernel"][0, 0]}

    def diagnose(self, row):
        return {"steep": "It is steep."} if self.config.slope > 2 else {}

    def report(self, params, split=None):
        return dataclasses.replace(super().report(params), figures=[("<b>fit", Figure())])


class Linear(tasks.ClassifierTask):
    @classmethod
    def make_module(cls, config, facts):
        return nn.DenseGeneral(len(facts["class_names"]), axis=(1, 2, 3))
