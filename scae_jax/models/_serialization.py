"""Lets `jax.export` serialize a function that returns a module's output."""

import json

import jax

from scae_jax.models._capsule_layers import Capsules
from scae_jax.models._part_autoencoder import Appearance, Parts
from scae_jax.models._scae import ScaeOutput
from scae_jax.ops import MixtureResult
from scae_jax.ops._object_votes import Objects

# These names are stored in users' files, so they never change.
_NODES = {
    "scae_jax.ScaeOutput": ScaeOutput,
    "scae_jax.Parts": Parts,
    "scae_jax.PaperAppearance": Appearance,
    "scae_jax.Objects": Objects,
    "scae_jax.MixtureResult": MixtureResult,
}


def register_ours() -> None:
    jax.export.register_namedtuple_serialization(Capsules, serialized_name="scae_jax.Capsules")
    for name, node in _NODES.items():
        register_output(node, name)


def register_output(node: type, name: str) -> None:
    """Lets `jax.export` store a subclass of one of the outputs, under a name of its own.

    >>> class Located(ScaeOutput):
    ...     place: jax.Array
    >>> register_output(Located, "my_package.Located")
    """
    jax.export.register_pytree_node_serialization(
        node,
        serialized_name=name,
        serialize_auxdata=lambda fields: json.dumps(fields).encode(),
        deserialize_auxdata=lambda text: tuple(json.loads(text)),
    )
