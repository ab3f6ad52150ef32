"""Smoke-tests a wheel of kernels, and runs its own tests."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from jaxwright.checks.report import Report
from jaxwright.checks.smoke import kernel_wheels
from jaxwright.checks.smoke.suite import SmokeRequest, run_smoke
from jaxwright.host.context import Context
from jaxwright.pipeline.fetch import Packages
from jaxwright.pipeline.request import TestCommand
from jaxwright.scratch import Environment
from jaxwright.wheel.archive import read_wheel
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.names import installed_name


def smoke(
    context: Context,
    wheel: Path,
    python: Path | None,
    command: TestCommand | None,
    copy_sources: Callable[[Path], Path],
) -> Report:
    context.console.say()
    with context.scratch() as scratch:
        tests = None
        if command:
            folder = copy_sources(scratch / "project")  # Tests write beside themselves.
            _remove_packages(folder, wheel)
            tests = kernel_wheels.Tests(command.words, command.requires, folder)
        request = SmokeRequest(
            (wheel,), str(python) if python else None, tests=tests, are_kernels=True
        )
        return run_smoke(context, request)


def packages(
    context: Context, wheel: Path, python: Path, command: TestCommand | None
) -> Iterator[Packages]:
    """Yield what `smoke` would install, for `fetch`."""
    with context.scratch() as scratch:
        environment = Environment.create(context, python, scratch / "env")
        tests = kernel_wheels.Tests(command.words, command.requires, scratch) if command else None
        for end in kernel_wheels.ENDS:
            exact = kernel_wheels.resolve(
                environment, [WheelInfo.of(wheel)], tests, end, on_gpu=False
            )
            yield f"the {end} JAX for --smoke", python, ["--no-deps", *exact.values()]


def _remove_packages(folder: Path, wheel: Path) -> None:
    """Or the tests could import the sources, and not the wheel."""
    tops = {installed_name(name).partition("/")[0] for name in read_wheel(wheel).payload()}
    for parent in (folder, folder / "src", folder / "python"):
        for path in (parent / top for top in tops - {"test", "tests"}):
            if (path / "__init__.py").is_file():
                shutil.rmtree(path)
            elif path.is_file():
                path.unlink()
