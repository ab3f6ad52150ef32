"""The command line. Each command is a module here, imported only when it is run."""

import contextlib
import importlib
import io
import shlex
import signal
import sys
from collections.abc import Sequence

from jaxwright.cli.arguments import parse
from jaxwright.console import Console
from jaxwright.errors import JaxwrightError, UsageError, exit_status_of
from jaxwright.fetch import offline
from jaxwright.files import cache_folder
from jaxwright.redact import redact


def main(argv: Sequence[str] | None = None) -> int:
    """Runs jaxwright and returns its exit status: 0 done, 1 failed, 2 a wrong request."""
    with contextlib.suppress(ValueError):  # Only the main thread may set a handler.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    return exit_status_of(lambda: _run(sys.argv[1:] if argv is None else argv), redact)


def _run(argv: Sequence[str]) -> int:
    args = parse(argv)
    timestamps = getattr(args, "detailed_timestamped_log", False)
    console = Console(verbose=bool(args.verbose), timestamps=bool(timestamps))
    with contextlib.ExitStack() as stack:
        stack.enter_context(offline.using(getattr(args, "offline", None)))
        if not getattr(args, "dry_run", False):
            stack.enter_context(console.logging_to(cache_folder() / "logs"))
            console.record(f"jaxwright {shlex.join(map(redact, argv))}")
        try:
            status: int = importlib.import_module(f"{__name__}.{args.command}").run(args, console)
        except ModuleNotFoundError as error:
            raise UsageError(
                f"{sys.executable} lacks {error.name}, which jaxwright needs.",
                "Install jaxwright again, with its dependencies.",
            ) from None
        except JaxwrightError as error:
            console.record(f"error: {error}")
            if console.log_path and not isinstance(error, UsageError):
                error.hint = "\n".join(filter(None, [error.hint, f"Full log: {console.log_path}"]))
            raise
        return status
