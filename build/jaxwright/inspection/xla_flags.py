"""The XLA_FLAGS variable, read as XLA reads it."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

MAX_FILE_SIZE = 1 << 20

_SPACE = " \t\r\n"
_FLAG = re.compile(
    r"""(?P<name>-[\w-]*=)(?:'(?P<single>[^']*)'?|"(?P<double>(?:\\.|[^"])*)"?)|-[^ \t\r\n]*""",
    re.DOTALL | re.ASCII,
)
_NAMES_AN_OUTPUT = re.compile(r"--xla\w*(dump\w*_to|cache_dir|cache_file)=.+", re.DOTALL)


def text_of(variable: str) -> str:
    """A value that does not begin with a dash names a file. Raises OSError if that is unusable."""
    if variable.lstrip(_SPACE)[:1] in ("", "-"):
        return variable
    if not Path(variable).is_file():
        raise FileNotFoundError(f"there is no file {variable!r}")
    if Path(variable).stat().st_size > MAX_FILE_SIZE:
        raise OSError(f"{variable} is larger than the limit of {MAX_FILE_SIZE >> 20} MiB")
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


def join(flags: Iterable[str]) -> str:
    def quoted(flag: str) -> str:
        name, equals, value = flag.partition("=")
        if not re.search(r"""^['"]|[ \t\r\n]""", value):
            return flag
        return name + equals + '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'

    return " ".join(map(quoted, flags))


def writing_to(folder: Path, flags: Iterable[str]) -> Iterator[str]:
    """The flags, with the dumps and caches that they name moved into `folder`."""
    for flag in flags:
        name = flag.partition("=")[0]
        yield f"{name}={folder / name.lstrip('-')}" if _NAMES_AN_OUTPUT.fullmatch(flag) else flag
