"""Turns the values that a program passes to `jaxwright.api` into those of a command line."""

import dataclasses
import json
import os
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from jaxwright.errors import UsageError
from jaxwright.request.fields import Flag

Field = dataclasses.Field[Any]


def takes(field: Field, kind: type) -> bool:
    def within(annotation: object) -> bool:
        parts = typing.get_args(annotation)
        return (typing.get_origin(annotation) or annotation) is kind or any(map(within, parts))

    return within(field.type)


def normalised(flags: type, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A value that has no plain meaning is refused, by the name of its keyword."""
    fields = {field.name: field for field in dataclasses.fields(flags) if field.metadata}
    return {
        name: _value(fields[name], value) if name in fields and value is not None else value
        for name, value in keywords.items()
    }


def _value(field: Field, value: object) -> object:
    flag = field.metadata[Flag]
    if flag.kind == "switch":
        if value not in (True, False):
            raise UsageError(f"{field.name} takes True or False, not {value!r}.")
        return value
    if isinstance(value, Mapping) and "=" in flag.metavar:
        return list(_pairs(field, value))
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        return _single(field, value)
    if not takes(field, Sequence):
        raise UsageError(f"{field.name} takes one value, not a {type(value).__name__}.")
    items = [_single(field, item) for item in value]
    # A set or a glob has no order of its own, and the order of patches and overlays matters.
    is_unordered = isinstance(value, set | frozenset) or (
        isinstance(value, Iterator) and all(isinstance(item, os.PathLike) for item in items)
    )
    return sorted(items, key=str) if is_unordered else items


def _pairs(field: Field, mapping: Mapping[Any, Any]) -> Iterator[str]:
    for key, value in mapping.items():
        if field.name == "option":  # PJRT's options have types, which JSON keeps.
            yield f"{key}={json.dumps(value, default=str)}"
            continue
        for item in value if isinstance(value, list | tuple) else [value]:
            yield f"{key}={str(item).lower() if isinstance(item, bool) else _single(field, item)}"


def _single(field: Field, value: object) -> object:
    if isinstance(value, os.PathLike):
        return value if takes(field, os.PathLike) else os.fspath(value)
    if isinstance(value, str) and "\0" not in value:
        return value
    if isinstance(value, bool | float):  # As a number, Python 3.10 would be 3.1.
        if takes(field, type(value)):
            return value
    elif isinstance(value, int) and field.name == "budget":
        raise UsageError(f'budget takes a size with its unit, such as "250MB", not {value}.')
    elif isinstance(value, int) and not takes(field, os.PathLike):
        return value if takes(field, int) or takes(field, float) else str(value)
    elif type(value).__module__.startswith("packaging."):  # A Version or a Requirement.
        return str(value)
    wanted = "a path" if takes(field, os.PathLike) else "text"
    raise UsageError(f"{field.name} takes {wanted}, not {value!r}.")
