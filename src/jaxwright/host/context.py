"""What one run owns: its console, cache folder, variables, offline folder and child processes."""

import collections
import contextlib
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import field, replace
from pathlib import Path

from jaxwright.frozen import frozen
from jaxwright.host import file_lock
from jaxwright.host.cache import SCRATCH, cache_folder
from jaxwright.host.console import Console
from jaxwright.host.process import Children, Command, ProcessResult, pasteable

_LINES_KEPT = 2000


def _variables() -> dict[str, str]:
    # Bazel refuses to start with neither USER nor a passwd entry, as in many containers.
    return {"USER": "jaxwright", **os.environ}


@frozen
class Context:
    console: Console = field(default_factory=Console)
    cache: Path = field(default_factory=cache_folder)
    environ: Mapping[str, str] = field(default_factory=_variables, repr=False)
    offline: Path | None = None  # Where downloads come from, instead of the network.
    nightly_index: str = field(default="", repr=False)  # Empty if nightlies are turned off.
    settings: Path | None = None  # The settings file, beside which its locks are.
    children: Children = field(default_factory=Children)

    def run(
        self,
        command: Command,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] = {},
        timeout: float | None = None,
        on_line: Callable[[str], bool] | None = None,
        unlogged: Command = (),
        as_group: bool = False,
    ) -> ProcessResult:
        """Run `command` with `env` added to our variables, and log it and its output.

        `on_line` sees each line first, and returns True to keep it out of the log and the result.
        `unlogged` are further arguments, which would not work if the logged command were pasted.
        With `as_group` or a `timeout`, no process that the command starts outlives it.
        """
        self.console.detail(f"$ {pasteable(command, cwd, env)}")
        lines: collections.deque[str] = collections.deque(maxlen=_LINES_KEPT)
        words, env = [*command, *unlogged], {**self.environ, **env}
        with self.children.started(words, cwd, env, timeout, as_group) as child:
            assert child.process.stdout is not None
            for line in child.process.stdout:
                line = line.rstrip("\n")
                if not (on_line and on_line(line)):
                    lines.append(line)
                    self.console.detail(line)
            status = child.wait()
        output = "\n".join(lines)
        return ProcessResult(status, output, child.timed_out, child.seconds)

    def output_of(
        self, command: Command, *, cwd: Path | None = None, env: Mapping[str, str] = {}
    ) -> bytes | None:
        """Return the exact output of a quick command, or None if it fails or is not installed."""
        self.console.detail(f"$ {pasteable(command, cwd, env)}")
        env = {**self.environ, **env}
        try:
            result = subprocess.run(command, cwd=cwd, env=env, input=b"", capture_output=True)
        except OSError as error:
            self.console.detail(str(error))
            return None
        if result.stderr:
            self.console.detail(result.stderr.decode(errors="replace").rstrip())
        return None if result.returncode else result.stdout

    def locked(self, lock_file: Path, what: object) -> contextlib.AbstractContextManager[None]:
        """Take turns with other runs."""
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        message = f"Waiting for another jaxwright to finish with {what} ..."
        return file_lock.held(lock_file, lambda: self.console.say(message))

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """Make a temporary folder in the cache folder, since the system's may be held in memory."""
        self.cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=self.cache) as folder:
            yield Path(folder)

    def for_downloads(self, dry_run: bool) -> contextlib.AbstractContextManager["Context"]:
        """What a dry run has to download goes into a cache folder that is thrown away."""
        return temporary_cache(self) if dry_run else contextlib.nullcontext(self)


@contextlib.contextmanager
def temporary_cache(context: Context) -> Iterator[Context]:
    """For a dry run's look-ups: what they download goes into a temporary cache folder."""
    with tempfile.TemporaryDirectory(prefix="jaxwright-") as folder:
        yield replace(context, cache=Path(folder))
