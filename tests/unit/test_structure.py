"""The driver's own layers are checked by import-linter, with the contracts in pyproject.toml."""

import ast

from jaxwright.host.tool_folder import pinned_tools
from manual import REPOSITORY


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_shipped_code_imports_nothing_of_the_driver():
    folders = ("jaxlib/cache", "jaxlib/kernels", "jax_plugins")
    paths = [path for folder in folders for path in (REPOSITORY / folder).rglob("*.py")]
    packages = {name[0] for path in paths for name in imported_by(path)}
    assert "jax" in packages
    assert "jaxwright" not in packages


def test_every_line_of_the_tools_pins_is_read():
    pins = pinned_tools().values()
    assert "".join(p.lines for p in pins) == (REPOSITORY / "build/requirements.txt").read_text()
    assert all(f"=={pin.version} " in pin.lines for pin in pins)
