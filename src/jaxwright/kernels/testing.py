"""Smoke-tests a wheel of kernels, and runs its own tests."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from jaxwright.checks.report import Report
from jaxwright.checks.smoke import kernel_wheels
from jaxwright.checks.smoke.suite import SmokeRequest, run_smoke
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.host.context import Context
from jaxwright.kernels import diagnostics
from jaxwright.kernels.source_tree import SourceTree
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
    sources: SourceTree,
    gcc: CondaLock,
) -> Report:
    context.console.say()
    with context.scratch() as scratch:
        tests = None
        if command:
            folder = sources.copy_to(scratch / "project")  # Tests write beside themselves.
            remove_shipped(scratch / "project", folder, wheel)
            tests = kernel_wheels.Tests(command.words, command.requires, folder)
        variables = diagnostics.variables(context, gcc, WheelInfo.of(wheel).version)
        request = SmokeRequest(
            (wheel,),
            str(python) if python else None,
            only=kernel_wheels.ENDS,
            tests=tests,
            are_kernels=True,
            sanitizer_variables=variables,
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


def remove_shipped(copy: Path, project: Path, wheel: Path) -> None:
    """Delete the wheel's modules wherever they lie in `copy`, so that tests import the wheel's."""
    names = [installed_name(name) for name in read_wheel(wheel).payload()]
    modules: dict[str, list[str]] = {}
    for name in (name for name in names if name.endswith(".py")):
        modules.setdefault(name.partition("/")[0], []).append(name)
    for parent, folders, files in os.walk(copy):
        # A folder of tests may mirror the package's names.
        folders[:] = [name for name in folders if name not in (".git", "test", "tests")]
        for top in modules.keys() & {*folders, *files}:
            path = Path(parent, top)
            is_shipped = any(Path(parent, name).is_file() for name in modules[top])
            if not is_shipped or project.is_relative_to(path):
                continue
            if path.is_symlink() or path.is_file():
                path.unlink()
            else:
                shutil.rmtree(path)
