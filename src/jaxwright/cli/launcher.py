"""What build/build.py runs: it starts the driver in the pinned tool environment."""

import os
import sys
from pathlib import Path

from jaxwright import LAUNCHED_FROM, PACKAGE
from jaxwright.cli import main
from jaxwright.errors import exit_status_of
from jaxwright.host.cache import (
    TOOLS_MARKER,
    cache_folder,
    in_use,
    is_complete,
    mark_used,
    python_in,
    tools_folder,
)
from jaxwright.host.redact import redact

_START_DRIVER = (
    "import sys; sys.path.append(sys.argv.pop(1)); from jaxwright.cli import main; sys.exit(main())"
)


def launch(argv: list[str]) -> int:
    if argv[:1] in (["clean"], ["--version"], ["--help"]):  # They need no tools and no cache.
        return main(argv)
    return exit_status_of(lambda: _launch(argv), redact)


def _launch(argv: list[str]) -> int:  # noqa: RET503 (execv does not return)
    os.environ[LAUNCHED_FROM] = sys.prefix if sys.prefix != sys.base_prefix else ""
    cache = cache_folder()
    folder = tools_folder(cache)
    if not (is_complete(folder / TOOLS_MARKER) and python_in(folder).exists()):
        status = _set_up(folder, argv)
        if status is not None:
            return status
    command = _driver_command(folder, argv)
    if sys.platform == "win32":  # There execv returns to the shell at once.
        import subprocess

        return subprocess.call(command)
    with in_use(cache, across_exec=True):
        mark_used(folder)
        os.execv(command[0], command)


def _set_up(folder: Path, argv: list[str]) -> int | None:
    """Make the tool environment. A dry run borrows a temporary one, and its status is returned."""
    import subprocess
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
    context = Context(Console(verbose=keywords.get("verbose", False)))
    if keywords.get("offline") and command != "fetch":
        context = offline.using(context, offline.folder_named(keywords["offline"]))
    if command == "fetch" or not keywords.get("dry_run"):
        with in_use(context.cache):
            tools.install(context, folder)
        return None
    with tempfile.TemporaryDirectory(prefix="jaxwright-") as scratch:
        tools.install(context, Path(scratch, "tools"))
        environment = os.environ | {"JAXWRIGHT_PLANNED_PYTHON": str(python_in(folder))}
        return subprocess.call(_driver_command(Path(scratch, "tools"), argv, "-B"), env=environment)


def _driver_command(folder: Path, argv: list[str], *python_options: str) -> list[str]:
    python = str(python_in(folder))
    return [python, "-I", *python_options, "-c", _START_DRIVER, str(PACKAGE.parent), *argv]
