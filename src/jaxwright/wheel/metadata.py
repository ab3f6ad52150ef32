"""Reads and edits the text files of a .dist-info folder.

Edits touch single lines, so whatever else the base says survives byte for byte.
"""

import configparser
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name

from jaxwright.errors import BadWheelError

if TYPE_CHECKING:
    from packaging.metadata import RawMetadata

EntryPoints = dict[str, dict[str, str]]


def _split(text: str) -> tuple[str, str]:
    """The headers, and the rest: a description may hold lines that look like headers."""
    blank = re.search(r"\n\r?\n", text)
    end = blank.start() + 1 if blank else len(text)
    return text[:end], text[end:]


def read(text: str) -> "RawMetadata":
    """Parse METADATA, without validating it."""
    from packaging.metadata import parse_email  # Slow to import, and a no-op build reads none.

    return parse_email(_split(text)[0])[0]


def tags_in(text: str) -> frozenset[Tag]:
    """Return the tags that a WHEEL file lists."""
    from packaging.metadata import parse_email

    lines = parse_email(text)[1].get("tag", ())
    return frozenset(tag for line in lines for tag in parse_tag(line.strip()))


def edit(text: str, name: str, change: Callable[[str], str]) -> str:
    headers, rest = _split(text)
    field = re.compile(rf"^({re.escape(name)}:[ \t]*)([^\r\n]*)", re.IGNORECASE | re.MULTILINE)
    return field.sub(lambda match: match[1] + change(match[2]), headers) + rest


def repin(text: str, project: str, version: str) -> str:
    """Makes every requirement on `project` read `==version`, keeping extras and markers."""
    name = "[-_.]+".join(project.split("-"))
    requirement = re.compile(rf"({name}(?![\w.-])(?:\s*\[.*?\])?)[^;]*", re.IGNORECASE)

    def pin(line: str) -> str:
        match = requirement.match(line)
        return f"{match[1]}=={version}{line[match.end() :]}" if match else line

    return edit(text, "Requires-Dist", pin)


def with_requirements(text: str, requirements: Sequence[str]) -> str:
    """Adds them, and declares the extras that they belong to."""
    extras = {extra for line in requirements for extra in re.findall(r'extra == "(.+?)"', line)}
    declared = set(map(canonicalize_name, read(text).get("provides_extra", ())))
    lines = [f"Provides-Extra: {extra}" for extra in sorted(extras - declared)]
    return with_lines(text, [*lines, *(f"Requires-Dist: {line}" for line in requirements)])


def with_lines(text: str, lines: Sequence[str]) -> str:
    headers, rest = _split(text)
    if lines and not headers.endswith("\n"):
        headers += "\n"
    return headers + "".join(f"{line}\n" for line in lines) + rest


def without_requirements(text: str, requirements: Sequence[str]) -> str:
    """Takes out those that `with_requirements` added."""
    headers, rest = _split(text)
    for requirement in requirements:
        before, _, after = headers.rpartition(f"Requires-Dist: {requirement}\n")
        headers = before + after
    return headers + rest


class _EntryPointParser(configparser.ConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr


def parse_entry_points(text: str) -> EntryPoints:
    parser = _EntryPointParser(delimiters=("=",), interpolation=None)
    try:
        parser.read_string(text, "entry_points.txt")
    except configparser.Error as error:
        raise BadWheelError(f"The entry points are malformed: {error}") from None
    return {group: dict(parser[group]) for group in parser.sections()}


def format_entry_points(groups: Mapping[str, Mapping[str, str]]) -> str:
    return "\n".join(
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in sorted(entries.items()))
        for group, entries in sorted(groups.items())
        if entries
    )
