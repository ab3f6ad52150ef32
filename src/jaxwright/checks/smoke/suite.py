"""Runs the smoke checks on a set of wheels, or on an environment as it is."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from pathlib import Path

from jaxwright import scratch
from jaxwright.checks.inspection.fix_commands import results_of
from jaxwright.checks.inspection.installation import Installation, installation_of
from jaxwright.checks.inspection.prober import seconds_in
from jaxwright.checks.inspection.scheduler import Check, Outcome, matches, run_checks, select
from jaxwright.checks.report import CheckFailed, CheckResult, Report
from jaxwright.checks.smoke import install, kernel_wheels, nightly
from jaxwright.checks.smoke.catalogue import catalogue, device_group
from jaxwright.checks.smoke.context import (
    SmokeContext,
    lack_of_gpu,
    prober_for,
    users_flags,
    without_settings,
)
from jaxwright.downloads import emulator
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.host.files import executable_named
from jaxwright.host.redact import redact
from jaxwright.wheel.info import WheelInfo

DEFAULT_TIMEOUT = 180

_INSTALL = "install.resolve"
_OF_JAX_ALONE = ("cache", "export")
_EMULATED = CheckResult(
    "emulator", "pass", "These checks ran under QEMU's emulation of aarch64, not on an Arm machine."
)


@frozen
class SmokeRequest:
    wheels: tuple[Path, ...]  # With none, `python` is checked as it is.
    python: str | None = None
    device: str = "auto"  # Or cpu, gpu, or the name of a plugin's platform.
    only: tuple[str, ...] = ()
    timeout: str | float | None = None
    tests: kernel_wheels.Tests | None = None
    are_kernels: bool = False  # Whatever their metadata says.
    #: What a Python needs in order to load a sanitized wheel, in the checks of kernel wheels.
    sanitizer_variables: Mapping[str, str] = field(default_factory=dict)


def run_smoke(context: Context, request: SmokeRequest) -> Report:
    return on_each_machine(context, request, _on_one_machine)


def on_each_machine(
    context: Context, request: SmokeRequest, run: Callable[[Context, SmokeRequest], Report]
) -> Report:
    """Where the wheels are for both processors, each id starts with the processor's name."""
    groups = install.by_machine([*map(WheelInfo.of, request.wheels)])
    if request.python or len(groups) == 1:
        return run(context, request)
    results: list[CheckResult] = []
    for machine, wheels in groups.items():
        context.console.say(f"\nChecking the wheels for {machine.title}:")
        report = run(context, replace(request, wheels=tuple(w.archive.path for w in wheels)))
        results += (replace(check, id=f"{machine.name}.{check.id}") for check in report.checks)
    return Report(tuple(results))


def _on_one_machine(context: Context, request: SmokeRequest) -> Report:
    device = "gpu" if request.device == "cuda" else request.device
    if not re.fullmatch(r"\w[\w.-]*", device):
        raise UsageError(f"--device={device} is not auto, cpu, gpu or the name of a platform.")
    selected = _select(request.only, device)
    users_flags(context)  # Refused now, not after the install.
    wheels = [WheelInfo.of(path) for path in request.wheels]
    python = executable_named(request.python, "--python") if request.python else None
    machine = emulator.machine_of(python) if python else next(iter(install.by_machine(wheels)))
    slowdown = emulator.SLOWDOWN if machine.is_emulated else 1
    timeout = seconds_in(request.timeout, DEFAULT_TIMEOUT * slowdown)
    # Beside a jaxlib they are for that one, whatever else they claim.
    is_of_jax = any(wheel.project or wheel.name == "jax" for wheel in wheels)
    kernels = [] if is_of_jax else list(filter(kernel_wheels.is_kernel_wheel, wheels))
    kernels = wheels if request.are_kernels else kernels
    if not kernels and (request.tests or any(map(_is_for_kernels, request.only))):
        raise UsageError("--test_command, `oldest` and `newest` are for kernel wheels alone.")
    has_more = not kernels or any(wheel.is_plugin for wheel in wheels)
    # The other checks run on the newest JAX.
    is_newest_wanted = request.tests or not has_more or any(map(_is_for_kernels, request.only))
    ends = kernel_wheels.ENDS[: 2 if is_newest_wanted else 1] if kernels else ()
    on_range = [c for c in kernel_wheels.catalogue(ends) if matches(c.id, request.only or ends)]
    if not (has_more or device in ("auto", "cpu", "gpu")):
        raise UsageError(f"No plugin has the platform {device!r}.", "Use auto, cpu or gpu.")
    if not (has_more or on_range):
        raise UsageError("For a kernel wheel, --only takes `oldest`, `newest` and their checks.")

    results = [_EMULATED] * machine.is_emulated
    if machine.is_emulated and len(kernels) == len(wheels) > 0 and has_more and not request.only:
        selected = [check for check in selected if not matches(check.id, _OF_JAX_ALONE)]
        why = "The emulator is slow, and these checks would test only the official JAX."
        results += (CheckResult(group, "skip", why) for group in _OF_JAX_ALONE)
    with scratch.folder(context) as folder:
        if has_more and not (request.only and all(map(_is_for_kernels, request.only))):
            results += _on_one_jax(context, wheels, python, device, selected, timeout, folder)
        if on_range:
            install.by_name(wheels)  # Refuses two of one name.
            interpreter = install.interpreter_for(context, wheels, python)
            beside = [wheel for wheel in wheels if wheel in kernels or not wheel.is_plugin]
            under_test = kernel_wheels.Range(
                context,
                beside,
                interpreter,
                folder,
                device,
                timeout,
                request.tests,
                request.sanitizer_variables,
            )
            for id, outcome in run_checks(context, under_test, on_range).items():
                results.append(CheckResult.of(id, functools.partial(_raising, outcome)))
    report = Report(tuple(results))
    report.show(context, "smoke")
    return report


def _on_one_jax(
    context: Context,
    wheels: Sequence[WheelInfo],
    python: Path | None,
    device: str,
    selected: Sequence[Check[SmokeContext]],
    timeout: float,
    folder: Path,
) -> list[CheckResult]:
    if wheels or python is None:
        python, installed = _install(context, wheels, python, device, folder)
    else:
        installed = CheckResult(_INSTALL, "skip", "The environment is checked as it is.")
    if python is None:
        return [
            installed,
            *(CheckResult(c.id, "skip", "The wheels did not install.") for c in selected),
        ]
    plain = without_settings(context)
    installation = installation_of(plain, python, timeout)
    _require_checkable(installation, device)
    prober = prober_for(plain, installation, folder, timeout)
    smoke = SmokeContext(prober, installation, wheels, device, {c.id for c in selected})
    results = results_of(installation, context.environ, run_checks(context, smoke, selected))
    # A command would be for an environment that is about to be deleted.
    return [installed, *(replace(r, fix="") if str(folder) in r.fix else r for r in results)]


def _raising(outcome: Outcome) -> str:
    if isinstance(outcome, str):
        return outcome
    raise outcome


def _is_for_kernels(id: str) -> bool:
    return matches(id, kernel_wheels.ENDS)


def _select(only: Sequence[str], device: str) -> list[Check[SmokeContext]]:
    if only and device not in ("auto", "cpu"):
        only = [*only, f"{device_group(device)}.backend"]  # A missing device must always fail.
    of_kernels = (check.id for check in kernel_wheels.catalogue(kernel_wheels.ENDS))
    return select(catalogue(device), only, _INSTALL, *of_kernels)


def _install(
    context: Context, wheels: Sequence[WheelInfo], python: Path | None, device: str, folder: Path
) -> tuple[Path | None, CheckResult]:
    interpreter = install.interpreter_for(context, wheels, python)
    wanted = install.WheelSet.of([*wheels, *nightly.companions(context, wheels, interpreter)])
    on_gpu = device in ("auto", "gpu") and not lack_of_gpu(context, interpreter)
    try:
        python = install.create(context, wanted, interpreter, folder, on_gpu=on_gpu)
    except CheckFailed as failure:
        return None, CheckResult(_INSTALL, "fail", redact(failure.detail), failure.fix)
    count = f"{len(wheels)} wheel{'s' * (len(wheels) > 1)}"
    return python, CheckResult(_INSTALL, "pass", f"Installed {count}, with jax.")


def _require_checkable(installation: Installation, device: str) -> None:
    if "jax" not in installation.packages:
        raise UsageError(f"{installation.python} has no jax to check.")
    names = ["auto", "cpu", "gpu", *(plugin.platform for plugin in installation.named_plugins)]
    # Only its code can say which platform a plugin from elsewhere registers.
    described = {plugin.package for plugin in installation.named_plugins}
    described |= {kernels.package for kernels in installation.kernels}
    others = [p for p in installation.of_jax if p.is_plugin and not p.project]
    if device not in names and described.issuperset(others):
        raise UsageError(
            f"No plugin has the platform {device!r}.", f"Set --device to {', '.join(names)}."
        )
