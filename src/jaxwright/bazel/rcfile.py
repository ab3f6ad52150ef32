"""Bazel's rc file format."""

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen

GENERATED = ".jax_configure.bazelrc"
REQUEST = "JAXWRIGHT_REQUEST"  # The variable that names a request's folder.

_PIECE = re.compile(
    r"""\\(.?)|"((?:\\.|[^"\\])*)"?|'((?:\\.|[^'\\])*)'?|([^\s\\"'#]+)|(\s+)|#.*""", re.A
)
_SHORT_NAMES = {"-c": "--compilation_mode", "-j": "--jobs"}
_TAKE_OPTIONS = ("--copt", "--cxxopt", "--conlyopt", "--linkopt")


def release_of(bazel_version: str) -> tuple[int, ...]:
    """Return (7, 7) for 7.7.1. Which options exist depends on it."""
    return tuple(map(int, re.findall("[0-9]+", bazel_version)[:2]))


def quote(word: str) -> str:
    if re.search(r"[\r\n]", word):
        raise UsageError(
            f"{word!r} has a line break in it, which a Bazel rc file cannot hold.",
            "Remove the line break from the option or the path.",
        )
    if re.fullmatch(r"[\w@%+=:,./-]+", word, re.ASCII):
        return word
    return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'


def generated(startup: Iterable[str], build: Iterable[str], common: Iterable[str] = ()) -> str:
    lines = ["# Written by jaxwright. Your own options go in .bazelrc.user."]
    lines += [f"startup {quote(option)}" for option in startup]
    lines += [f"common {quote(option)}" for option in common]
    lines += [f"build {quote(option)}" for option in build]
    return "\n".join(lines) + "\n"


def last_values(options: Iterable[str]) -> dict[str, str]:
    """The value that wins, for each option that is given."""
    return {name: value for name, _, value in (option.partition("=") for option in options)}


def words_of(line: str) -> list[str]:
    """Splits as Bazel does. Unlike in a shell, a backslash escapes inside single quotes too."""
    words = [""]
    for match in _PIECE.finditer(line):
        escaped, double, single, plain, space = match.groups()
        if space:
            words.append("")
        else:
            words[-1] += escaped or plain or re.sub(r"\\(.)", r"\1", double or single or "")
    return [word for word in words if word]


def joined(words: Iterable[str]) -> list[str]:
    """Rewrites `--name value` as `--name=value`, so that each option is one word."""
    options: list[str] = []
    for word in words:
        awaits_value = bool(options) and options[-1].startswith("-") and "=" not in options[-1]
        if awaits_value and (not word.startswith("-") or options[-1] in _TAKE_OPTIONS):
            options[-1] += f"={word}"
        else:
            name, equals, value = word.partition("=")
            options.append(_SHORT_NAMES.get(name, name) + equals + value)
    return options


def split_options(values: Iterable[str]) -> tuple[str, ...]:
    """The options in `--bazel_options` values.

    Upstream pastes each into an rc file, so scripts pass empty ones, quoted ones and several at
    once. A value that looks like none of those is one option, spaces and all.
    """
    words: list[str] = []
    for value in map(str.strip, values):
        is_one_option = re.fullmatch(r"""--[^\s=]+=(?!.*\s-)[^"']*""", value)
        words += [value] if is_one_option else words_of(value)
    options = joined(words)
    for option in options:
        if not option.startswith("-"):
            raise UsageError(f"{option!r} is not a Bazel option: those begin with a dash.")
    return tuple(options)


@frozen
class RcOptions:
    """What `bazel build` takes from rc files."""

    startup: list[str]
    always: list[str]
    configs: dict[str, list[str]]

    @classmethod
    def read(cls, paths: Iterable[Path], workspace: Path) -> "RcOptions":
        """Files that do not exist are passed over."""
        found: dict[tuple[str, str], list[str]] = defaultdict(list)
        for path in filter(Path.is_file, paths):
            for command, *words in _lines(path, workspace, ()):
                name, _, config = command.partition(":")
                found["common" if name == "always" else name, config] += joined(words)
        names = {config for name, config in found if name in ("common", "build")}
        configs = {name: found["common", name] + found["build", name] for name in names}
        return cls(found["startup", ""], configs.pop("", []), configs)

    def __add__(self, later: "RcOptions") -> "RcOptions":
        names = self.configs | later.configs
        configs = {n: self.configs.get(n, []) + later.configs.get(n, []) for n in names}
        return RcOptions(self.startup + later.startup, self.always + later.always, configs)


def _lines(path: Path, workspace: Path, importers: tuple[Path, ...]) -> Iterator[list[str]]:
    if path.resolve() in importers:
        raise UsageError(
            f"{path} imports itself.", "Remove the import line that leads back to this file."
        )
    data = path.read_bytes()
    # Bazel would take the mark as part of the first word, and drop that line without a word.
    if data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UsageError(
            f"{path} begins with a byte order mark, which Bazel cannot read.",
            "Save it as UTF-8 without a BOM.",
        )
    for line in re.sub(r"\\\r?\n", "", os.fsdecode(data)).split("\n"):
        match words_of(line):
            case [("import" | "try-import") as command, name]:
                imported = workspace / name.replace("%workspace%", str(workspace))
                if imported.name == GENERATED:
                    continue  # It is from the last build, and about to be rewritten.
                if imported.is_file():
                    yield from _lines(imported, workspace, (*importers, path.resolve()))
                elif command == "import":
                    raise UsageError(
                        f"{path} imports {imported}, which does not exist.",
                        "Create that file, or write try-import in place of import.",
                    )
            case [_, *_] as words:
                yield words


def request_in(root: Path) -> Path | None:
    """Return the folder of the request that plain `bazel` builds in that workspace."""
    start, always = f"--repo_env={REQUEST}=", RcOptions.read([root / GENERATED], root).always
    folders = [option.removeprefix(start) for option in always if option.startswith(start)]
    return Path(folders[-1]) if folders and folders[-1] else None
