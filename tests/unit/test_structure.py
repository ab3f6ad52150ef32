import ast
import graphlib
from collections import defaultdict

from manual import REPOSITORY


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_the_drivers_imports_go_one_way():
    root, graph = REPOSITORY / "build/jaxwright", defaultdict(set)
    for path in root.rglob("*.py"):
        part = path.relative_to(root).parts[0].removesuffix(".py")
        graph[part] |= {name[1] for name in imported_by(path) if name[0] == "jaxwright"} - {part}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("wheel") < order.index("planning") < order.index("cli")


def test_shipped_code_imports_nothing_of_the_driver():
    folders = ("jaxlib/cache", "jaxlib/kernels", "jax_plugins")
    paths = [path for folder in folders for path in (REPOSITORY / folder).rglob("*.py")]
    packages = {name[0] for path in paths for name in imported_by(path)}
    assert "jax" in packages
    assert "jaxwright" not in packages
