"""`plugin.json`, which tells a plugin wheel's start-up module what to register."""

import contextlib
import json
import math
import re
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.files import dump_document

SCHEMA = 1

Value = str | bool | int | float | list[int]

_PLATFORMS_OF_JAX = ("cpu", "cuda", "gpu", "interpreter", "tpu")


@frozen
class PluginDescription:
    name: str
    library: str
    priority: int
    options: dict[str, Value]
    api_version: str | None = None  # None if the library could not be loaded here.

    @classmethod
    def of(
        cls, name: str, library: Path, priority: int, options: Iterable[str]
    ) -> "PluginDescription":
        if name.lower() in _PLATFORMS_OF_JAX:
            raise UsageError(
                f"--name={name} is a platform that JAX already has.",
                "Choose another. To replace the CUDA plugin's library, use --overlay.",
            )
        is_plain = re.fullmatch(r"\w[\w.+-]*\.so(\.[0-9]+)*", library.name, re.ASCII)
        return cls(name, library.name if is_plain else "plugin.so", priority, _parse(options))

    def dumps(self) -> str:
        return dump_document(SCHEMA, asdict(self))


def _parse(options: Iterable[str]) -> dict[str, Value]:
    parsed: dict[str, Value] = {}
    for option in options:
        key, equals, text = option.partition("=")
        if not (key and equals):
            raise UsageError(f"--option={option} is not like KEY=VALUE.")
        if key in parsed:
            raise UsageError(f"--option gives {key} twice.")
        parsed[key] = _value(key, text)
    return parsed


def _value(key: str, text: str) -> Value:
    """JSON where PJRT has such a type, so "1" in quotes is text. Anything else is text too."""
    value: object = text
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(text.lower() if text in ("True", "False") else text)
    numbers = value if isinstance(value, list) else [value] if type(value) is int else []
    if not all(type(number) is int and -(2**63) <= number < 2**63 for number in numbers):
        raise UsageError(f"--option={key}: PJRT takes 64-bit whole numbers here, not {text}.")
    if isinstance(value, float):
        return value if math.isfinite(value) else text
    return value if isinstance(value, str | int | list) else text
