"""Writes docs/reference.md from the definitions that --help is made of.

PYTHONPATH=src .venv/bin/python ci/write_reference.py
"""

import argparse
import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from jaxwright.checks.shipped_cache import shipped_module
from jaxwright.cli.commands import COMMANDS, EXIT_STATUSES, SYNTAX, VARIABLES
from jaxwright.request import flags
from jaxwright.request.fields import Flag, flags_of

PAGE = Path(__file__).resolve().parents[1] / "docs/reference.md"

_OPENING = f"""\
# Reference

<!-- ci/write_reference.py writes this page. Edit the definitions that it reads. -->

`jaxwright` and `python build/build.py` are the same program. `--version` prints its version.

{SYNTAX}
A flag cannot be abbreviated. A key has the flag's name without the dashes, and the tables below
give the type of its value. [Settings](settings.md) says where the file is found.
"""
_TYPES = {
    "switch": "true or false",
    "optional": "true or text",
    **dict.fromkeys(("repeated", "several", "arguments"), "text or a list"),
}


def _escaped(text: str) -> str:
    """Help is plain text, in which only backticks mean what they do in Markdown."""
    parts = re.split(r"(`[^`]*`)", text)
    plain = (p if p.startswith("`") else re.sub(r"([*<>$\\])", r"\\\1", p) for p in parts)
    return "".join(plain).replace("|", r"\|")


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield f"| {' | '.join(heads)} |\n|{'---|' * len(heads)}"
    yield from (f"| {' | '.join(map(_escaped, row))} |" for row in rows)
    yield ""


def _row(name: str, flag: Flag) -> tuple[str, str, str]:
    if flag.kind.startswith("argument"):
        spelled = f"`{flag.metavar}` (the key `{name}`)"
    else:
        metavar = "|".join(filter(None, flag.choices or [flag.metavar]))
        value = {"switch": "", "optional": f"[={metavar}]"}.get(flag.kind, f" {metavar}")
        spelled = ", ".join([f"`--{name}{value}`", *(f"`--{alias}`" for alias in flag.aliases)])
    return spelled, _TYPES.get(flag.kind, "text"), flag.help


def _flags(listed: dict[str, Flag]) -> Iterator[str]:
    ordered = sorted(listed.items(), key=lambda item: (item[1].kind[:3] != "arg", item[0]))
    return _table(("flag", "as a key", "meaning"), (_row(*item) for item in ordered))


def _of_command(name: str) -> Iterator[str]:
    own, build = flags_of(flags.COMMANDS[name]), flags_of(flags.BuildFlags)
    own = {key: flag for key, flag in own.items() if key not in flags_of(flags.CommonFlags)}
    if name == "release":
        lacking = ", ".join(
            f"`--{key}`" for key in sorted(build.keys() - flags_of(flags.ReleaseFlags).keys())
        )
        yield f"It takes the flags of `build`, except for {lacking}. It also takes these:\n"
        own = {key: flag for key, flag in own.items() if flag != build.get(key)}
    arguments = [f.name for f in dataclasses.fields(flags.COMMANDS[name]) if not f.kw_only]
    yield from _flags({key: flag for key, flag in own.items() if flag.is_shown or key in arguments})
    if hidden := {key: flag for key, flag in own.items() if not flag.is_shown}:
        yield "JAX's own `build.py` has these flags too. One that changes native code needs a"
        yield "[source build](source-builds.md).\n"
        yield from _flags(hidden)


def _of_cache() -> Iterator[str]:
    parser = shipped_module("_command")._parser("jaxwright cache")
    (commands,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    rows = []
    for name, command in commands.choices.items():
        rows.append((f"`cache {name} [DIR]`", command.description))
        for action in (a for a in command._actions if a.dest not in ("help", "folder", "json")):
            spelled = " ".join(filter(None, [name, action.option_strings[0], action.metavar]))
            rows.append((f"`cache {spelled}`", action.help))
    yield "`DIR` is `$JAX_COMPILATION_CACHE_DIR` by default. Each command takes `--json`,"
    yield "and none reads the settings file.\n"
    yield from _table(("command", "meaning"), rows)


def lines() -> Iterator[str]:
    yield _OPENING
    yield "## Commands\n"
    yield from _table(
        ("command", "job"), ((f"[{n}](#{n})", c.summary) for n, c in COMMANDS.items())
    )
    yield "Every command but `cache` takes these flags:\n"
    yield from _flags(flags_of(flags.CommonFlags))
    for name, command in COMMANDS.items():
        yield f"## {name}\n\n{command.description}\n[Read more]({command.page}).\n"
        yield "\n".join(["```sh", *(f"jaxwright {words}" for words in command.examples), "```\n"])
        if name != "fetch":
            yield from _of_cache() if name == "cache" else _of_command(name)
    yield "## Environment variables\n"
    yield from _table(("variable", "meaning"), ((f"`{n}`", text) for n, text in VARIABLES.items()))
    yield "## Exit statuses\n"
    yield from _table(("status", "meaning"), ((str(n), text) for n, text in EXIT_STATUSES.items()))


def text() -> str:
    return "\n".join(lines())


if __name__ == "__main__":
    PAGE.write_text(text())
