"""The XLA_FLAGS variable, read as XLA reads it."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

MAX_FILE_SIZE = 64 << 10  # They are passed on in a variable, which Linux limits to twice this.

_SPACE = " \t\r\n"
_FLAG = re.compile(
    r"""(?P<name>-[\w-]*=)(?:'(?P<single>[^']*)'?|"(?P<double>(?:\\.|[^"])*)"?)|-[^ \t\r\n]*""",
    re.DOTALL | re.ASCII,
)
_NAMES_AN_OUTPUT = re.compile(r"--xla\w*(dump\w*_to|cache_dir|cache_file)=.+", re.DOTALL)
_NAMES_AN_INPUT = re.compile(r"--xla\w*(_results_from|_data_dir|_file|_filename|_directory_path)")


def text_of(variable: str) -> str:
    """A value that does not begin with a dash names a file. Raises OSError if that is unusable."""
    if variable.lstrip(_SPACE)[:1] in ("", "-"):
        return variable
    if not Path(variable).is_file():
        raise FileNotFoundError(f"there is no file {variable!r}")
    if Path(variable).stat().st_size > MAX_FILE_SIZE:
        raise OSError(f"{variable} is larger than the limit of {MAX_FILE_SIZE >> 10} KiB")
    return Path(variable).read_bytes().decode(errors="replace").partition("\0")[0]


def split(text: str) -> tuple[list[str], str]:
    """The flags, and the rest: XLA stops in silence at the first word that is not a flag."""
    flags: list[str] = []
    position = 0
    while True:
        while position < len(text) and text[position] in _SPACE:
            position += 1
        if not (match := _FLAG.match(text, position)):
            return flags, text[position:]
        if match["double"] is not None:
            flags.append(match["name"] + re.sub(r"\\(.)", r"\1", match["double"], flags=re.DOTALL))
        else:
            flags.append(match["name"] + match["single"] if match["name"] else match[0])
        position = match.end()


def meant_in(text: str) -> list[str]:
    """The flags that XLA reads, and those after a comment or a stray word, which it does not."""
    flags, rest = split(text)
    while rest:
        # A byte order mark or a quote may stand before a flag, in the same word.
        skipped = re.match(r"(?:#|//).*|.\S*?(?=--xla|\s|$)", rest, re.ASCII)
        word = skipped[0] if skipped else rest[0]
        rest = rest[len(word) :]
        if word[-1] in "'\"" and rest.startswith("--"):  # As a shell would want them.
            rest = rest.replace(word[-1], " ", 1)
        more, rest = split(rest)
        flags += more
    return flags


def join(flags: Iterable[str]) -> str:
    def quoted(flag: str) -> str:
        name, equals, value = flag.partition("=")
        if not re.search(r"""^['"]|[ \t\r\n]""", value):
            return flag
        return name + equals + '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'

    return " ".join(map(quoted, flags))


def writing_to(folder: Path, flags: Iterable[str]) -> Iterator[str]:
    """The flags for a process in another folder, with their dumps and caches moved to `folder`."""
    for flag in flags:
        name, _, value = flag.partition("=")
        if _NAMES_AN_OUTPUT.fullmatch(flag):
            yield f"{name}={folder / name.lstrip('-')}"
        elif _NAMES_AN_INPUT.fullmatch(name) and value:
            yield f"{name}={Path(value).absolute()}"
        else:
            yield flag
