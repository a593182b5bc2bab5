"""A user's own classes and functions, as settings name them."""

import dataclasses
import inspect
import pkgutil
from collections.abc import Callable, Iterable
from typing import Any, Self

from scae_jax import InputError

Trust = Iterable[Any] | str | Callable[..., Any]  # Classes, functions, or their import paths.


class Code(str):
    """An import path such as "my_package.routing:dynamic", with what it names."""

    target: Any

    def __new__(cls, path: str, target: Any = None) -> Self:
        code = super().__new__(cls, path)
        code.target = target
        return code

    @classmethod
    def of(cls, given: Any) -> "Code":
        """From a class or function, or from its path, which is imported."""
        if isinstance(given, Code) and given.target is not None:
            return given
        if inspect.isclass(given) or inspect.isfunction(given):
            return cls(f"{given.__module__}:{given.__qualname__}", given)
        if not isinstance(given, str) or ":" not in given:
            raise InputError(
                f'{given!r} must be a class, a function, or a path such as "my_module:name".'
            )
        try:
            return cls(given, pkgutil.resolve_name(given))
        except Exception as error:  # It is the user's program, and can fail in any way.
            raise InputError(f"Cannot import {given} ({type(error).__name__}: {error}).") from error

    def build(self, *, name: str | None, **offered: Any) -> Any:
        """The Flax module that this names, given those of the `offered` fields that it has."""
        if not dataclasses.is_dataclass(self.target):
            raise InputError(f"{self} replaces a Flax module, so it must be a class of those.")
        fields = {field.name for field in dataclasses.fields(self.target)}
        make: Any = self.target
        return make(name=name, **{key: x for key, x in offered.items() if key in fields})

    def __eq__(self, other: object) -> bool:
        # A notebook gives the same name to each new version of a function.
        is_same_code = getattr(other, "target", self.target) is self.target
        return super().__eq__(other) is True and is_same_code

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


Find = Callable[[str], Code]


def unopened(path: str) -> Code:
    """Stands for code that is only compared by its name."""
    return Code(path, object)


def listed(trust: Trust) -> list[Code]:
    is_several = isinstance(trust, Iterable) and not isinstance(trust, str)
    return [Code.of(item) for item in (trust if is_several else [trust])]  # type: ignore[union-attr]


def among(trust: Trust, origin: object) -> Find:
    """Finds what a stored file names among what the caller passed in, and imports no other."""
    codes = listed(trust)

    def find(path: str) -> Code:
        # A script's class is stored as "__main__:Name", and imported as "script:Name".
        alike = [code for code in codes if code.partition(":")[2] == path.partition(":")[2]]
        if not alike:
            raise InputError(
                f"{origin} needs the code {path}, and a stored file is never allowed to import "
                f'any. If you trust it, pass trust=["{path}"] in Python, or --trust={path}.'
            )
        return Code(path, max(alike, key=lambda code: str(code) == path).target)

    return find
