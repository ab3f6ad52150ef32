"""Writes BUILD files. Any text can go into one, and stays text."""

import re
from collections.abc import Iterable, Mapping, Sequence

Value = str | bool | Sequence["Value"] | Mapping[str, "Value"]

# Control characters, and the bytes of a file name that is not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\udc80-\udcff]")
# Bazel refuses the first in a label, and the quote would end an #include. BUILD marks a package.
_NOT_IN_LABEL = re.compile(r'[\x00-\x1f\x7f:\\"%]|(?<![^/])B(?=UILD(\.bazel)?$)|^@| $')


def literal(value: Value, indent: str = "") -> str:
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, str):
        text = re.sub(r'["\\]', r"\\\g<0>", value)
        return '"' + _UNPRINTABLE.sub(lambda match: f"\\{ord(match[0]) & 0xFF:03o}", text) + '"'
    inner = indent + "    "
    if isinstance(value, Mapping):
        items, ends = [f"{literal(k)}: {literal(v, inner)}" for k, v in value.items()], "{}"
    else:
        items, ends = [literal(item, inner) for item in value], "[]"
    if len(items) < 2:
        return ends[0] + "".join(items) + ends[1]
    return "".join([ends[0], "\n", *(f"{inner}{item},\n" for item in items), indent, ends[1]])


def call(rule: str, **attributes: Value | None) -> str:
    """Return a target. Attributes that are empty or false are left out."""
    lines = (
        f"    {key} = {literal(value, '    ')},\n" for key, value in attributes.items() if value
    )
    return f"{rule}(\n{''.join(lines)})\n"


def build_file(loads: Mapping[str, str], targets: Iterable[str]) -> str:
    """`loads` has the file in jaxlib/tools that defines each rule."""
    lines = [f'load("@jaxwright//jaxlib/tools:{file}", "{rule}")' for rule, file in loads.items()]
    public = 'package(default_visibility = ["//visibility:public"])\n'
    return "\n".join(["# Written by jaxwright.\n", *lines, "", public, *targets])


def file_name(path: str) -> str:
    """Return a name for the file that a label can hold. Nearly always that is its own."""
    return _NOT_IN_LABEL.sub(lambda match: f"%{ord(match[0]):02X}", path)
