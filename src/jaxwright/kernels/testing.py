"""Checks the wheels that `kernels` has made."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from jaxwright.checks.report import ChecksFailedError, Report
from jaxwright.downloads import conda_pins
from jaxwright.host.context import Context
from jaxwright.jax_wheels.plan import KernelsWheel, Plan, ProjectWheel, WheelKey
from jaxwright.kernels.project.source import copy_folder
from jaxwright.wheel.archive import read_wheel
from jaxwright.wheel.names import installed_name


def check(context: Context, plan: Plan, paths: Mapping[WheelKey, Path]) -> Report | None:
    """A project's wheels are always audited. Raises ChecksFailedError."""
    reports = []
    if plan.facts.project:
        from jaxwright.checks.audit.suite import run_audit  # Most builds do without.

        reports.append(run_audit(context, [*dict.fromkeys(paths.values())], {}, brief=True))
    for key, recipe in plan.recipes.items() if plan.request.smoke else ():
        assert isinstance(recipe, KernelsWheel | ProjectWheel)
        if not (reports and reports[0].exit_status):
            reports.append(_smoke(context, plan, recipe, paths[key]))
    report = Report(tuple(result for one in reports for result in one.checks))
    if report.exit_status:
        raise ChecksFailedError(report)
    return report if reports else None


def _smoke(
    context: Context, plan: Plan, recipe: KernelsWheel | ProjectWheel, wheel: Path
) -> Report:
    from jaxwright.checks.smoke.kernel_wheels import Tests
    from jaxwright.checks.smoke.suite import SmokeRequest, run_smoke

    request, tests, python = plan.request, None, None
    context.console.say()
    if isinstance(recipe, ProjectWheel):
        context.console.say(f"{recipe.build.title}:")
        python = str(conda_pins.program_of(context, recipe.build.interpreter))
    with context.scratch() as scratch:
        if request.test_command:
            # In a copy, since tests write beside themselves.
            if isinstance(recipe, ProjectWheel):
                folder = recipe.build.source.copy_to(context, scratch / "project")
            else:
                outputs = [request.output_path, context.cache]
                folder = copy_folder(recipe.request.folder, scratch / "project", outputs)
            _remove_packages(folder, wheel)
            tests = Tests(request.test_command, request.test_requires, folder)
        return run_smoke(context, SmokeRequest((wheel,), python, tests=tests, are_kernels=True))


def _remove_packages(folder: Path, wheel: Path) -> None:
    """Or the tests could import the sources, and not the wheel."""
    tops = {installed_name(name).partition("/")[0] for name in read_wheel(wheel).payload()}
    for parent in (folder, folder / "src", folder / "python"):
        for path in (parent / top for top in tops - {"test", "tests"}):
            if (path / "__init__.py").is_file():
                shutil.rmtree(path)
            elif path.is_file():
                path.unlink()
