import dataclasses

import pytest

from scae_jax import models


@pytest.mark.parametrize(
    "decorate", [dataclasses.dataclass(frozen=True, kw_only=True), lambda x: x]
)
def test_a_subclass_is_a_frozen_dataclass_with_or_without_a_decorator(decorate):
    @decorate
    class Config(models.CnnConfig):
        depth: int = 2
        sizes: tuple[int, ...] = dataclasses.field(default_factory=lambda: (1, 2), compare=False)

    config = Config.from_dict({"hidden": 8}).with_fields({"depth": 3})
    assert (config.hidden, config.depth, config.sizes) == (8, 3, (1, 2))
    assert {config} == {Config(hidden=8, depth=3, sizes=(5,))} != {Config()}
    assert not dataclasses.fields(Config)[-1].compare
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.depth = 4
    with pytest.raises(dataclasses.FrozenInstanceError):
        del config.hidden
