"""Frozen dataclasses that are quick to define. Standard library only.

`dataclass(frozen=True)` compiles six methods for each class, and a build that has nothing to do
would spend a quarter of its time on that. These classes share their methods instead.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import MISSING, Field, FrozenInstanceError
from typing import Any, NoReturn, TypeVar, dataclass_transform, overload

_T = TypeVar("_T")


@overload
def frozen(cls: type[_T], /) -> type[_T]: ...
@overload
def frozen(*, kw_only: bool) -> Callable[[type[_T]], type[_T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def frozen(cls: Any = None, /, *, kw_only: bool = False) -> Any:
    """Use it as `dataclass(frozen=True)`. `replace`, `asdict` and `fields` work on the result."""
    if cls is None:
        return lambda later: _define(later, kw_only)
    return _define(cls, kw_only)


def _define(cls: Any, kw_only: bool) -> Any:
    cls.__doc__ = cls.__doc__ or cls.__name__  # Or `dataclass` would work out a signature for it.
    dataclasses.dataclass(cls, init=False, repr=False, eq=False, kw_only=kw_only)
    for name, method in _METHODS.items():
        if name not in vars(cls):
            setattr(cls, name, method)
    return cls


def signature(cls: type) -> inspect.Signature:
    """Return the signature of a class whose fields use neither `init` nor `default_factory`."""
    kind = inspect.Parameter
    return inspect.Signature(
        [
            kind(
                field.name,
                kind.KEYWORD_ONLY if field.kw_only else kind.POSITIONAL_OR_KEYWORD,
                default=kind.empty if field.default is MISSING else field.default,
                annotation=field.type,
            )
            for field in sorted(_fields(cls), key=lambda field: bool(field.kw_only))
        ]
    )


_fields: Callable[[Any], tuple[Field[Any], ...]] = functools.cache(dataclasses.fields)


def _init(self: Any, /, *args: Any, **given: Any) -> None:
    cls, state = type(self), self.__dict__
    by_position = dict(zip(cls.__match_args__, args, strict=False))
    if len(by_position) < len(args) or not given.keys().isdisjoint(by_position):
        raise TypeError(f"{cls.__name__}() got too many positional arguments")
    given |= by_position
    for field in _fields(cls):
        if field.init and field.name in given:
            state[field.name] = given.pop(field.name)
        elif field.default is not MISSING:
            state[field.name] = field.default
        elif field.default_factory is not MISSING:
            state[field.name] = field.default_factory()
        else:
            raise TypeError(f"{cls.__name__}() is missing the argument {field.name!r}")
    if given:
        raise TypeError(f"{cls.__name__}() got an unexpected argument {next(iter(given))!r}")
    if hasattr(cls, "__post_init__"):
        self.__post_init__()


def _compared(self: Any) -> tuple[Any, ...]:
    return tuple([getattr(self, field.name) for field in _fields(type(self)) if field.compare])


def _eq(self: Any, other: Any) -> Any:
    return _compared(self) == _compared(other) if type(other) is type(self) else NotImplemented


def _repr(self: Any) -> str:
    shown = (f"{f.name}={getattr(self, f.name)!r}" for f in _fields(type(self)) if f.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _refuse(self: Any, name: str, value: object = None) -> NoReturn:
    raise FrozenInstanceError(f"cannot change {name!r} of a {type(self).__name__}")


_METHODS = {
    "__init__": _init,
    "__eq__": _eq,
    "__hash__": lambda self: hash(_compared(self)),
    "__repr__": _repr,
    "__setattr__": _refuse,
    "__delattr__": _refuse,
}
