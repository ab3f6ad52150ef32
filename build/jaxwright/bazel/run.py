"""Runs `bazel build`. The server is left running, so the next build starts warm."""

import contextlib
import os
import platform
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxwright import process
from jaxwright.bazel import failures
from jaxwright.bazel.events import BuildEvents
from jaxwright.console import Console
from jaxwright.errors import UsageError
from jaxwright.files import HashedFile, cache_folder
from jaxwright.wheel.tags import ARCHITECTURE

_COMPILER_WARNING = "kernel warning: "  # From jaxlib/tools/compile_kernel.py.


def check_path(path: Path, fix: str) -> None:
    """Bazel 7 crashes on other letters, except on the few machines with a Latin-1 locale."""
    if not str(path).isascii():
        raise UsageError(f"Bazel cannot work in {path}: it has non-ASCII letters.", fix)


def check_machine(workspace: Path) -> None:
    if (platform.system(), platform.machine()) != ("Linux", ARCHITECTURE):
        raise UsageError(f"Builds run on Linux x86-64, not {platform.platform(terse=True)}.")
    check_path(cache_folder(), "Set JAXWRIGHT_CACHE_DIR to another folder.")
    check_path(workspace, "Move it, or pip install it and run `jaxwright`.")


def build_command(bazel: Sequence[str], arguments: Sequence[str], verb: str = "build") -> list[str]:
    """`bazel` is the program with its startup options."""
    return [*bazel, verb, "--color=no", "--curses=no", *arguments]


def build(
    console: Console,
    title: str,
    bazel: Sequence[str],
    root: Path,
    arguments: Sequence[str],
    verb: str = "build",
) -> dict[str, list[HashedFile]]:
    """Returns each target's outputs."""
    with console.step(title) as report, _events_file() as events_file:
        cache_warnings: list[str] = []

        def on_line(line: str) -> bool:
            if match := re.match(r"\[([\d,]+) / ([\d,]+)\]", line):
                done, total = (int(number.replace(",", "")) for number in match.groups())
                report(done, total)
            elif line.startswith("Another command") and not console.verbose:
                console.say("Waiting for another Bazel command in this workspace ...")
            elif line.startswith("WARNING: Remote Cache:") and not cache_warnings:
                cache_warnings.append(line.removeprefix("WARNING: Remote Cache:").strip())
                console.warn(f"The remote cache failed, and the build goes on: {cache_warnings[0]}")
            elif line.startswith(_COMPILER_WARNING) and not console.verbose:
                console.warn(line.removeprefix(_COMPILER_WARNING))
            return False

        command = [*build_command(bazel, arguments, verb), f"--build_event_json_file={events_file}"]
        # With a remote cache, the events would give outputs by their address there.
        command.append("--nobuild_event_json_file_path_conversion")
        result = process.run(console, command, cwd=root, on_line=on_line)
        events = BuildEvents.read(events_file)
        if result.status:
            raise failures.explain(result, events.failures)
    return events.outputs


@contextlib.contextmanager
def _events_file() -> Iterator[Path]:
    """Events hold the whole environment, credentials included, so they are private and not kept.

    The folder stays, so that a logged command still works when it is pasted.
    """
    folder = cache_folder() / "events"
    folder.mkdir(mode=0o700, exist_ok=True)
    path = folder / f"{os.urandom(6).hex()}.json"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)
