"""The driver's way into jaxlib/cache. Its tools ship in the wheels, and need no JAX."""

import importlib
import importlib.util
import sys
import threading
from pathlib import Path
from types import ModuleType

from jaxwright.bazel.workspace import SOURCE

# Not "jaxlib.cache", which may be installed here too, in another version.
_PACKAGE = "_jaxwright_cache"
_LOADING = threading.Lock()


def damaged_entries(folder: Path) -> list[str]:
    """Paths inside `folder`, of our entries and of stock JAX's. Changes nothing."""
    return [item["file"] for item in shipped_module("_upkeep").verify(Path(folder))["damaged"]]


def shipped_module(name: str) -> ModuleType:
    """A module of jaxlib/cache."""
    with _LOADING:
        if _PACKAGE not in sys.modules:
            start = SOURCE / "jaxlib/cache/__init__.py"
            spec = importlib.util.spec_from_file_location(_PACKAGE, start)
            assert spec is not None
            assert spec.loader is not None
            sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[_PACKAGE])
    return importlib.import_module(f"{_PACKAGE}.{name}")
