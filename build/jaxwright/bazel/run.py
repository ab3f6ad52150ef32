"""Runs `bazel build`. The server is left running, so the next build starts warm."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from jaxwright import process
from jaxwright.bazel.events import BuildEvents, Output
from jaxwright.console import Console
from jaxwright.errors import DiskFullError, JaxwrightError, UsageError, reports_full_disk
from jaxwright.files import cache_folder

_BAD_COMMAND_LINE, _INTERRUPTED = 2, 8
_ERROR_LINES = 25


def check_paths(root: Path) -> None:
    """Bazel 7 crashes on other letters, except on the few machines with a Latin-1 locale."""
    for path, fix in (
        (cache_folder(), "Set JAXWRIGHT_CACHE_DIR to a folder whose path is all ASCII."),
        (root, "Move the checkout, or pip install it and run `jaxwright`."),
    ):
        if not str(path).isascii():
            raise UsageError(f"Bazel cannot work in {path}: it has non-ASCII letters.", fix)


def build_command(bazel: Sequence[str], targets: Sequence[str]) -> list[str]:
    """`bazel` is the program with its startup options."""
    return [*bazel, "build", "--color=no", "--curses=no", *targets]


def build(
    console: Console, bazel: Sequence[str], root: Path, targets: Sequence[str]
) -> dict[str, list[Output]]:
    # The events hold the whole environment, credentials included, so they are not kept.
    with (
        console.step("Building with Bazel") as report,
        tempfile.TemporaryDirectory(dir=cache_folder(), prefix="events-") as scratch,
    ):

        def on_line(line: str) -> bool:
            if match := re.match(r"\[([\d,]+) / ([\d,]+)\]", line):
                done, total = (int(number.replace(",", "")) for number in match.groups())
                report(done, total)
            elif line.startswith("Another command") and not console.verbose:
                console.say("Waiting for another Bazel command in this workspace ...")
            return False

        events_file = Path(scratch, "events.json")
        command = [*build_command(bazel, targets), f"--build_event_json_file={events_file}"]
        result = process.run(console, command, cwd=root, on_line=on_line)
        events = BuildEvents.read(events_file)
        if result.status:
            raise _failure(result, events)
    return events.outputs


def _failure(result: process.Result, events: BuildEvents) -> BaseException:
    if result.status == _INTERRUPTED:
        return KeyboardInterrupt()
    if reports_full_disk(result.output) or "The disk is full" in result.output:
        return DiskFullError(f"Bazel's files in {cache_folder()}")
    errors = re.findall(r"^(?:\[?FATAL|ERROR)\b.*", result.output, re.MULTILINE)
    if events.failures:
        printed = events.failures[0].strip()
        if printed.startswith("error: "):  # One of our own programs, which has said it all.
            return JaxwrightError(printed.removeprefix("error: "))
        if "execvp(" in printed or "cannot execute" in printed:
            hint = f"If a toolchain is damaged, delete it from {cache_folder() / 'toolchains'}."
            return JaxwrightError(f"A tool could not be started:\n{_excerpt(printed)}", hint)
        step = re.search(r": ([^:]+) failed: ", "\n".join(errors))
        return JaxwrightError(f"{step[1] if step else 'The build'} failed:\n{_excerpt(printed)}")
    exceptions = re.findall(r"^[\w.]+(?:Exception|Error): .*", result.output, re.MULTILINE)
    cause = next(iter(errors + exceptions), result.last_lines(5))
    kind = UsageError if result.status == _BAD_COMMAND_LINE else JaxwrightError
    return kind(f"Bazel {result.ending}:\n{cause}")


def _excerpt(printed: str) -> str:
    """From the first error on: a compiler may print pages of warnings before it."""
    lines = printed.splitlines()
    first = next((n for n, line in enumerate(lines) if re.search(r"\berror\b", line)), 0)
    return "\n".join(lines[max(first - 2, 0) :][:_ERROR_LINES])
