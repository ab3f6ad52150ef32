"""Reads a command line. Standard library only, so the launcher can check it before set-up."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from jaxwright import __version__
from jaxwright.cli.parser import Parser
from jaxwright.errors import RequirementsUpdateError, UsageError
from jaxwright.request import flags
from jaxwright.request.fields import flags_of

_BUILD = """\
Builds jaxlib and its CUDA plugin wheels.

commands (each has its own --help):
  build      make wheels; the default
  kernels    make wheels of a project's or a folder's FFI kernels, for stock JAX
  plugin     make a plugin wheel of a PJRT library
  release    build, audit and smoke-test, then write checksums and an index
  patch      edit JAX's patches as Git commits, save them, or rebase them
  yank       withdraw a release from an index folder
  init       write a small working project to start from
  smoke      install wheels into a new environment and check them
  audit      check wheels without running them
  doctor     say why an installed JAX is broken
  bisect     find the JAX release that broke a command, and a way past it
  cache      look after a compilation cache
  configure  let a Bazel project of your own load our rules
  fetch      download all that an offline build needs
  lock       pin a JAX release
  clean      show what the cache folder holds, and remove what is unused

Underscores and hyphens are the same in a flag's name.
A BOOL flag is --x, --x=true, --x false or --nox."""
_FETCH = """\
Gathers all that a build downloads, into ./jaxwright-offline or --output_path.

Put `fetch` before the arguments of build, release, kernels or plugin."""
_COMMANDS = {
    "build": (flags.BuildFlags, _BUILD),
    "kernels": (
        flags.KernelsFlags,
        "Makes wheels of XLA FFI kernels for stock JAX.\n"
        "For a project, --python_version and --cuda_major_version take lists.",
    ),
    "plugin": (flags.PluginFlags, "Makes a jax_plugins wheel of a PJRT library."),
    "release": (
        flags.ReleaseFlags,
        "Builds, audits and smoke-tests, and fills the output folder only if all pass.\n"
        "--python_version and --cuda_major_version take lists, such as 3.12,3.13 and 12,13.",
    ),
    "patch": (
        flags.PatchFlags,
        "Works on the patches of a patched JAX, with no JAX checkout.\n\n"
        "  patch edit DIR        make DIR a Git repository, with a commit for each patch\n"
        "  patch save DIR        write its commits to patch files, and list those in the settings\n"
        "  patch rebase VERSION  merge the patches onto another JAX release",
    ),
    "yank": (flags.YankFlags, "Withdraws a release from an index folder, and keeps its files."),
    "init": (flags.InitFlags, "Writes a small working project to start from."),
    "smoke": (flags.SmokeFlags, "Installs wheels into a new environment and checks them."),
    "audit": (flags.AuditFlags, "Checks any wheels, without running their code."),
    "doctor": (flags.DoctorFlags, "Says why an installed JAX is broken, and how to mend it."),
    "bisect": (
        flags.BisectFlags,
        "Finds the JAX release that broke a command, what is at fault, and a way past it.\n\n"
        "Put the command last, after two dashes:\n"
        "  jaxwright bisect --good 0.9.2 --bad 0.10.2 -- python my_script.py",
    ),
    "configure": (
        flags.ConfigureFlags,
        "Fetches the compilers, and tells a Bazel project where they and our rules are.",
    ),
    "lock": (flags.LockFlags, "Pins the official wheels of a JAX release by SHA-256."),
    "clean": (
        flags.CleanFlags,
        "Shows what the cache folder holds, stops our Bazel servers, and removes what is unused.",
    ),
}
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
        parser = Parser(prog, flags.MAKERS[command], _FETCH, hidden=_NOT_FOR_FETCH)
        return Call("fetch", {"command": command, **parser.read(command, rest)})
    command, rest = _split(argv, "build")
    parser = Parser(f"jaxwright {command}".removesuffix(" build"), *_COMMANDS[command])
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
        raise UsageError(f"`release` does not take --{name}.")
    return Call(command, keywords)


def _split(argv: Sequence[str], default: str) -> tuple[str, Sequence[str]]:
    return (argv[0], argv[1:]) if argv and argv[0] in _COMMANDS else (default, argv)
