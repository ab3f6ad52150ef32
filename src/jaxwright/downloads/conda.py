"""Installs and locks conda-forge packages, with no conda on the machine."""

import re
import sys
from dataclasses import replace
from pathlib import Path

from jaxwright import PACKAGE
from jaxwright.downloads import offline, pip
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.conda_parts import WHOLE, is_unpacked
from jaxwright.downloads.failures import download_failure
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import write_if_changed

_SETTINGS = ".condarc"
_START_WORKER = (
    f"import sys; sys.path.append({str(PACKAGE.parent)!r}); "
    "from jaxwright.downloads.conda_worker import main; main()"
)


def prefix_of(context: Context, lock: CondaLock) -> Path:
    return context.cache / "toolchains" / lock.folder_name


def is_ready(context: Context, lock: CondaLock, part: str = WHOLE) -> bool:
    return is_unpacked(prefix_of(context, lock), part)


def install_command(context: Context, lock: CondaLock, part: str = WHOLE) -> list[str | Path]:
    channel = [context.offline / offline.CHANNEL] if context.offline else []
    return _worker("install", _lock_copy(context, lock), prefix_of(context, lock), part, *channel)


def install(context: Context, lock: CondaLock, part: str = WHOLE) -> None:
    """Unpack the packages into the cache folder, unless all files of that part are there."""
    if not is_ready(context, lock, part):
        command = install_command(context, lock, part)
        _transfer(context, "Installing", lock, prefix_of(context, lock), command)


def download(context: Context, lock: CondaLock, channel: Path) -> None:
    """Put the package files into a folder that is laid out as a channel."""
    command = _worker("download", _lock_copy(context, lock), channel)
    _transfer(context, "Downloading", lock, channel, command)


def _transfer(
    context: Context, verb: str, lock: CondaLock, folder: Path, command: list[str | Path]
) -> None:
    what = lock.title
    write_if_changed(_lock_copy(context, lock), lock.dumps())
    with context.console.step(f"{verb} {what} from conda-forge") as report:

        def on_line(line: str) -> bool:
            if match := re.fullmatch(r"progress (\d+) (\d+)", line):
                report(int(match[1]), int(match[2]))
            return bool(match)

        result = _with_pip_settings(context).run(command, on_line=on_line)
        if result.status:
            output = result.output or f"py-rattler {result.ending}."
            raise download_failure(context, what, output, folder, _SETTINGS)


def solve(context: Context, lock: CondaLock) -> CondaLock:
    """Return the lock with the packages that its `specs` resolve to today."""
    with context.console.step(f"Solving {' '.join(lock.specs)}"), context.scratch() as scratch:
        write_if_changed(path := scratch / lock.file_name, lock.dumps())
        result = _with_pip_settings(context).run(_worker("solve", path, context.cache / "repodata"))
        if "Cannot solve" in result.output:
            why = result.last_lines(8) if lock.is_made_on_first_use else None
            raise UsageError(f"conda-forge has no {lock.title} that can be installed.", why)
        if result.status:
            what = "conda-forge's index"
            raise download_failure(context, what, result.output, scratch, _SETTINGS)
        return CondaLock.read(path)


def _with_pip_settings(context: Context) -> Context:
    """pip's proxy, certificates and trusted hosts apply, unless .condarc has its own."""
    if context.offline:
        return context
    settings = pip.Settings.of(context)
    variables = settings.for_other_clients(context)
    variables["PIP_TRUSTED_HOST"] = " ".join(settings.trusted_hosts)
    return replace(context, environ={**context.environ, **variables})


def _lock_copy(context: Context, lock: CondaLock) -> Path:
    return context.cache / "toolchains" / f"{lock.folder_name}.json"


def _worker(action: str, lock: Path, *rest: str | Path) -> list[str | Path]:
    # A process of its own can be stopped at once, and gives its memory back.
    return [sys.executable, "-I", "-c", _START_WORKER, action, lock, *rest]
