"""Runs pip, so that the user's indexes, proxies and certificates apply to every download."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from jaxwright.downloads.failures import is_not_found
from jaxwright.host.context import Context
from jaxwright.host.process import ProcessResult

# What we download is kept in our own cache folder, so a copy in pip's would be waste.
OPTIONS = ("--no-input", "--disable-pip-version-check", "--no-cache-dir")
# Isolated, because a checkout's build/ and jaxlib/ folders would shadow packages.
PIP = (sys.executable, "-I", "-m", "pip", *OPTIONS)


def run(
    context: Context,
    command: Sequence[str | Path],
    scratch: Path,
    on_line: Callable[[str], bool] | None = None,
    env: Mapping[str, str] = {},
) -> ProcessResult:
    """Run a pip command. If it finds nothing, add to its output what the indexes answered."""
    result = context.run(command, env={"TMPDIR": str(scratch), **env}, on_line=on_line)
    if result.status and is_not_found(result.output):
        # pip takes an index that answers with an error for an empty one, and says so only in -vv.
        again = [*command, "-vv", "--retries=0"]
        answers = context.run(
            again, env=env, on_line=lambda line: "Could not fetch URL" not in line
        )
        return replace(result, output=f"{result.output}\n{answers.output}")
    return result
