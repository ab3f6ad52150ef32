"""Finds and stops the Bazel servers whose output bases are in the cache folder."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from jaxwright.bazel.program import Bazel, conda_command, on_path
from jaxwright.host.context import Context


def workspace_of(output_base: Path) -> Path | None:
    with contextlib.suppress(OSError):
        return Path(os.fsdecode((output_base / "DO_NOT_BUILD_HERE").read_bytes()))
    return None


def is_running(output_base: Path) -> bool:
    with contextlib.suppress(OSError, ValueError):
        pid = int((output_base / "server/server.pid.txt").read_text())
        # After a crash the file stays, and its number may have gone to another process.
        return os.fsencode(output_base) in Path(f"/proc/{pid}/cmdline").read_bytes()
    return False


def stop(context: Context, output_base: Path) -> bool:
    """Ask the server to exit, and return whether it did. One that is at work refuses."""
    options = [f"--output_base={output_base}", "--noblock_for_lock", "--ignore_all_rc_files"]
    options.append(f"--output_user_root={output_base.parent}")
    # Any Bazel can stop any other's server, and from any workspace: its own may be gone.
    with context.scratch() as workspace:
        (workspace / "WORKSPACE").touch()
        (workspace / "MODULE.bazel").touch()
        if bazel := next(_bazels(context), None):
            context.run([*bazel, *options, "shutdown"], cwd=workspace, timeout=120)
    return not is_running(output_base)


def _bazels(context: Context) -> Iterator[list[str]]:
    yield from filter(None, map(conda_command, sorted(context.cache.glob("toolchains/bazel-*"))))
    yield from ([str(path)] for path in context.cache.glob("toolchains/bazel-release-*/bazel"))
    yield from (Bazel(path).command() for path in on_path(context))
