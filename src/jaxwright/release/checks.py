"""The checks that a release must pass, beside the audit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from jaxwright.checks.report import CheckResult, Report
from jaxwright.checks.smoke.suite import SmokeRequest, run_smoke
from jaxwright.downloads import emulator
from jaxwright.errors import UsageError
from jaxwright.host import pythons
from jaxwright.host.context import Context
from jaxwright.jax_wheels.plan import JaxPlan, SetPlan
from jaxwright.pipeline.built import Built, BuiltWheel
from jaxwright.pipeline.plan import WheelKey
from jaxwright.pipeline.request import TestCommand
from jaxwright.release import gate
from jaxwright.wheel.contents import Contents
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.names import module_of


def smoke_python(context: Context, plan: JaxPlan, one: SetPlan, device: str) -> Path | str:
    """Return the Python to smoke-test a set with, or why there is to be no test."""
    if not (one.machine.runs_here and plan.smoke):
        why = "--nosmoke" if one.machine.runs_here else f"the wheels are for {one.machine.title}"
        if device == "gpu":
            raise UsageError(f"--device=gpu cannot be met: {one.label} would not be run ({why}).")
        return f"audited but not run: {why}"
    if one.machine.is_emulated and device == "gpu":
        raise UsageError(
            f"--device=gpu cannot be met: {one.label} would run under an emulator, with no GPU.",
            "Release with --device=auto. Then run `smoke --device=gpu` on an Arm machine.",
        )
    return _python_for(context, plan, one)


def _python_for(context: Context, plan: JaxPlan, one: SetPlan) -> Path:
    if one.machine.is_emulated:
        return emulator.python(context, plan.locks, one.python)
    if found := pythons.find(context, one.python, plan.tools):
        return found.executable
    raise UsageError(
        f"There is no Python {one.python} here to test its wheels with.",
        f"Put python{one.python} on PATH. --nosmoke releases wheels that were never run.",
    )


def smoke(
    context: Context,
    one: SetPlan,
    wheels: Mapping[WheelKey, BuiltWheel],
    python: Path | str,
    device: str,
) -> list[CheckResult]:
    """`python` is what `smoke_python` returned."""
    if isinstance(python, str):
        return [CheckResult(f"{one.label}.smoke", "skip", python)]
    context.console.say(f"Checking {one.label}:")
    paths = tuple(wheels[recipe.key].output.path for recipe in one.wheels)
    report = run_smoke(context, SmokeRequest(paths, str(python), device))
    return [replace(result, id=f"{one.label}.{result.id}") for result in report.checks]


def own_tests(
    context: Context,
    plan: JaxPlan,
    one: SetPlan,
    wheels: Mapping[WheelKey, BuiltWheel],
    command: TestCommand,
    device: str,
) -> list[CheckResult]:
    """They run even with --nosmoke, which is about our checks."""
    result = CheckResult("tests", "skip", f"the wheels are for {one.machine.title}")
    if one.machine.runs_here:
        paths = [wheels[recipe.key].output.path for recipe in one.wheels]
        result = gate.run(context, paths, _python_for(context, plan, one), command, device)
    report = Report((replace(result, id=f"{one.label}.tests"),))
    report.show(context, "your tests")
    return list(report.checks)


def reproducible(context: Context, first: Built, second: Built) -> list[CheckResult]:
    results = []
    for key, wheel in first.wheels.items():
        parts = [module_of(key.name), key.python.abi if key.python else "", key.machine]
        check = f"reproducible.{'-'.join(filter(None, parts))}"
        again = second.wheels[key]
        if wheel.output.sha256 == again.output.sha256:
            results.append(
                CheckResult(check, "pass", "a second build with no caches gave the same bytes")
            )
            continue
        names = ", ".join(_differing(wheel.output.path, again.output.path)) or "the zip headers"
        fix = "Look for a date, a path or a random value in them."
        results.append(CheckResult(check, "fail", f"these differ in a second build: {names}", fix))
    Report(tuple(results)).show(context, "reproducible")
    return results


def _differing(*paths: Path) -> Sequence[str]:
    wheels, listings = [WheelInfo.of(path) for path in paths], []
    for wheel in wheels:
        # Under one version, or the fingerprint would make more members differ than do.
        members = Contents.of(wheel.archive).stamped(wheels[0].version)
        listings.append({(member.name, member.mode, member.digest) for member in members})
    return sorted({name for name, _, _ in listings[0] ^ listings[1]})
