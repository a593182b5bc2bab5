"""The paper's baseline CNN, on images whose contrast is evened."""

from jaxtyping import Array

from scae_jax.extensions._local_contrast import even_contrast
from scae_jax.models import Cnn, CnnConfig
from scae_jax.models.layers import ExampleKeys
from scae_jax.settings import NonNegative
from scae_jax.tasks import CnnRunConfig, CnnTask


class ExtendedCnnConfig(CnnConfig):
    # Evens out brightness and contrast within about so many pixels, before the first layer.
    local_contrast: NonNegative = 0.0


class ExtendedCnn(Cnn):
    config: ExtendedCnnConfig = ExtendedCnnConfig()

    def __call__(self, x: Array, keys: ExampleKeys | None = None) -> Array:
        return super().__call__(even_contrast(x, self.config.local_contrast), keys)


class ExtendedCnnRunConfig(CnnRunConfig):
    model: ExtendedCnnConfig = ExtendedCnnConfig()


class ExtendedCnnTask(CnnTask[ExtendedCnnRunConfig]):
    config_class, module_class = ExtendedCnnRunConfig, ExtendedCnn
