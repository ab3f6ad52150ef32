"""Runs the smoke checks on a set of wheels, or on an environment as it is."""

import contextlib
import functools
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxwright import process
from jaxwright.console import Console
from jaxwright.errors import UsageError
from jaxwright.files import cache_folder
from jaxwright.redact import redact
from jaxwright.report import Report, Result
from jaxwright.smoke import checks, install
from jaxwright.smoke.subject import CheckFailed, CheckSkipped, Subject, has_gpu
from jaxwright.tools import describe, executable_named
from jaxwright.wheel.identity import Identity
from jaxwright.wheel.kinds import PROJECTS

_INSTALL = "install.resolve"
_ABANDONED_AFTER = 24 * 3600


@dataclass(frozen=True)
class SmokeRequest:
    wheels: tuple[Path, ...]  # With none, `python` is checked as it is.
    python: str | None = None
    device: str = "auto"
    only: tuple[str, ...] = ()


def smoke(console: Console, request: SmokeRequest) -> Report:
    selected = _select(request.only)
    if request.device == "gpu" and not any(name in checks.ON_GPU for name in selected):
        selected.append("gpu.backend")  # Whatever else is left out, a missing GPU must fail.
    wheels = [Identity.of(path) for path in request.wheels]
    python = executable_named(request.python, "--python") if request.python else None
    results: dict[str, Result] = {}

    with _scratch_folder() as scratch:
        if wheels or python is None:
            wanted = install.WheelSet.of(wheels)
            interpreter = wanted.interpreter(console, python)
            on_gpu = request.device != "cpu" and has_gpu()
            try:
                python = install.create(console, wanted, interpreter, scratch, on_gpu=on_gpu)
                detail = f"{len(wheels)} wheel{'s' * (len(wheels) > 1)} installed, with jax"
                results[_INSTALL] = Result(_INSTALL, "pass", detail)
            except CheckFailed as failure:
                python = None
                results[_INSTALL] = Result(_INSTALL, "fail", redact(failure.detail), failure.fix)
        else:
            results[_INSTALL] = Result(_INSTALL, "skip", "the environment is checked as it is")

        if python is None:
            results |= {
                name: Result(name, "skip", "the wheels did not install") for name in selected
            }
        else:
            found = describe(console, python, "jax", *(project.name for project in PROJECTS))
            installed = {name for name, version in found["packages"].items() if version}
            if "jax" not in installed:
                raise UsageError(f"{python} has no jax to check.")
            subject = Subject(console, python, scratch, wheels, installed, request.device)
            results |= _run_checks(console, subject, selected)

    report = Report(tuple(results[name] for name in (_INSTALL, *selected)))
    report.show(console, "smoke")
    return report


def _select(only: Sequence[str]) -> list[str]:
    def matches(name: str, wanted: str) -> bool:
        return wanted in (name, name.partition(".")[0])

    known = [_INSTALL, *checks.CHECKS]
    for wanted in only:
        if not any(matches(name, wanted) for name in known):
            raise UsageError(f"There is no check {wanted!r}.", f"There are: {', '.join(known)}.")
    return [name for name in checks.CHECKS if not only or any(matches(name, w) for w in only)]


def _run_checks(console: Console, subject: Subject, names: Sequence[str]) -> dict[str, Result]:
    results = {}
    with console.step("Checking") as report:

        def run_one(name: str) -> None:
            try:
                results[name] = Result(name, "pass", checks.CHECKS[name](subject))
            except CheckSkipped as skip:
                results[name] = Result(name, "skip", str(skip))
            except CheckFailed as failure:
                results[name] = Result(name, "fail", redact(failure.detail), failure.fix)
            report(len(results), len(names))

        # One at a time on a GPU, which may admit only one process.
        workers = 1 if subject.device != "cpu" and has_gpu() else min(os.cpu_count() or 1, 4)
        process.in_parallel([functools.partial(run_one, name) for name in names], workers)
    return results


@contextlib.contextmanager
def _scratch_folder() -> Iterator[Path]:
    """Beside uv's cache, so that packages are linked from it and not copied."""
    parent = cache_folder() / "smoke"
    parent.mkdir(parents=True, exist_ok=True)
    for folder in parent.iterdir():
        with contextlib.suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > _ABANDONED_AFTER:
                shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        yield Path(scratch)
