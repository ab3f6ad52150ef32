"""Reads a command line. Standard library only, so the launcher can check it before set-up."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from jaxwright import __version__
from jaxwright.cli import commands
from jaxwright.cli.parser import Parser
from jaxwright.errors import RequirementsUpdateError, UsageError, nearest
from jaxwright.request import flags
from jaxwright.request.fields import flags_of

# They mean something only to the build that follows.
_NOT_FOR_FETCH = ("offline", "install", "configure_only", "dry_run")
_NOT_FOR_RELEASE = ("editable", "configure_only", "install")


class Call(NamedTuple):
    """A function of `jaxwright.api`, and its keywords."""

    command: str
    keywords: dict[str, Any]


def parse(argv: Sequence[str]) -> Call:
    if argv and argv[0] == "requirements_update":
        raise RequirementsUpdateError
    if argv and argv[0] == "cache":  # Its flags are those of `python -m jaxlib.cache`.
        return Call("cache", {"arguments": argv[1:]})
    if argv and argv[0] == "fetch":
        has_name = any(word.partition("=")[0] == "--name" for word in argv)
        command, rest = _split(argv[1:], "kernels" if has_name else "build")
        if command not in flags.MAKERS:
            raise UsageError(f"`fetch` is for {', '.join(flags.MAKERS)}, and not for {command}.")
        prog = f"jaxwright fetch {command}".removesuffix(" build")
        parser = Parser(
            prog, flags.MAKERS[command], commands.introduction("fetch"), hidden=_NOT_FOR_FETCH
        )
        return Call("fetch", {"command": command, **parser.read(command, rest)})
    command, rest = _split(argv, "build")
    is_word = rest is argv and argv and argv[0].isalpha()
    if is_word and (guess := nearest(argv[0], commands.COMMANDS, 0.75)):
        raise UsageError(f"There is no command {argv[0]}.", f"Did you mean {guess}?")
    prog = f"jaxwright {command}".removesuffix(" build")
    parser = Parser(prog, flags.COMMANDS[command], commands.introduction(command))
    if rest is argv:  # No command was named, so this is the help of the whole program.
        parser.usage = "%(prog)s [COMMAND] [options]"
        parser.description = f"{commands.overview()}\n\nbuild: {parser.description}"
    if command == "build":
        parser.add_argument("--version", action="version", version=f"jaxwright {__version__}")
    if command == "bisect" and "--" in rest:  # What follows is the user's, whatever it looks like.
        end = rest.index("--")
        keywords = parser.read(command, rest[:end])
        if "command" in keywords:
            parser.error(f"unknown argument {keywords['command'][0]} before the two dashes")
        return Call(command, keywords | {"command": list(rest[end + 1 :]) or None})
    refused = _NOT_FOR_RELEASE if command == "release" else ()
    for name in refused:  # A script that serves both commands may turn them off.
        parser.add_flag(parser, name, flags_of(flags.BuildFlags)[name].hidden())
    keywords = parser.read(command, rest)
    for name in (name for name in refused if keywords.pop(name, False)):
        raise UsageError(f"`release` does not take --{name}.", "Use `jaxwright build` for that.")
    return Call(command, keywords)


def _split(argv: Sequence[str], default: str) -> tuple[str, Sequence[str]]:
    return (argv[0], argv[1:]) if argv and argv[0] in flags.COMMANDS else (default, argv)
