"""Installs and locks conda-forge packages, with no conda on the machine."""

import re
import sys
import tempfile
from pathlib import Path

from jaxwright import process
from jaxwright.console import Console
from jaxwright.errors import UsageError
from jaxwright.fetch.failures import download_failure
from jaxwright.fetch.locks import CondaLock, Locks
from jaxwright.files import cache_folder, write_if_changed
from jaxwright.workspace import PACKAGE

COMPLETE = ".complete"

_SETTINGS = ".condarc"
_START_WORKER = (
    f"import sys; sys.path.append({str(PACKAGE.parent)!r}); "
    "from jaxwright.fetch.conda_worker import main; main()"
)


def prefix_of(lock: CondaLock) -> Path:
    return cache_folder() / "toolchains" / lock.folder_name


def is_ready(lock: CondaLock) -> bool:
    return (prefix_of(lock) / COMPLETE).exists()


def install_command(lock: CondaLock) -> list[str | Path]:
    return _worker("install", _lock_copy(lock), prefix_of(lock))


def install(console: Console, lock: CondaLock) -> None:
    _transfer(console, "Installing", lock, install_command(lock))


def download(console: Console, lock: CondaLock, channel: Path) -> None:
    """Puts the package files into a folder that is laid out as a channel."""
    _transfer(console, "Downloading", lock, _worker("download", _lock_copy(lock), channel))


def _transfer(console: Console, verb: str, lock: CondaLock, command: list[str | Path]) -> None:
    what = f"{lock.name} {lock.version}"
    write_if_changed(_lock_copy(lock), lock.dumps())
    with console.step(f"{verb} {what} from conda-forge") as report:

        def on_line(line: str) -> bool:
            if match := re.fullmatch(r"progress (\d+) (\d+)", line):
                report(int(match[1]), int(match[2]))
            return bool(match)

        result = process.run(console, command, on_line=on_line)
        if result.status:
            output = result.output or f"py-rattler {result.ending}."
            raise download_failure(what, output, command[-1], _SETTINGS)


def solve_again(console: Console, lock: CondaLock) -> CondaLock:
    with console.step(f"Solving {' '.join(lock.specs)}"), tempfile.TemporaryDirectory() as scratch:
        locks = Locks(Path(scratch))
        result = process.run(console, _worker("solve", locks.save(lock)))
        if "Cannot solve" in result.output:
            raise UsageError(
                f"conda-forge has no {lock.name} {lock.version} that can be installed."
            )
        if result.status:
            raise download_failure("conda-forge's index", result.output, scratch, _SETTINGS)
        return locks.toolchain(lock.name)


def _lock_copy(lock: CondaLock) -> Path:
    return prefix_of(lock).with_name(f"{lock.folder_name}.json")


def _worker(*arguments: str | Path) -> list[str | Path]:
    # A process of its own can be stopped at once, and gives its memory back.
    return [sys.executable, "-IB", "-c", _START_WORKER, *arguments]
