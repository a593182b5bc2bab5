"""What each layer of a classifier makes of its input."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax

from scae_jax.models import Capsules
from scae_jax.training import Params


def layer_table(init: Callable[[jax.Array], Params]) -> str:
    """Of the module that `init` builds. Nothing is computed."""
    rows: list[tuple[tuple[str, ...], str]] = []

    def note(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        result, path = method(*args, **kwargs), context.module.path
        if context.method_name == "padded" and result.shape != args[0].shape:
            rows.append(((), f"{_sizes(args[0])} is PADDED to {_sizes(result)}"))
        elif context.method_name == "__call__" and path:
            rows.append((path, _sizes(result)))
        return result

    with nn.intercept_methods(note):
        params = jax.eval_shape(lambda key: init(key), jax.random.key(0))
    counts = {
        tuple(str(key).strip("[']") for key in path): x.size
        for path, x in jax.tree.leaves_with_path(params)
    }
    lines = [f"{'Layer':24}{'Output':28}Parameters"]
    for path, output in dict.fromkeys(rows):  # Modules that share a scope are one layer.
        count = sum(size for name, size in counts.items() if name[: len(path)] == path)
        is_opened = path[:1] == ("residual",)
        if not path:
            lines.append(f"  {output}")
        elif count and len(path) == 1 + is_opened:
            lines.append(f"  {'/'.join(path):22}{output:28}{count:10,}")
    return "\n".join([*lines, f"  {'all':50}{sum(counts.values()):10,}"])


def _sizes(output: Any) -> str:
    if isinstance(output, Capsules):
        return f"{_sizes(output.activation)} capsules"
    first = next(iter(jax.tree.leaves(output)), None)
    return "x".join(map(str, getattr(first, "shape", ())[1:]))
