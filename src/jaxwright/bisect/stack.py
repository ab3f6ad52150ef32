"""Gets the native stack of the thread that crashed. Python's own dump may blame another thread."""

import re
import shutil
from pathlib import Path

from jaxwright.bisect import hook
from jaxwright.bisect.builds import Build
from jaxwright.bisect.releases import HAS_CONDA_PACKAGES
from jaxwright.bisect.trials import Trials
from jaxwright.downloads import conda, conda_pins, pins
from jaxwright.downloads.locks import Locks
from jaxwright.errors import JaxwrightError
from jaxwright.host.context import Context
from jaxwright.wheel.machines import HOST

_FRAMES, _SECONDS_TO_READ_SYMBOLS = 40, 120
_BEFORE_LOADING = ("set debuginfod enabled off", "set auto-load off")
_SCRIPT = (
    "set disable-randomization off",
    "set print frame-arguments none",  # They could hold the user's data.
    "handle all nostop noprint pass",
    "handle SIGSEGV SIGBUS SIGABRT SIGILL SIGFPE SIGSYS stop print",
    "run",
    f"backtrace {_FRAMES}",
)
_FRAME = re.compile(r"^#\d+ +(?:0x[0-9a-f]+ in )?(.*?)(?: \([^()]*\))?(?: (from|at) (.*))?$", re.M)


def of_crash(trials: Trials, build: Build, attempts: int) -> list[str] | None:
    """The hook starts the debugger, so that a command may reach Python through a shell script."""
    words = [str(_gdb(trials.context)), "-nx", "-batch"]
    words += [word for line in _BEFORE_LOADING for word in ("-iex", line)]
    words += [word for line in _SCRIPT for word in ("-ex", line)]
    variables = {hook.DEBUGGER: "\n".join([*words, "--args"]), "SHELL": "/bin/sh"}
    for _ in range(attempts):
        limit = trials.time_limit + _SECONDS_TO_READ_SYMBOLS
        output = trials.execute(build, trials.request.command, limit, variables).output
        if "received signal" in output and (frames := frames_in(output)):
            return frames
    return None


def frames_in(output: str) -> list[str]:
    return [
        f"{function} in {Path(place).name}" if place else function
        for function, _, place in _FRAME.findall(output.rpartition("received signal")[2])
    ]


def _gdb(context: Context) -> Path:
    if found := shutil.which("gdb", path=context.environ.get("PATH")):
        return Path(found).absolute()
    if not HAS_CONDA_PACKAGES:
        raise JaxwrightError("There is no gdb on PATH.")
    lock = conda_pins.packages(
        context, Locks.read(pins.folders(context)), ["gdb"], None, context, HOST
    )
    conda.install(context, lock)
    return conda.prefix_of(context, lock) / "bin/gdb"
