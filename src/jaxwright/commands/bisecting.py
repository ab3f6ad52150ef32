"""`bisect`: turns its flags into a request."""

import shlex
from pathlib import Path

from jaxwright import cuda
from jaxwright.bisect import command
from jaxwright.bisect.findings import Findings
from jaxwright.bisect.request import BisectRequest, requirement_line, version_of
from jaxwright.commands.session import session
from jaxwright.errors import UsageError
from jaxwright.host.abi import Python
from jaxwright.request import fields
from jaxwright.request.flags import BisectFlags


def bisect(flags: BisectFlags) -> Findings:
    request = BisectRequest(
        command=_words(flags.command),
        good=version_of(flags.good, "--good"),
        bad=version_of(flags.bad, "--bad"),
        requires=tuple(map(requirement_line, filter(None, fields.listed(flags.requires)))),
        measure=flags.measure or "",
        match=flags.match or "",
        every_release=bool(flags.every_release),
        timeout=None if flags.timeout is None else _number("--timeout", flags.timeout),
        python=_python(flags.python_version),
        cuda_major=_cuda_major(flags),
        jax_source=_path("--jax_source", flags.jax_source),
        workaround_seconds=_number("--workaround_seconds", flags.workaround_seconds),
        max_disk_gb=_number("--max_disk_gb", flags.max_disk_gb),
        json=_path("--json", flags.json),
        report=_path("--report", flags.report),
    )
    with session("bisect", flags) as context:
        return command.bisect(context, request)


def _words(given: fields.Words) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(given) if isinstance(given, str) else map(str, given or ()))
    except ValueError as error:
        raise UsageError(f"The command cannot be split into words: {error}.") from None


def _number(flag: str, given: float | str) -> float:
    try:
        return float(given)
    except ValueError:
        raise UsageError(f"{flag} takes a number, not {given!r}.") from None


def _python(given: str | None) -> Python | None:
    if given and not Python.parse(given):
        raise UsageError(f"--python_version={given} is not a version of Python, such as 3.12.")
    return Python.parse(given or "")


def _cuda_major(flags: BisectFlags) -> int | None:
    major = str(flags.cuda_major_version or cuda.DEFAULT_MAJOR)
    if major not in map(str, cuda.MAJORS):
        raise UsageError(f"--cuda_major_version takes 12 or 13, not {major}.")
    is_on = bool(flags.cuda_major_version) if flags.enable_cuda is None else flags.enable_cuda
    return int(major) if is_on else None


def _path(flag: str, given: fields.PathLike | None) -> Path | None:
    return None if given is None else fields.path(flag, given)
