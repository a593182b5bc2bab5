"""Measures what a classifier's routing does, for its results."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from scae_jax.data._distortion import from_centre, sample
from scae_jax.evaluation import _routing
from scae_jax.ops import Routed
from scae_jax.training import Devices, ExampleMap

_EXAMPLES, _FEWEST_FOR_POSES = 200, 40
_MOST_NUMBERS = 2**25  # In all the examples' assignments, so that large models take fewer.
_REACH = 0.15  # Of each entry of an affine map. Shifts are in halves of the image's side.

# Of each layer, by name: its routing, and the [B, P, N] activations of the children that voted.
Routings = dict[str, tuple[Routed, Array]]


def routings_of(module: Any, params: Any, inputs: Array) -> Routings:
    """Of every capsule layer in a module. One example at a time, since its votes are held."""

    def of_one(image: Array) -> Routings:
        _, state = module.apply({"params": params}, image[None], mutable=["routing"])
        layers = jax.tree.leaves_with_path(state.get("routing", {}), lambda x: isinstance(x, tuple))
        return {"/".join(key.key for key in path[:-1]): own[-1] for path, own in layers}

    return jax.tree.map(lambda x: x[:, 0], jax.lax.map(of_one, inputs))


def _moved(images: Array, moves: Array) -> Array:
    """Each under the affine map that is the identity plus its [2, 3] move."""

    def move(image: Array, own: Array) -> Array:
        half = (jnp.array(image.shape[:2])[:, None, None] - 1) / 2
        places = jnp.stack(from_centre(image))
        bent = jnp.einsum("ab,bhw->ahw", own[:, :2], places) + own[:, 2, None, None] * half
        return sample(image, places + bent + half)

    return jax.vmap(move)(images, moves)


def measure(
    module: Any, params: Any, images: np.ndarray, prepare: Callable[[Array], Array]
) -> dict[str, Any]:
    """On evenly spaced images. Empty if the module has none of our layers."""

    def route(params: Any, images: Array, moves: Array) -> Routings:
        return routings_of(module, params, _moved(prepare(images), moves))

    shapes = jax.eval_shape(route, params, images[:1], np.zeros((1, 2, 3), np.float32))
    if not (numbers := sum(x.size for x in jax.tree.leaves(shapes))):
        return {}
    count = min(len(images), _EXAMPLES, max(_FEWEST_FOR_POSES, _MOST_NUMBERS // numbers))
    images = images[np.arange(count) * len(images) // count]
    moves = np.random.default_rng(0).uniform(-_REACH, _REACH, (count, 2, 3)).astype(np.float32)
    run, layers = ExampleMap(route, Devices(jax.local_devices()), 1), dict[str, dict[str, float]]()
    still = run(params, images, 0 * moves)
    others = run(params, images, moves) if count >= _FEWEST_FOR_POSES else {}
    for name, (routed, children) in still.items():
        layers[name] = _routing.assignment_scores(routed.assignments, children)
        layers[name]["dead"] = _routing.dead_share(routed.activation)
        if others:
            before, after = (_routing.mean_poses(*x[:2]) for x in (routed, others[name][0]))
            following = _routing.pose_following(after - before, moves.reshape(count, -1))
            layers[name]["poses_follow"] = following
    # A hidden layer may have one position too, so ours is known by its name.
    last, children = still.get("output") or min(still.values(), key=lambda x: x[0].pose.shape[1])
    winner = _routing.winner_share(last.assignments, children, last.activation)
    verdict = _routing.routing_verdict(layers, winner, last.activation.shape[-1])
    return {"winner_share": winner, "routing": layers, "routing_verdict": verdict}


def summary(layers: dict[str, dict[str, float]]) -> list[str]:
    return [
        f"Routing in {name}: " + ", ".join(f"{k.replace('_', ' ')} {x:.2f}" for k, x in own.items())
        for name, own in layers.items()
    ]


DEFINITIONS = {
    "From uniform": "How far a child's assignments are from even ones: 0 is even, 1 all to one.",
    "By image": "How far they are from their mean over images, on the same scale.",
    "Dead": "The share of a layer's types that are never active.",
    "Poses follow": "How much of a small affine change of the image can be read from the poses.",
}
