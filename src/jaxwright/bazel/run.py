"""Runs `bazel build`. The server is left running, so the next build starts warm."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryFile

from jaxwright.bazel import failures
from jaxwright.bazel.events import BuildEvents
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import HashedFile
from jaxwright.wheel.machines import HOST, X86_64

_COMPILER_WARNING = re.compile(r"(?!WARNING|DEBUG)\S.*: warning\b")


def check_path(path: Path, fix: str) -> None:
    """Bazel 7 crashes on other letters, except on the few machines with a Latin-1 locale."""
    if not str(path).isascii():
        raise UsageError(f"Bazel cannot work in {path}: it has non-ASCII letters.", fix)


def check_machine(context: Context, what: str, otherwise: str = "") -> None:
    """`what` needs the toolchains, and `otherwise` is a way that does not."""
    if HOST != X86_64:
        elsewhere = f"Run it on {X86_64.title} with --target_cpu={HOST.name}." * HOST.has_toolchain
        raise UsageError(
            f"{what} needs our pinned compilers, which run on {X86_64.title}. "
            f"This machine is {HOST.title}.",
            " ".join(filter(None, [elsewhere, otherwise])) or None,
        )
    check_path(context.cache, "Set JAXWRIGHT_CACHE_DIR to another folder.")


def build_command(bazel: Sequence[str], arguments: Sequence[str], verb: str = "build") -> list[str]:
    """`bazel` is the program with its startup options."""
    return [*bazel, verb, "--color=no", "--curses=no", *arguments]


def build(
    context: Context,
    title: str,
    bazel: Sequence[str],
    root: Path,
    arguments: Sequence[str],
    verb: str = "build",
    on_compiler_warning: Callable[[str], None] | None = None,
) -> dict[str, list[HashedFile]]:
    """Run Bazel, and return each target's outputs."""
    # Events hold the whole environment, credentials included. A file with no name cannot outlast
    # us, however we end, and the server reaches it through /proc.
    with context.console.step(title) as report, TemporaryFile(dir=context.cache) as stream:
        cache_warnings: list[str] = []

        def on_line(line: str) -> bool:
            if match := re.match(r"\[([\d,]+) / ([\d,]+)\]", line):
                done, total = (int(number.replace(",", "")) for number in match.groups())
                report(done, total)
            elif line.startswith("Another command") and not context.console.verbose:
                context.console.say("Waiting for another Bazel command in this workspace ...")
            elif line.startswith("WARNING: Remote Cache:") and not cache_warnings:
                cache_warnings.append(line.removeprefix("WARNING: Remote Cache:").strip())
                context.console.warn(
                    f"The remote cache failed, and the build goes on: {cache_warnings[0]}"
                )
            elif on_compiler_warning and _COMPILER_WARNING.match(line):
                on_compiler_warning(line)
            return False

        for_events = [
            f"--build_event_json_file=/proc/{os.getpid()}/fd/{stream.fileno()}",
            # With a remote cache, the events would give outputs by their address there.
            "--nobuild_event_json_file_path_conversion",
        ]
        command = build_command(bazel, arguments, verb)
        result = context.run(command, cwd=root, on_line=on_line, unlogged=for_events)
        events = BuildEvents.read(stream)
        if result.status:
            raise failures.explain(context, result, events.failures)
    return events.outputs
