"""The one way in which the driver runs other programs."""

import collections
import contextlib
import os
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from jaxwright.console import Console
from jaxwright.redact import redact

Command = Sequence[str | Path]

_LINES_KEPT = 2000
_running: set["subprocess.Popen[str]"] = set()
_stopping = threading.Event()


@dataclass(frozen=True)
class Result:
    status: int
    output: str  # The end of stdout and stderr together.
    timed_out: bool = False

    @property
    def ending(self) -> str:
        """How the process ended, in words."""
        if self.timed_out:
            return "did not finish in time"
        if self.status < 0:
            return f"was killed by {signal.Signals(-self.status).name}"
        return f"exited with status {self.status}"

    def last_lines(self, count: int) -> str:
        return "\n".join([line for line in self.output.splitlines() if line.strip()][-count:])


def pasteable(command: Command, cwd: Path | None = None, env: Mapping[str, str] = {}) -> str:
    """The command as a shell would take it, less any credentials."""
    words = [f"{name}={shlex.quote(redact(value))}" for name, value in env.items()]
    words += [shlex.quote(redact(str(word))) for word in command]
    line = " ".join(words)
    return f"(cd {shlex.quote(str(cwd))} && {line})" if cwd else line


def run(
    console: Console,
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] = {},
    timeout: float | None = None,
    on_line: Callable[[str], bool] | None = None,
) -> Result:
    """Runs `command` with `env` added to ours, and logs its output.

    `on_line` sees each line first, and returns True to keep it out of the log and the result.
    """
    console.detail(f"$ {pasteable(command, cwd, env)}")
    lines: collections.deque[str] = collections.deque(maxlen=_LINES_KEPT)
    with _started(command, cwd, env, timeout) as (child, timed_out):
        assert child.stdout is not None
        for line in child.stdout:
            line = line.rstrip("\n")
            if not (on_line and on_line(line)):
                lines.append(line)
                console.detail(line)
        child.wait()
    if _stopping.is_set():
        raise KeyboardInterrupt
    return Result(child.returncode, "\n".join(lines), timed_out.is_set())


def output_of(
    console: Console, command: Command, *, cwd: Path | None = None, env: Mapping[str, str] = {}
) -> bytes | None:
    """The exact standard output of a quick command, or None if it fails or is not installed."""
    console.detail(f"$ {pasteable(command, cwd, env)}")
    try:
        result = subprocess.run(
            command, cwd=cwd, env={**os.environ, **env}, input=b"", capture_output=True, check=False
        )
    except OSError as error:
        console.detail(str(error))
        return None
    if result.stderr:
        console.detail(result.stderr.decode(errors="replace").rstrip())
    return None if result.returncode else result.stdout


def in_parallel(jobs: Sequence[Callable[[], object]], workers: int | None = None) -> None:
    """Runs `jobs` on threads. The first failure stops the others' programs, and is raised."""
    if not jobs:
        return
    try:
        with ThreadPoolExecutor(workers or len(jobs)) as pool:
            futures = [pool.submit(job) for job in jobs]
            try:
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            except BaseException:
                _stopping.set()
                pool.shutdown(wait=False, cancel_futures=True)
                for child in list(_running):
                    child.terminate()
                raise
    finally:
        _stopping.clear()


@contextlib.contextmanager
def _started(
    command: Command, cwd: Path | None, env: Mapping[str, str], timeout: float | None
) -> Iterator[tuple["subprocess.Popen[str]", threading.Event]]:
    timed_out = threading.Event()
    with subprocess.Popen(
        command,
        cwd=cwd,
        env={**os.environ, **env},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        # A time limit has to reach grandchildren too, or they would hold the pipe open.
        process_group=0 if timeout and sys.platform != "win32" else None,
    ) as child:

        def give_up() -> None:
            timed_out.set()
            with contextlib.suppress(ProcessLookupError):
                if sys.platform == "win32":
                    child.kill()
                else:
                    os.killpg(child.pid, signal.SIGKILL)

        timer = threading.Timer(timeout or 0, give_up)
        _running.add(child)
        try:
            if _stopping.is_set():
                raise KeyboardInterrupt
            if timeout:
                timer.start()
            yield child, timed_out
        finally:
            timer.cancel()
            _running.discard(child)
            child.terminate()
