"""argparse, taught the spellings that JAX's scripts use."""

import argparse
import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from jaxwright.errors import UsageError
from jaxwright.fetch import offline

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class _Boolean(argparse.Action):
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
    """No prefix matching: with it, each new flag could break a script."""

    def __init__(self, prog: str, description: str, epilog: str | None = None) -> None:
        super().__init__(
            prog=prog,
            usage="%(prog)s [options]",
            description=description,
            epilog=epilog,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        #: Flags whose value may itself begin with dashes.
        self.pass_through: set[str] = set()

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}.", f"See {self.prog} --help.")

    def read(self, argv: Sequence[str]) -> argparse.Namespace:
        args, unknown = self.parse_known_args(self._normalised(argv))
        if unknown:
            name = unknown[0].partition("=")[0]
            guesses = difflib.get_close_matches(name, self._option_string_actions, 1, 0.75)
            self.error(
                f"unknown {'flag' if name.startswith('-') else 'command or argument'} {name}"
                + (f" (did you mean {guesses[0]}?)" if guesses else "")
            )
        return args

    def _normalised(self, argv: Sequence[str]) -> list[str]:
        words, result = iter(argv), []
        for word in words:
            name, equals, value = word.partition("=")
            if name.startswith("--"):
                underscored = "--" + name[2:].replace("-", "_")
                for spelling in (underscored, underscored.replace("--no_", "--no", 1)):
                    if spelling in self._option_string_actions:
                        name = spelling
            if name in self.pass_through and not equals and (next_word := next(words, None)):
                equals, value = "=", next_word
            result.append(name + equals + value)
        return result


def add_boolean(group: "argparse._ActionsContainer", name: str, help: str) -> None:
    """Adds --name, --name=true, --name false and --noname. Left out, its value is None."""
    group.add_argument(
        f"--{name}", action=_Boolean, nargs="?", const=True, metavar="BOOL", help=help
    )
    group.add_argument(
        f"--no{name}", action=_Boolean, nargs=0, const=False, dest=name, help=argparse.SUPPRESS
    )


def path_argument(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    try:
        # A shell leaves the ~ in --flag=~/folder alone.
        return Path(text).expanduser().absolute()
    except RuntimeError:
        return Path(text).absolute()


def add_offline(group: "argparse._ActionsContainer") -> None:
    group.add_argument(
        "--offline",
        nargs="?",
        const=offline.DEFAULT,
        type=path_argument,
        metavar="DIR",
        help=f"use no network, but what `fetch` gathered; default: ./{offline.DEFAULT}",
    )


def add_install(group: "argparse._ActionsContainer") -> None:
    group.add_argument(
        "--install",
        nargs="?",
        const="",
        metavar="ENV",
        help="reinstall what changed, into this environment or the active one",
    )
