"""What build/build.py runs: it runs the driver in the pinned tool environment."""

import importlib
import os
import sys
from importlib.machinery import BuiltinImporter, FrozenImporter, PathFinder
from pathlib import Path

from jaxwright import LAUNCHED_FROM, PACKAGE
from jaxwright.cli import main
from jaxwright.errors import exit_status_of
from jaxwright.host.cache import (
    cache_folder,
    in_use,
    is_complete,
    mark_used,
    python_in,
)
from jaxwright.host.redact import redact
from jaxwright.host.tool_folder import TOOLS_MARKER, TOOLS_SEARCH_PATH, tools_folder


def launch(argv: list[str]) -> int:
    if argv[:1] in (["clean"], ["--version"], ["--help"]):  # They need no tools and no cache.
        return main(argv)
    return exit_status_of(lambda: _launch(argv), redact)


def _launch(argv: list[str]) -> int:
    os.environ[LAUNCHED_FROM] = sys.prefix if sys.prefix != sys.base_prefix else ""
    cache = cache_folder()
    folder = tools_folder(cache)
    if not (is_complete(folder / TOOLS_MARKER) and python_in(folder).exists()):
        status = _set_up(folder, argv)
        if status is not None:
            return status
    mark_used(folder)
    sys.dont_write_bytecode = False
    with in_use(cache):
        return _run_driver(folder, argv)


def _set_up(folder: Path, argv: list[str]) -> int | None:
    """Make the tool environment. A dry run borrows a temporary one, and its status is returned."""
    import tempfile

    from jaxwright.cli.arguments import parse
    from jaxwright.downloads import offline, tools
    from jaxwright.host.console import Console
    from jaxwright.host.context import Context
    from jaxwright.request import settings

    command, keywords = parse(argv)  # Help and mistyped flags need no downloads.
    if command != "cache":
        named = keywords.pop("command") if command == "fetch" else command
        keywords = settings.merge_settings(named, keywords)
    # Bars need rich, which is one of the tools.
    context = Context(Console(verbose=keywords.get("verbose", False), bars=False))
    if keywords.get("offline") and command != "fetch":
        context = offline.using(context, offline.folder_named(keywords["offline"]))
    if command == "fetch" or not keywords.get("dry_run"):
        with in_use(context.cache):
            tools.install(context, folder)
        return None
    # Windows cannot delete the libraries that we have loaded.
    with tempfile.TemporaryDirectory(prefix="jaxwright-", ignore_cleanup_errors=True) as scratch:
        tools.install(context, Path(scratch, "tools"))
        os.environ["JAXWRIGHT_PLANNED_PYTHON"] = str(python_in(folder))
        return _run_driver(Path(scratch, "tools"), argv)


def _run_driver(folder: Path, argv: list[str]) -> int:
    """Become the tool environment's Python, which is this same program, and run the driver.

    From here on nothing can be imported from the user's environment, which may be broken.
    """
    search_path = os.fsdecode((folder / TOOLS_SEARCH_PATH).read_bytes()).split("\n")
    sys.path[:] = [*(str(folder / entry) for entry in search_path), str(PACKAGE.parent)]
    sys.meta_path[:] = [BuiltinImporter, FrozenImporter, PathFinder]
    sys.executable = str(python_in(folder))
    sys.prefix = sys.exec_prefix = str(folder)
    # Ours go too, since they were loaded with no bytecode. sysconfig remembers the old prefix.
    kept = sys.stdlib_module_names - {"sysconfig"} | {"__main__"}
    for name in [name for name in sys.modules if name.partition(".")[0] not in kept]:
        del sys.modules[name]
    return int(importlib.import_module("jaxwright.cli").main(argv))
