"""The paper's SCAE, with our parts for photographs."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from scae_jax.extensions import _photographs as photo
from scae_jax.extensions._resampling import shrink
from scae_jax.models import Appearance, ObjectEncoderConfig, Parts, Scae, ScaeConfig, image_excess
from scae_jax.models.layers import ExampleKeys
from scae_jax.settings import CountOrZero
from scae_jax.tasks import ScaeRunConfig, ScaeTask
from scae_jax.training import Metrics


class ExtendedEncoderConfig(ObjectEncoderConfig):
    most_present: CountOrZero = 0  # Hides all but so many parts from the encoder. 0 hides none.

    def shown(self, parts: Array, presence: Array) -> tuple[Array, Array]:
        if 0 < self.most_present < parts.shape[1]:
            presence, chosen = jax.lax.top_k(presence, self.most_present)
            parts = jnp.take_along_axis(parts, chosen[..., None], axis=1)
        return parts, presence


class ExtendedScaeConfig(ScaeConfig):
    parts: photo.PhotoPartConfig = photo.PhotoPartConfig()
    encoder: ExtendedEncoderConfig = ExtendedEncoderConfig()


class ExtendedScae(Scae):
    config: ExtendedScaeConfig = ExtendedScaeConfig()
    part_encoder_class = photo.PhotoPartEncoder

    @nn.nowrap
    def find_parts(self, images: Array, keys: ExampleKeys | None) -> Parts:
        return super().find_parts(shrink(images, self.config.parts.resolution), keys)

    @nn.nowrap
    def redraw(self, target: Array, parts: Parts) -> tuple[Appearance, Array, Array]:
        config, drawn = self.config.parts, shrink(target, self.config.parts.resolution)
        decoder = self._stage("part_decoder", photo.PhotoPartDecoder, config)
        look = photo.PhotoAppearance(**vars(decoder(parts.features, target.shape[3])))
        if config.background == "smooth":
            look = look.replace(corners=photo.Backdrop(name="backdrop")(drawn))
        if not config.sigma:
            look = look.replace(sigma=photo.PixelNoise(name="pixel_noise")())
        options = {"sigma": config.sigma or look.sigma, "implementation": self.implementation}
        log_prob = look.log_prob(drawn, parts.pose, parts.presence, **options)
        return look, log_prob, image_excess(log_prob, drawn, config.sigma or photo.SMALLEST_SIGMA)


class ExtendedScaeRunConfig(ScaeRunConfig):
    model: ExtendedScaeConfig = ExtendedScaeConfig()


class ExtendedScaeTask(ScaeTask[ExtendedScaeRunConfig]):
    """With its own fields at their defaults, this is the paper's task."""

    method = "The paper's SCAE, with extensions of ours that the paper does not have."
    config_class, module_class = ExtendedScaeRunConfig, ExtendedScae

    def loss_of_output(self, output: Any, *rest: Any) -> tuple[Array, Metrics]:
        loss, terms = super().loss_of_output(output, *rest)
        sigma = output.appearance.sigma
        return loss, terms if sigma is None else terms | {"sigma": sigma}
