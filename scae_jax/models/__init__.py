"""Flax Linen modules, their settings and their losses."""

from scae_jax.models._autoencoder_losses import (
    ConstellationLossConfig,
    ScaeLossConfig,
    constellation_loss,
    scae_loss,
)
from scae_jax.models._constellation import (
    ConstellationAutoencoder,
    ConstellationConfig,
    ConstellationOutput,
)
from scae_jax.models._object_decoder import ObjectConfig
from scae_jax.models._object_encoder import ObjectEncoderConfig
from scae_jax.models._part_autoencoder import PartConfig
from scae_jax.models._scae import Scae, ScaeConfig, ScaeOutput

__all__ = [
    "ConstellationAutoencoder",
    "ConstellationConfig",
    "ConstellationLossConfig",
    "ConstellationOutput",
    "ObjectConfig",
    "ObjectEncoderConfig",
    "PartConfig",
    "Scae",
    "ScaeConfig",
    "ScaeLossConfig",
    "ScaeOutput",
    "constellation_loss",
    "scae_loss",
]
