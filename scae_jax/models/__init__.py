"""Flax Linen modules, their settings and their losses."""

from scae_jax.models import layers
from scae_jax.models._authors_capsules import AuthorsCapsules, AuthorsCapsulesConfig
from scae_jax.models._autoencoder_losses import (
    ConstellationLossConfig,
    ScaeLossConfig,
    constellation_loss,
    scae_loss,
)
from scae_jax.models._capsule_layers import (
    Capsules,
    ClassCapsules,
    ConvCapsules,
    PrimaryCapsules,
    RoutingConfig,
)
from scae_jax.models._classifier_losses import margin_loss, spread_loss, spread_margin
from scae_jax.models._cnn import Cnn, CnnConfig
from scae_jax.models._constellation import (
    ConstellationAutoencoder,
    ConstellationConfig,
    ConstellationOutput,
)
from scae_jax.models._em_capsules import EmCapsules, EmCapsulesConfig
from scae_jax.models._local_contrast import even_contrast
from scae_jax.models._object_decoder import ObjectConfig, ObjectDecoder
from scae_jax.models._object_encoder import ObjectEncoder, ObjectEncoderConfig
from scae_jax.models._part_autoencoder import (
    Appearance,
    PartConfig,
    PartDecoder,
    PartEncoder,
    Parts,
)
from scae_jax.models._scae import Scae, ScaeConfig, ScaeOutput, check_images, image_excess
from scae_jax.models._serialization import register_output
from scae_jax.ops._object_votes import Objects

__all__ = [
    "Appearance",
    "AuthorsCapsules",
    "AuthorsCapsulesConfig",
    "Capsules",
    "ClassCapsules",
    "Cnn",
    "CnnConfig",
    "ConstellationAutoencoder",
    "ConstellationConfig",
    "ConstellationLossConfig",
    "ConstellationOutput",
    "ConvCapsules",
    "EmCapsules",
    "EmCapsulesConfig",
    "ObjectConfig",
    "ObjectDecoder",
    "ObjectEncoder",
    "ObjectEncoderConfig",
    "Objects",
    "PartConfig",
    "PartDecoder",
    "PartEncoder",
    "Parts",
    "PrimaryCapsules",
    "RoutingConfig",
    "Scae",
    "ScaeConfig",
    "ScaeLossConfig",
    "ScaeOutput",
    "check_images",
    "constellation_loss",
    "even_contrast",
    "image_excess",
    "layers",
    "margin_loss",
    "register_output",
    "scae_loss",
    "spread_loss",
    "spread_margin",
]
