"""The arguments of the template mixture, checked and in the form its implementations take."""

import flax.struct
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from scae_jax import geometry
from scae_jax.kernels.numerics import safe_log
from scae_jax.kernels.shapes import check_shapes


class Scene(flax.struct.PyTreeNode):
    """Posed, coloured templates over a background.

    A pixel has G sets of mixing weights: one with `alpha`, one per channel with `temperature`.
    """

    templates: Float[Array, "M h w C"]  # Or [B, M, h, w, C], which kernels do not take.
    alpha: Float[Array, "M h w"] | None
    temperature: Float[Array, ""] | None
    to_template: Float[Array, "B M 2 3"]  # From image coordinates to template (column, row).
    log_presence: Float[Array, "B M"]
    color: Float[Array, "B M C"]
    background: Float[Array, " C"]
    background_logit: Float[Array, " G"]

    @property
    def has_own_templates(self) -> bool:
        return self.templates.ndim == 5

    @property
    def axes(self) -> "Scene":
        """Where each array has its examples, as for `jax.vmap`."""
        own = ["to_template", "log_presence", "color"]
        own += ["templates", "alpha"] * self.has_own_templates
        return self.replace(**{name: 0 if name in own else None for name in vars(self)})

    @property
    def planes(self) -> Float[Array, "*B M h w P"]:
        """Everything that is sampled: the channels, then alpha if there is one."""
        if self.alpha is None:
            return self.templates
        return jnp.concatenate([self.templates, self.alpha[..., None]], axis=-1)


def make_scene(
    templates: ArrayLike,
    alpha: ArrayLike | None,
    pose: ArrayLike,
    presence: ArrayLike,
    color: ArrayLike,
    background: ArrayLike,
    background_logit: ArrayLike,
    temperature: ArrayLike | None,
) -> Scene:
    if (alpha is None) == (temperature is None):
        raise ValueError("Give either alpha, or alpha=None and a temperature (tied alpha).")
    logit_per_channel = alpha is None and jnp.ndim(background_logit) == 1
    sizes = check_shapes(
        templates=(templates, "B " * (jnp.ndim(templates) == 5) + "M h w C"),
        alpha=(alpha, "B " * (alpha is not None and jnp.ndim(alpha) == 4) + "M h w"),
        pose=(pose, "B M 2 3"),
        presence=(presence, "B M"),
        color=(color, "B M C"),
        background=(background, "C"),
        background_logit=(background_logit, "C" if logit_per_channel else ""),
        temperature=(temperature, ""),
    )
    if alpha is not None:  # Either may be each image's own.
        shape = jnp.broadcast_shapes(jnp.shape(templates)[:-1], jnp.shape(alpha))
        templates = jnp.broadcast_to(templates, (*shape, sizes["C"]))
        alpha = jnp.broadcast_to(alpha, shape)
    half_width, half_height = (sizes["w"] - 1) / 2, (sizes["h"] - 1) / 2
    to_pixels = jnp.array(
        [[[[half_width, 0, half_width], [0, half_height, half_height]]]], jnp.float32
    )
    groups = sizes["C"] if alpha is None else 1
    return Scene(
        templates=jnp.float32(templates),
        alpha=None if alpha is None else jnp.float32(alpha),
        temperature=None if temperature is None else jnp.float32(temperature),
        to_template=geometry.compose(to_pixels, geometry.invert(jnp.float32(pose))),
        log_presence=safe_log(jnp.float32(presence)),
        color=jnp.float32(color),
        background=jnp.float32(background),
        background_logit=jnp.broadcast_to(jnp.float32(background_logit), (groups,)),
    )


def pixel_centres(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """x and y of every pixel, each [H, W], from -1 at the first pixel to 1 at the last."""
    x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    return x.astype(np.float32), y.astype(np.float32)


def template_coordinates(to_template: Array, height: int, width: int) -> tuple[Array, Array]:
    """The template column and row that each pixel samples, each [B, M, H * W]."""
    x, y = (axis.reshape(1, 1, -1) for axis in pixel_centres(height, width))
    column, row = (
        to_template[..., i, 0:1] * x + to_template[..., i, 1:2] * y + to_template[..., i, 2:3]
        for i in range(2)
    )
    return column, row
