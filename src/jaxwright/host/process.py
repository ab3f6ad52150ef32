"""Child processes: their results, and how they are stopped together."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

from jaxwright.frozen import frozen
from jaxwright.host.redact import redact

Command = Sequence[str | Path]


@frozen
class ProcessResult:
    status: int
    output: str  # The end of stdout and stderr together.
    timed_out: bool = False
    seconds: float = 0.0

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


class Child:
    """A running process. One that leads a group is stopped together with all that it started."""

    def __init__(self, process: "subprocess.Popen[str]", leads_group: bool) -> None:
        self.process = process
        self.timed_out = False
        self.seconds = 0.0
        self._leads_group = leads_group
        self._started = time.monotonic()
        self._watcher = threading.Thread(target=self._watch_group, daemon=True)
        if leads_group:
            self._watcher.start()

    def wait(self) -> int:
        if self._leads_group:
            self._watcher.join()
        status = self.process.wait()
        self.seconds = self.seconds or time.monotonic() - self._started
        return status

    def stop(self) -> None:
        if not self._leads_group:
            self.process.terminate()
        elif self.process.returncode is None:
            self._kill_group(*_groups_under(self.process.pid))

    def time_out(self) -> None:
        self.timed_out = self.process.returncode is None
        self.stop()

    def _watch_group(self) -> None:
        """What the leader leaves running would hold the output open, so it is stopped too."""
        with contextlib.suppress(ChildProcessError):  # Popen may collect it after Ctrl-C.
            _, status = os.waitpid(self.process.pid, 0)
            self.seconds = time.monotonic() - self._started
            self.process.returncode = os.waitstatus_to_exitcode(status)
        self._kill_group()

    def _kill_group(self, *others: int) -> None:
        for group in (self.process.pid, *others):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)


def _groups_under(leader: int) -> set[int]:
    """Pause a group, and list the groups that it has started. Ninja makes one for each compiler."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGSTOP)
    children: dict[int, list[tuple[int, int]]] = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):
            _, parent, group, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            children.setdefault(int(parent), []).append((int(folder.name), int(group)))
    groups, waiting = set(), [leader]
    while waiting:
        for pid, group_id in children.pop(waiting.pop(), ()):
            groups.add(group_id)
            waiting.append(pid)
    return groups - {os.getpgrp()}


class Children:
    """The processes of one run."""

    def __init__(self) -> None:
        self._running: set[Child] = set()
        self._failure: BaseException | None = None

    def in_parallel(self, jobs: Sequence[Callable[[], object]], workers: int | None = None) -> None:
        """Run `jobs` on threads. The first failure stops every process, and ends the run."""
        with ThreadPoolExecutor(workers or len(jobs) or 1) as pool:
            futures = [pool.submit(job) for job in jobs]
            try:
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            except BaseException as error:
                pool.shutdown(wait=False, cancel_futures=True)
                raise self.stop(error) from None

    def stop(self, cause: BaseException) -> BaseException:
        """Stop every process, and start no more. Return the first cause that was given."""
        self._failure = self._failure or cause  # Later ones only follow from it.
        for child in list(self._running):
            child.stop()
        return self._failure

    @contextlib.contextmanager
    def started(
        self,
        command: Command,
        cwd: Path | None,
        env: Mapping[str, str],
        timeout: float | None,
        as_group: bool,
    ) -> Iterator[Child]:
        """Start a process, and stop it when the block ends, as it does on Ctrl-C or SIGTERM."""
        # A time limit has to reach grandchildren too, or they would hold the pipe open.
        leads_group = (as_group or bool(timeout)) and sys.platform != "win32"
        with subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            process_group=0 if leads_group else None,
        ) as process:
            child = Child(process, leads_group)
            timer = threading.Timer(timeout or 0, child.time_out)
            self._running.add(child)
            try:
                if not self._failure:
                    if timeout:
                        timer.start()
                    yield child
                if self._failure:
                    raise KeyboardInterrupt
            finally:
                timer.cancel()
                self._running.discard(child)
                child.stop()
