"""How a dataclass field describes a flag, and how its values are read. Standard library only."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.files import expand_home

PathLike = str | os.PathLike[str]
#: One path, or several.
Paths = PathLike | Sequence[PathLike]
#: One value, or several. Where a flag takes a list, a value may also hold commas.
Words = str | Sequence[str]


@frozen
class NativeEffect:
    """How one of JAX's own flags bears on native code."""

    official: str | bool | None = None  # The value that official wheels are built with, if known.
    platform: str | None = None  # It matters only to this GPU platform's wheels.
    retired: str | None = None  # Why no value makes a difference, if none does.


@frozen
class Flag:
    kind: Literal["switch", "value", "repeated", "several", "optional", "argument", "arguments"]
    metavar: str
    help: str
    aliases: tuple[str, ...] = ()
    choices: tuple[str, ...] | None = None
    native: NativeEffect | None = None
    is_shown: bool = True  # In --help. The reference has every flag.

    def hidden(self) -> "Flag":
        return dataclasses.replace(self, is_shown=False)

    def field(self, default: Any = None) -> Any:
        is_positional = self.kind.startswith("argument")
        return dataclasses.field(default=default, kw_only=not is_positional, metadata={Flag: self})


def switch(help: str, *, is_shown: bool = True) -> Any:
    """--name, --name=true, --name false or --noname."""
    return Flag("switch", "BOOL", help, is_shown=is_shown).field()


def value(metavar: str, help: str, *aliases: str, default: Any = None) -> Any:
    return Flag("value", metavar, help, aliases).field(default)


def repeated(metavar: str, help: str, *aliases: str) -> Any:
    return Flag("repeated", metavar, help, aliases).field(())


def native(
    help: str,
    official: str | bool | None = None,
    platform: str | None = None,
    *,
    choices: tuple[str, ...] | None = None,
) -> Any:
    """One of JAX's flags for its native code. They would drown the help, so they are not in it."""
    effect = NativeEffect(official, platform)
    kind: Literal["switch", "value"] = "switch" if isinstance(official, bool) else "value"
    return Flag(kind, "VALUE", help, choices=choices, native=effect, is_shown=False).field()


def retired(why: str, official: bool | None = None) -> Any:
    """One of JAX's older flags, which scripts still pass."""
    kind: Literal["switch", "value"] = "value" if official is None else "switch"
    effect = NativeEffect(official, retired=why)
    return Flag(kind, "VALUE", f"has no effect: {why}", native=effect, is_shown=False).field()


def flags_of(flags: Any) -> dict[str, Flag]:
    """Return the flags of a dataclass or its instance, by name."""
    return {f.name: f.metadata[Flag] for f in dataclasses.fields(flags) if f.metadata}


def listed(given: object) -> list[Any]:
    if isinstance(given, Sequence) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def words(given: object) -> list[str]:
    """Split a list that is typed with commas or spaces. Each word comes once."""
    return list(dict.fromkeys(" ".join(map(str, listed(given))).replace(",", " ").split()))


def path(flag: str, given: PathLike) -> Path:
    if not os.fspath(given):
        raise UsageError(f"{flag}: the path is empty.")
    return expand_home(given).absolute()


def paths(flag: str, given: Paths) -> tuple[Path, ...]:
    return tuple(path(flag, one) for one in listed(given))


def text(given: object) -> str | None:
    return str(given) if given else None


def spelled(name: str, given: object) -> str:
    if isinstance(given, bool):
        return f"--{name}" if given else f"--no{name}"
    return f"--{name}={given}"


def command_line(flags: Any) -> dict[str, list[str]]:
    """Return the words that give each flag that is not at its default, by its name."""
    return {
        field.name: [
            spelled(field.name, one) if field.kw_only else str(one) for one in listed(given)
        ]
        for field in dataclasses.fields(flags)
        if field.metadata and (given := getattr(flags, field.name)) not in (field.default, "", [])
    }
