"""Frozen dataclasses of settings that check themselves against their annotations."""

import dataclasses
import difflib
import functools
import math
import numbers
import operator
import typing
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal, NoReturn, Self

from scae_jax import InputError
from scae_jax.settings._code import Code, Find

__all__ = [
    "Between",
    "Count",
    "CountOrZero",
    "DropoutRate",
    "Names",
    "NonNegative",
    "OwnCode",
    "Positive",
    "Settings",
]


@dataclasses.dataclass(frozen=True)
class Between:
    """The range of a field, as in `Annotated[float, Between(0, 1)]`."""

    low: float
    high: float = math.inf

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"of at least {self.low}"
        return f"from {self.low} to {self.high}"


Count = Annotated[int, Between(1)]
CountOrZero = Annotated[int, Between(0)]
NonNegative = Annotated[float, Between(0)]
Positive = Annotated[float, Between(1e-30)]
Fraction = Annotated[float, Between(0, 1)]
DropoutRate = Annotated[float, Between(0, 0.99)]
OwnCode = Annotated[Any, Code]  # None; or a class, a function or its import path, held as `Code`.
Names = tuple[str, ...]
Layers = Annotated[tuple[Count, ...], "which may be empty"]


@typing.dataclass_transform(kw_only_default=True, frozen_default=True)
class Settings:
    """A section of a config. A subclass becomes a frozen dataclass, and may hold `Settings`.

    Each field is checked against its annotation: bool, int, float, str, a `Literal`, or a tuple.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        declared = {name: x for name, x in vars(cls).items() if isinstance(x, dataclasses.Field)}
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        # So that a user's own decorator finds the class as it was written.
        del cls.__setattr__, cls.__delattr__
        for name, field in declared.items():
            setattr(cls, name, field)

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise dataclasses.FrozenInstanceError(f"cannot change field {name!r}")

    __delattr__ = __setattr__

    def __post_init__(self) -> None:
        for name, annotation in _annotations(type(self)).items():
            value = getattr(self, name)
            if annotation == OwnCode:
                object.__setattr__(self, name, Code.of(value) if value else None)
            elif annotation == Names and isinstance(value, str | list | None):
                names = value.split(",") if isinstance(value, str) else value or ()
                object.__setattr__(self, name, tuple(str(x).strip() for x in names if x))
            elif not _accepts(annotation, value):
                raise InputError(f"{name} must be {_describe(annotation)}, not {value!r}.")

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], prefix: str = "", find: Find = Code.of) -> Self:
        """Builds the settings from nested dictionaries. Missing fields take their defaults.

        `find` turns an import path into the code that it names.
        """
        annotations = _annotations(cls)
        fields = {}
        for name, value in values.items():
            if name not in annotations:
                raise unknown_field(prefix + name, [prefix + known for known in annotations])
            section, default = annotations[name], cls.__dataclass_fields__[name].default
            if isinstance(value, Mapping) and hasattr(section, "from_dict"):
                usual = dataclasses.asdict(default) if isinstance(default, Settings) else {}
                value = section.from_dict(_merged(usual, value), f"{prefix}{name}.", find)
            elif section == OwnCode and value and type(value) is str:
                value = find(value)
            fields[name] = tuple(value) if isinstance(value, list) else value
        try:
            return cls(**fields)
        except InputError as error:
            raise InputError(f"{prefix}{error}") from None

    def with_fields(self, changes: Mapping[str, Any]) -> Self:
        """A copy with other values for some dotted names."""
        values = dataclasses.asdict(self)
        fields = flatten(values)
        for name, value in changes.items():
            if name not in fields:
                raise unknown_field(name, fields)
            *sections, leaf = name.split(".")
            is_numpy_scalar = getattr(value, "shape", None) == ()
            section = functools.reduce(operator.getitem, sections, values)
            section[leaf] = value.item() if is_numpy_scalar else value
        return self.from_dict(values)


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested dictionaries as one, with dotted names."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return flat


def _merged(usual: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    nested = {
        name: _merged(usual[name], value)
        for name, value in given.items()
        if isinstance(value, Mapping) and isinstance(usual.get(name), Mapping)
    }
    return {**usual, **given, **nested}


def unknown_field(name: str, known: Iterable[str]) -> InputError:
    """An error that suggests the nearest of the `known` dotted names."""

    def likeness(candidate: str) -> float:
        pairs = (name, candidate), (name.split(".")[-1], candidate.split(".")[-1])
        return sum(difflib.SequenceMatcher(None, *pair).ratio() for pair in pairs)

    return InputError(f"There is no field {name!r}. Did you mean {max(known, key=likeness)!r}?")


def own_code(settings: Settings) -> list[Code]:
    """The user's classes and functions that these settings hold."""
    return [x for x in flatten(dataclasses.asdict(settings)).values() if isinstance(x, Code)]


def _annotations(cls: type[Settings]) -> dict[str, Any]:
    hints = typing.get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def _accepts(annotation: Any, value: Any) -> bool:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation == Layers:
        return (isinstance(value, tuple) and not value) or _accepts(arguments[0], value)
    if origin is Annotated:
        return _accepts(arguments[0], value) and arguments[1].low <= value <= arguments[1].high
    if origin is Literal:
        return value in arguments
    if origin is tuple:
        if not isinstance(value, tuple) or not (value or annotation == Names):
            return False
        right_length = arguments[-1] is ... or len(value) == len(arguments)
        return right_length and all(_accepts(arguments[0], item) for item in value)
    if annotation in (int, float):
        kind = numbers.Integral if annotation is int else numbers.Real
        return isinstance(value, kind) and not isinstance(value, bool) and math.isfinite(value)
    return isinstance(value, annotation)


def _describe(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation == Layers:
        return f"a tuple of any number of values, each {_describe(Count)}"
    if origin is Annotated:
        return f"{_describe(arguments[0])} {arguments[1]}"
    if origin is Literal:
        return "one of " + ", ".join(map(repr, arguments))
    if origin is tuple:
        length = "one or more" if arguments[-1] is ... else len(arguments)
        return f"a tuple of {length} values, each {_describe(arguments[0])}"
    names = {int: "a whole number", float: "a number", bool: "True or False", str: "text"}
    return names.get(annotation, f"a {annotation.__name__}")
