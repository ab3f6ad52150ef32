"""Child processes: their results, and how they are stopped together."""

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

from jaxwright.host.redact import redact

Command = Sequence[str | Path]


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
    """Spell a command as a shell would take it, without any credentials."""
    words = [f"{name}={shlex.quote(redact(value))}" for name, value in env.items()]
    words += [shlex.quote(redact(str(word))) for word in command]
    line = " ".join(words)
    return f"(cd {shlex.quote(str(cwd))} && {line})" if cwd else line


class Children:
    """The processes of one run."""

    def __init__(self) -> None:
        self._running: set[subprocess.Popen[str]] = set()
        self._failure: BaseException | None = None

    def in_parallel(self, jobs: Sequence[Callable[[], object]], workers: int | None = None) -> None:
        """Run `jobs` on threads. The first failure stops every process, and ends the run."""
        with ThreadPoolExecutor(workers or len(jobs) or 1) as pool:
            futures = [pool.submit(job) for job in jobs]
            try:
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            except BaseException as error:
                self._failure = self._failure or error  # Later ones only follow from it.
                pool.shutdown(wait=False, cancel_futures=True)
                for child in list(self._running):
                    child.terminate()
                raise self._failure from None

    @contextlib.contextmanager
    def started(
        self, command: Command, cwd: Path | None, env: Mapping[str, str], timeout: float | None
    ) -> Iterator[tuple["subprocess.Popen[str]", threading.Event]]:
        """Start a process. The event is set if it was killed for taking too long."""
        timed_out = threading.Event()
        with subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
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
            self._running.add(child)
            try:
                if not self._failure:
                    if timeout:
                        timer.start()
                    yield child, timed_out
                if self._failure:
                    raise KeyboardInterrupt
            finally:
                timer.cancel()
                self._running.discard(child)
                child.terminate()
