"""Makes an argparse parser of a class of flags, with the spellings that JAX's scripts use."""

import argparse
import dataclasses
from collections.abc import Collection, Sequence
from typing import Any, NoReturn

from jaxwright.cli.commands import SYNTAX
from jaxwright.errors import UsageError, nearest
from jaxwright.request.fields import Flag, flags_of
from jaxwright.request.settings import merge_settings

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_ARGPARSE: dict[str, dict[str, Any]] = {
    "value": {},
    "repeated": {"action": "append"},
    "several": {"action": "extend", "nargs": "+"},
    "optional": {"nargs": "?", "const": True, "type": lambda text: text or True},
}


class _Switch(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        value = _BOOLEANS.get(values.lower()) if isinstance(values, str) else self.const
        if value is None:
            parser.error(f"--{self.dest} takes true or false, not {values!r}")
        if getattr(namespace, self.dest) not in (None, value):
            parser.error(f"--{self.dest} is both turned on and turned off")
        setattr(namespace, self.dest, value)


class Parser(argparse.ArgumentParser):
    """It has no prefix matching, with which each new flag could break a script."""

    def __init__(
        self, prog: str, flags: type, description: str, *, hidden: Collection[str] = ()
    ) -> None:
        super().__init__(
            prog=prog,
            description=description,
            epilog=SYNTAX,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        self._flags, usage = flags_of(flags), ["%(prog)s"]
        groups: dict[str | None, Any] = {}
        required = {f.name for f in dataclasses.fields(flags) if f.default is dataclasses.MISSING}
        added = set()
        for owner in flags.__mro__[:-1]:
            title = owner.__doc__
            groups[title] = groups.get(title) or self.add_argument_group(title)
            for name in owner.__annotations__:
                if name in self._flags and name not in added:
                    added.add(name)
                    flag = self._flags[name]
                    shown = flag.hidden() if name in hidden else flag
                    usage += self.add_flag(groups[title], name, shown, name in required)
        self.usage = " ".join([*usage, "[options]"])

    def add_flag(self, group: Any, name: str, flag: Flag, is_required: bool = False) -> list[str]:
        """Return its part in the usage line."""
        shown = {"metavar": flag.metavar, "help": flag.help if flag.is_shown else argparse.SUPPRESS}
        if flag.kind == "arguments":
            group.add_argument(name, nargs="*", **shown)
            return [f"[{flag.metavar} ...]"]
        if flag.kind == "argument":
            group.add_argument(name, nargs=None if is_required else "?", **shown)
            return [flag.metavar if is_required else f"[{flag.metavar}]"]
        if flag.kind == "switch":
            group.add_argument(f"--{name}", action=_Switch, nargs="?", const=True, **shown)
            off = {"action": _Switch, "nargs": 0, "const": False, "help": argparse.SUPPRESS}
            group.add_argument(f"--no{name}", dest=name, **off)
            return []
        spellings = (f"--{spelling}" for spelling in (name, *flag.aliases))
        options = {"choices": flag.choices, "required": is_required, **_ARGPARSE[flag.kind]}
        group.add_argument(*spellings, **options, **shown)
        return [f"--{name} {flag.metavar}"] if is_required else []

    def error(self, message: str) -> NoReturn:
        hint = f"See {self.prog} --help."
        if "are required" in message:
            hint = f"Usage: {self.format_usage().removeprefix('usage: ')}{hint}"
        raise UsageError(f"{message}.", hint)

    def read(self, command: str, argv: Sequence[str]) -> dict[str, Any]:
        """Return the flags that `argv` gives, by name."""
        try:
            return self._read(argv)
        except UsageError as error:
            if "are required" not in error.message:
                raise
            # The settings file may have them.
            required = [action for action in self._actions if action.required]
            for action in required:
                action.required = False
            in_file = merge_settings(command, {"settings": self._read(argv).get("settings")})
            for action in required:
                action.required = action.dest not in in_file
            return self._read(argv)

    def _read(self, argv: Sequence[str]) -> dict[str, Any]:
        try:
            args, unknown = self.parse_known_args(self._normalised(argv, ("switch",)))
        except UsageError as error:
            if "are required" not in error.message:
                raise
            # In `kernels --install DIR`, the folder is not the flag's value.
            args, unknown = self.parse_known_args(self._normalised(argv, ("switch", "optional")))
        if unknown:
            name = unknown[0].partition("=")[0]
            guess = nearest(name, self._option_string_actions, 0.75)
            self.error(
                f"unknown {'flag' if name.startswith('-') else 'command or argument'} {name}"
                + (f" (did you mean {guess}?)" if guess else "")
            )
        return {name: value for name, value in vars(args).items() if value not in (None, [])}

    def _normalised(self, argv: Sequence[str], bare: Collection[str]) -> list[str]:
        """Flags of the `bare` kinds do not take the next word, unless it is true or false."""
        words, result = list(argv), []
        while words:
            name, equals, value = words.pop(0).partition("=")
            if name.startswith("--"):
                underscored = "--" + name[2:].replace("-", "_")
                for spelling in (underscored, underscored.replace("--no_", "--no", 1)):
                    if spelling in self._option_string_actions:
                        name = spelling
                if (flag := self._flags.get(name[2:])) and words and not equals:
                    if flag.metavar == "OPTION":  # Its value begins with dashes.
                        equals, value = "=", words.pop(0)
                    elif flag.kind in bare and words[0].lower() not in _BOOLEANS:
                        equals, value = "=", "true" if flag.kind == "switch" else ""
            result.append(name + equals + value)
        return result
