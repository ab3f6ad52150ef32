"""The command line: it parses, calls `jaxwright.api`, and prints."""

import atexit
import contextlib
import gc
import io
import signal
import sys
from collections.abc import Sequence

from jaxwright.errors import UsageError, exit_status_of
from jaxwright.host.redact import redact


def main(argv: Sequence[str] | None = None) -> int:
    """Run jaxwright and return its exit status: 0 done, 1 failed, 2 a wrong request."""
    # Most objects are those of imports, and stay. Looking for garbage among them, as they come and
    # again at exit, would be a tenth of a build that has nothing to do.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    with contextlib.suppress(ValueError):  # Only the main thread may set a handler.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return exit_status_of(lambda: _run(sys.argv[1:] if argv is None else argv), redact)
    except ModuleNotFoundError as error:
        hint = "Install it again with its dependencies, or run: python build/build.py clean --all"
        print(f"error: jaxwright needs {error.name}, which is missing.\n{hint}", file=sys.stderr)
        return UsageError.exit_status


def _run(argv: Sequence[str]) -> int:
    # Imports are late: the launcher comes through this package, and `clean` needs no others.
    from jaxwright.cli.arguments import parse

    command, keywords = parse(argv)
    if command == "cache":
        from jaxwright.checks.shipped_cache import shipped_module

        return int(shipped_module("_command").main(keywords["arguments"], "jaxwright cache"))
    from jaxwright import api

    try:
        result = getattr(api, command)(**keywords, quiet=False)
    except api.ChecksFailedError:
        return 1  # The report has been shown.
    return result.exit_status if isinstance(result, api.Report) else 0
