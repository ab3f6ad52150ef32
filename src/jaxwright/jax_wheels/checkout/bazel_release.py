"""Reads, without running it, which Bazel JAX's own build script would download."""

import ast
import re

from jaxwright.bazel.program import BazelRelease

SCRIPT = "build/tools/utils.py"


def recorded_in(script: str, version: str) -> BazelRelease | None:
    """Return None unless the script has that version for Linux x86-64, with its hash."""
    try:
        nodes = list(ast.walk(ast.parse(script)))
    except (RecursionError, SyntaxError, ValueError):
        return None
    names: dict[str, str] = {}

    def text(node: ast.expr | None) -> str:
        match node:
            case ast.Constant(str(value)):
                return value
            case ast.Name(name):
                return names.get(name, "")
            case ast.FormattedValue(value):
                return text(value)
            case ast.JoinedStr(parts):
                return "".join(map(text, parts))
        return ""

    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value):
                names[name] = text(value)
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        given = {keyword.arg: text(keyword.value) for keyword in call.keywords}
        file, sha256 = f"bazel-{version}-linux-x86_64", given.get("sha256", "")
        if given.get("file") == file and re.fullmatch("[0-9a-f]{64}", sha256):
            site = given.get("base_uri") or names.get("BAZEL_BASE_URI", "")
            return BazelRelease(version, file, sha256, site + file)
    return None
