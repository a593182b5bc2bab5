"""One self-attention block of the Set Transformer, on NVIDIA GPUs.

Its sets are so small that XLA's forty launches cost more than their arithmetic. These kernels take
two forwards and three backwards. `models.ObjectEncoder` has the plain form, which the other
implementations use and the tests hold these to.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from scae_jax.kernels.cuda.runtime import call
from scae_jax.kernels.cuda.runtime.call import Shapes, cuda_call, divide_up
from scae_jax.kernels.cuda.runtime.program import THREADS, Kernel
from scae_jax.kernels.passes import Arrays, Specs, through_kernels

_PROJECT, _FORWARD, _BACKWARD, _PROJECT_BACKWARD = (
    Kernel.read(__package__, f"set_block_{name}", "rows.cuh")
    for name in ("project", "forward", "backward", "project_backward")
)
_WEIGHTS = Kernel.read(__package__, "set_block_weight_gradients")
_SHARED_FLOATS = 12_000  # Of the 48 KiB that every GPU gives a block.

# What each layer reads in a row's forward record, and where its gradient is in the backward one.
_ENDS = {
    "QKV": ("X", "D_QKV"),
    "OUTPUT": ("ATTENDED", "D_SUM"),
    "MLP_0": ("MIDDLE", "D_HIDDEN"),
    "MLP_1": ("HIDDEN", "D_LAST"),
    "NORM_0": ("STANDARD_0", "D_MIDDLE"),
    "NORM_1": ("STANDARD_1", "D_Y"),
}
_DENSE = ("QKV", "OUTPUT", "MLP_0", "MLP_1")


@dataclasses.dataclass(frozen=True)
class SetBlock:
    """A *row* is one element of one set. Its *records* hold all that the passes compute of it."""

    examples: int
    elements: int
    features: int
    heads: int
    interpret: bool

    @property
    def fits(self) -> bool:
        """Whether a row's records fit in shared memory."""
        return self._widest_record <= _SHARED_FLOATS

    def __call__(
        self,
        params: Mapping[str, Any],
        x: Float[Array, "B M D"],
        presence: Float[Array, "B M"],
        bias: Float[Array, "B M"],
    ) -> Float[Array, "B M D"]:
        """`params` are those of the Flax module, and `bias` is added to the attention's logits."""
        attention = params["attention"]
        three = (attention[name] for name in ("query", "key", "value"))
        qkv = jax.tree.map(lambda *arrays: jnp.concatenate(arrays, axis=-1), *three)
        dense = [qkv, attention["output"], params["mlp_0"], params["mlp_1"]]
        layers = [(layer["kernel"], layer["bias"]) for layer in dense]
        layers += [(params[name]["scale"], params[name]["bias"]) for name in ("norm_0", "norm_1")]
        found = [np.shape(matrix) for matrix, _ in layers]
        if found != list(self._shapes.values()):
            raise ValueError(f"A block of {self} cannot have weights of the shapes {found}.")
        learned = {
            "x": x.reshape(-1, self.features),
            "presence": presence.ravel(),
            "bias": bias,
            "weights": jnp.concatenate([array.ravel() for pair in layers for array in pair]),
        }
        transposed = jnp.concatenate([layer["kernel"].T.ravel() for layer in dense])
        learned, transposed = jax.tree.map(jnp.float32, (learned, transposed))
        block = dataclasses.replace(self, examples=len(x))  # It may be one device's share.
        fixed, kept = {"transposed": transposed}, ("qkv", "qkv_by_feature", "forward")
        results = through_kernels(_forward, _backward, learned, fixed, kept, block=block)
        return results["y"].reshape(x.shape)

    @property
    def _rows(self) -> int:
        return self.examples * self.elements

    @property
    def _all_heads(self) -> int:
        return self.heads * divide_up(self.features, self.heads)

    @property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        d, a = self.features, self._all_heads
        shapes = (d, 3 * a), (a, d), (d, 2 * d), (2 * d, d), (d,), (d,)
        return dict(zip(_ENDS, shapes, strict=True))

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        """Where each part starts, in the records and in the flat weights, and where those end."""
        d, a, pairs = self.features, self._all_heads, self.heads * self.elements
        forward = dict.fromkeys(("ONE", "GAIN_0", "GAIN_1"), 1)
        forward |= dict.fromkeys(("X", "SUM", "STANDARD_0", "MIDDLE", "STANDARD_1"), d)
        forward |= {"ATTENTION": pairs, "ATTENDED": a, "HIDDEN": 2 * d, "FORWARD_END": 0}
        backward = dict.fromkeys(("D_Y", "D_LAST", "D_MIDDLE", "D_SUM"), d)
        # D_QKV is in an array of its own, which counts on from the end.
        backward |= {"D_HIDDEN": 2 * d, "D_ATTENDED": a, "D_LOGITS": pairs, "D_QKV": 0}
        sizes = {name: int(np.prod(shape)) for name, shape in self._shapes.items()}
        weights = {name: size + self._shapes[name][-1] for name, size in sizes.items()}
        transposed = {f"{name}_TRANSPOSED": sizes[name] for name in _DENSE}
        places = {}
        for widths in forward, backward, weights, transposed:
            start = 0
            for name, width in widths.items():
                places[name], start = start, start + width
        return places

    @property
    def _widest_record(self) -> int:
        return max(self._places["FORWARD_END"], self._places["D_QKV"])

    def _over_rows(self, kernel: Kernel, inputs: Arrays, outputs: Shapes) -> Arrays:
        most = min(self._rows // call.ENOUGH_BLOCKS, _SHARED_FLOATS // self._widest_record)
        held = max(count for count in (1, 2, 4, 8) if count <= max(1, most))
        sizes: dict[str, Any] = dataclasses.asdict(self) | self._places
        sizes |= {"ROWS": self._rows, "HELD": held, "ALL_HEADS": self._all_heads}
        return cuda_call(kernel, divide_up(self._rows, held), inputs, outputs, **sizes)

    def _factors(self) -> np.ndarray:
        """[2, weights]: the two entries of a row's records whose product each weight gets."""
        pairs = []
        for name, shape in self._shapes.items():
            source, target = (self._places[end] for end in _ENDS[name])
            columns = target + np.arange(shape[-1])
            rows = source + np.arange(shape[0])
            pairs.append(np.broadcast_arrays(rows[:, None] if name in _DENSE else rows, columns))
            pairs.append(np.broadcast_arrays(self._places["ONE"], columns))
        return np.concatenate([np.reshape(pair, (2, -1)) for pair in pairs], 1, dtype=np.int32)


def _forward(arrays: Arrays, block: SetBlock) -> Arrays:
    del arrays["transposed"]  # Only the gradient reads them.
    rows, width = block._rows, 3 * block._all_heads
    outputs = {"qkv": (rows, width), "qkv_by_feature": (block.examples, width, block.elements)}
    found = block._over_rows(_PROJECT, arrays, outputs)
    shapes = {"y": (rows, block.features), "forward": (rows, block._places["FORWARD_END"])}
    return found | block._over_rows(_FORWARD, arrays | found, shapes)


def _backward(saved: Arrays, _: Specs, block: SetBlock) -> Arrays:
    rows, weights = block._rows, len(saved["weights"])
    outputs = {"backward": (rows, block._places["D_QKV"]), "d_presence": (rows,)}
    found = block._over_rows(_BACKWARD, saved, outputs)
    shapes = {f"d_{name}": saved[name].shape for name in ("x", "bias", "qkv")}
    found |= block._over_rows(_PROJECT_BACKWARD, saved | {"backward": found["backward"]}, shapes)

    groups = divide_up(weights, THREADS)
    run = max(1, rows * groups // (4 * call.ENOUGH_BLOCKS))
    records = {name: (saved | found)[name] for name in ("forward", "backward", "d_qkv")}
    partial = cuda_call(
        _WEIGHTS,
        blocks=groups * divide_up(rows, run),
        inputs=records | {"factors": jnp.asarray(block._factors())},
        outputs={"sums": (divide_up(rows, run), weights)},
        interpret=block.interpret,
        ROWS=rows,
        RUN=run,
        WEIGHTS=weights,
        D_QKV=block._places["D_QKV"],
    )["sums"]
    return found | {"d_weights": partial.sum(axis=0)}
