"""What the user sees while a command runs, and the full log behind it."""

import contextlib
import datetime
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from jaxwright.host.redact import redact

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

ReportProgress = Callable[[int, int], None]

_LOGS_KEPT = 50
_QUICK_STEP = 0.5  # In seconds.
_SLOW_STEP, _PLAIN_PROGRESS_INTERVAL = 15.0, 60.0  # In seconds, where there is no terminal.


class Console:
    """Reports progress. It is safe to use from several threads. A quiet one only logs."""

    def __init__(
        self,
        *,
        quiet: bool = False,
        verbose: bool = False,
        timestamps: bool = False,
        brief: bool = False,
        bars: bool = True,
    ) -> None:
        self.verbose = verbose or timestamps
        #: Whether quick steps, and checks that pass, are only logged.
        self.is_brief = brief and not self.verbose
        self._quiet = quiet and not self.verbose
        self.log_path: Path | None = None
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._timestamps = timestamps
        self._log: TextIO | None = None
        self._lock = threading.RLock()
        self._bars: Progress | None = None
        on_terminal = bool(sys.stdout) and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        self._draws_bars = bars and on_terminal and not (self.verbose or quiet)

    @contextlib.contextmanager
    def logging_to(self, folder: Path) -> Iterator[None]:
        folder.mkdir(parents=True, exist_ok=True)
        for old in sorted(folder.glob("jaxwright-*.log"))[:-_LOGS_KEPT]:
            old.unlink(missing_ok=True)
        name = f"jaxwright-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}.log"
        self.log_path = folder / name
        self._log = self.log_path.open("w", buffering=1, encoding="utf-8", errors="replace")
        try:
            yield
        finally:
            with self._lock, contextlib.suppress(OSError):
                log, self._log = self._log, None
                log.close()

    def say(self, *lines: str) -> None:
        self._show("\n".join(lines), sys.stdout)

    def progress(self, text: str) -> None:
        """For a command whose standard output is its result."""
        self._show(text, sys.stderr)

    def note(self, text: str) -> None:
        self.notes.append(redact(text))
        self.say(f"note: {text}")

    def warn(self, text: str) -> None:
        self.warnings.append(redact(text))
        self._show(f"warning: {text}", sys.stderr)

    def detail(self, text: str) -> None:
        """For the log, and for the screen only when verbose."""
        if self.verbose:
            self.say(text)
        else:
            self.record(text)

    def record(self, text: str) -> None:
        """For the log alone."""
        # A full disk is reported by the step that it stops, not by the log.
        with self._lock, contextlib.suppress(OSError):
            if self._log:
                self._log.write(f"{_now()} {redact(text)}\n")

    @contextlib.contextmanager
    def step(self, title: str) -> Iterator[ReportProgress]:
        """A timed step. Call what it yields with the work done and the total."""
        started = time.monotonic()
        with self._bar(title) if self._draws_bars else self._plain_lines(title) as report:
            yield report
        seconds = time.monotonic() - started
        show = self.record if self.is_brief and seconds < _SLOW_STEP else self.say
        show(f"{title}: done in {seconds:.1f} s")

    def _show(self, text: str, stream: TextIO) -> None:
        self.record(text)
        if self._quiet:
            return
        text = redact(f"{_now()} {text}" if self._timestamps else text)
        with self._lock:
            if self._bars:
                self._bars.console.out(text, highlight=False)
            else:
                _print(text, stream)

    @contextlib.contextmanager
    def _plain_lines(self, title: str) -> Iterator[ReportProgress]:
        """A step that ends at once needs only the line that says so."""
        self.detail(f"{title} ...")
        last = time.monotonic()

        def report(done: int, total: int) -> None:
            nonlocal last
            if total and time.monotonic() - last >= _PLAIN_PROGRESS_INTERVAL:
                last = time.monotonic()
                self.say(f"{title}: {100 * done // total}%")

        announced = _after(_SLOW_STEP, lambda: self.say(f"{title} ..."))
        with contextlib.nullcontext() if self.verbose else announced:
            yield report

    @contextlib.contextmanager
    def _bar(self, title: str) -> Iterator[ReportProgress]:
        """A quick step gets none: importing rich would take about as long as the step."""
        self.record(f"{title} ...")
        drawn: list[tuple[Progress, TaskID]] = []

        def draw() -> None:
            with self._lock:
                bars = self._bars = self._bars or _start_bars()
                drawn.append((bars, bars.add_task(title, total=None)))

        def report(done: int, total: int) -> None:
            for bars, task in drawn:
                bars.update(task, completed=done, total=total or None)

        try:
            with _after(_QUICK_STEP, draw):
                yield report
        finally:
            with self._lock:
                for bars, task in drawn:
                    bars.remove_task(task)
                    if not bars.tasks:
                        bars.stop()
                        self._bars = None


@contextlib.contextmanager
def _after(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    """Do `action` if the block lasts that long."""
    timer = threading.Timer(seconds, action)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


def _print(text: str, stream: TextIO) -> None:
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        # The reader has gone, as `| head` does. That is no reason to abandon a build.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _now() -> str:
    return datetime.datetime.now().strftime("%H:%M:%S.%f")[:-3]


def _start_bars() -> "Progress":
    from rich import progress

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        transient=True,
    )
    bars.start()
    return bars


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
