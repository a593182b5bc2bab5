"""Lets `jax.export` serialize a function that returns a module's output."""

import json

import jax


def register_output(node: type, name: str) -> None:
    """Lets `jax.export` store a subclass of one of the outputs, under a name of its own.

    >>> from scae_jax.models import ScaeOutput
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
