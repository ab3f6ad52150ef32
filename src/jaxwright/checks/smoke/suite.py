"""Runs the smoke checks on a set of wheels, or on an environment as it is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jaxwright.checks.inspection import scratch
from jaxwright.checks.inspection.fix_commands import results_of
from jaxwright.checks.inspection.installation import Installation, installation_of
from jaxwright.checks.inspection.prober import seconds_in
from jaxwright.checks.inspection.scheduler import Check, run_checks, select
from jaxwright.checks.report import CheckFailed, Report, Result
from jaxwright.checks.smoke import install, nightly
from jaxwright.checks.smoke.catalogue import catalogue, device_group
from jaxwright.checks.smoke.context import (
    SmokeContext,
    lack_of_gpu,
    prober_for,
    users_flags,
    without_settings,
)
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import executable_named
from jaxwright.host.redact import redact
from jaxwright.wheel.info import WheelInfo

DEFAULT_TIMEOUT = 180

_INSTALL = "install.resolve"


@dataclass(frozen=True)
class SmokeRequest:
    wheels: tuple[Path, ...]  # With none, `python` is checked as it is.
    python: str | None = None
    device: str = "auto"  # Or cpu, gpu, or the name of a plugin's platform.
    only: tuple[str, ...] = ()
    timeout: str | float | None = None


def run_smoke(context: Context, request: SmokeRequest) -> Report:
    device = "gpu" if request.device == "cuda" else request.device
    if not re.fullmatch(r"\w[\w.-]*", device):
        raise UsageError(f"--device={device} is not auto, cpu, gpu or the name of a platform.")
    selected = _select(request.only, device)
    timeout = seconds_in(request.timeout, DEFAULT_TIMEOUT)
    users_flags(context)  # Refused now, not after the install.
    wheels = [WheelInfo.of(path) for path in request.wheels]
    python = executable_named(request.python, "--python") if request.python else None

    with scratch.folder(context) as folder:
        if wheels or python is None:
            python, installed = _install(context, wheels, python, device, folder)
        else:
            installed = Result(_INSTALL, "skip", "the environment is checked as it is")
        if python is None:
            results = [Result(check.id, "skip", "the wheels did not install") for check in selected]
        else:
            plain = without_settings(context)
            installation = installation_of(plain, python, timeout)
            _require_checkable(installation, device)
            prober = prober_for(plain, installation, folder, timeout)
            smoke = SmokeContext(prober, installation, wheels, device, {c.id for c in selected})
            results = results_of(
                installation, context.environ, run_checks(context, smoke, selected)
            )
            # A command would be for an environment that is about to be deleted.
            results = [replace(r, fix="") if str(folder) in r.fix else r for r in results]

    report = Report((installed, *results))
    report.show(context, "smoke")
    return report


def _select(only: Sequence[str], device: str) -> list[Check[SmokeContext]]:
    if only and device not in ("auto", "cpu"):
        only = [*only, f"{device_group(device)}.backend"]  # A missing device must always fail.
    return select(catalogue(device), only, _INSTALL)


def _install(
    context: Context, wheels: Sequence[WheelInfo], python: Path | None, device: str, folder: Path
) -> tuple[Path | None, Result]:
    interpreter = install.interpreter_for(context, wheels, python)
    wanted = install.WheelSet.of([*wheels, *nightly.companions(context, wheels, interpreter)])
    on_gpu = device in ("auto", "gpu") and not lack_of_gpu(context)
    try:
        python = install.create(context, wanted, interpreter, folder, on_gpu=on_gpu)
    except CheckFailed as failure:
        return None, Result(_INSTALL, "fail", redact(failure.detail), failure.fix)
    count = f"{len(wheels)} wheel{'s' * (len(wheels) > 1)}"
    return python, Result(_INSTALL, "pass", f"{count} installed, with jax")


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
            f"No plugin has the platform {device!r}.", f"--device: {', '.join(names)}."
        )
