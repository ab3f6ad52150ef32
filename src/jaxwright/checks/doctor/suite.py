"""The list of the doctor's checks, and the running of them."""

import shutil
from pathlib import Path

from jaxwright import scratch
from jaxwright.checks.doctor import (
    cache,
    driver,
    files,
    flags,
    imports,
    packages,
    repair,
    runtime,
    shadows,
)
from jaxwright.checks.doctor.context import DoctorContext
from jaxwright.checks.doctor.cuda_libraries import CudaLibraries
from jaxwright.checks.doctor.loading import Loading
from jaxwright.checks.doctor.session import Session
from jaxwright.checks.inspection.bytecode import bytecode_option
from jaxwright.checks.inspection.fix_commands import results_of
from jaxwright.checks.inspection.installation import installation_of
from jaxwright.checks.inspection.prober import TimedOut, seconds_in
from jaxwright.checks.inspection.scheduler import Check, run_checks, select
from jaxwright.checks.report import CheckSkipped, Report
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.host.files import executable_named

DEFAULT_TIMEOUT = 60

_NEXT_STEP = """The install works. If a new JAX broke your program, this finds the release:
  jaxwright bisect -- python your_program.py"""


@frozen
class DoctorRequest:
    python: str | None = None  # By default, the one on PATH.
    cache: str | None = None
    only: tuple[str, ...] = ()
    timeout: str | float | None = None
    modules: tuple[str, ...] = ()


class _UnfinishedReport(Report):
    """A check ran out of time. That is no fault found, and no pass either."""

    @property
    def exit_status(self) -> int:
        return 1

    def totals(self) -> str:
        return f"{super().totals()}. Some were not judged in time, so this is not a pass"


def run_doctor(context: Context, request: DoctorRequest) -> Report:
    timeout, python = seconds_in(request.timeout, DEFAULT_TIMEOUT), _python(context, request.python)
    if odd := [m for m in request.modules if not all(map(str.isidentifier, m.split(".")))]:
        raise UsageError(f"--module={odd[0]} is not the name of a module, such as flax.nnx.")
    installation = installation_of(context, python, timeout)
    if not any(package.is_jax_own for package in installation.of_jax):
        raise UsageError(
            f"{python} has no JAX.", "Name the Python that has: jaxwright doctor --python PATH"
        )
    hiding = shadows.find(installation, context.environ, packages.count_faults)
    installation = hiding.installation
    cache = request.cache or context.environ.get("JAX_COMPILATION_CACHE_DIR", "")
    with scratch.folder(context) as folder:
        command: list[str | Path] = [python, bytecode_option(context, installation, folder)]
        session = Session(context, installation, command, folder, timeout, hiding.script)
        doctor = DoctorContext(session, hiding.findings, cache, request.only, request.modules)
        checks = select(catalogue(doctor), request.only)
        context.console.say(f"Looking at {python}, Python {installation.python_version}")
        outcomes = repair.with_tried_fix(doctor, run_checks(context, doctor, checks))
    late = {id: found for id, found in outcomes.items() if isinstance(found, TimedOut)}
    outcomes |= {id: CheckSkipped(f"This was not judged. {found}") for id, found in late.items()}
    results = tuple(results_of(installation, context.environ, outcomes))
    report = _UnfinishedReport(results) if late else Report(results)
    report.show(context, "doctor")
    if not (report.exit_status or request.only):
        context.console.say(_NEXT_STEP)
    return report


def catalogue(doctor: DoctorContext) -> list[Check[DoctorContext]]:
    """In the order in which fixes are run. With wheels that do not match, failures mislead."""
    matched = ("packages.versions", "packages.cuda_majors")
    loading, started = Loading(doctor), ("runtime.import", "plugin.discovery")
    cuda = CudaLibraries(doctor, loading)
    on_gpu = ("cuda.libraries", "cuda.cudnn", "cuda.compiler", "cuda.driver", "cuda.architecture")
    return [
        Check("packages.strays", files.strays),
        Check("packages.versions", packages.versions, (), "session"),
        Check("packages.cuda_majors", packages.cuda_majors, (), "session"),
        Check("packages.requirements", packages.requirements),
        Check("packages.files", files.recorded),
        Check("runtime.import", runtime.imports, matched, "session"),
        Check("plugin.discovery", lambda _: runtime.discovery(loading), matched, "loading"),
        Check("plugin.api_version", lambda _: runtime.api_version(loading), started, "loading"),
        Check("flags.xla", flags.check, matched, "session"),
        Check("runtime.backend", runtime.backend, started, "session"),
        Check("runtime.settings", runtime.settings, (*started, "runtime.backend"), "session"),
        Check("imports.modules", imports.check, (*started, "runtime.backend"), "session"),
        Check("cuda.libraries", lambda _: cuda.libraries(), matched, "loading"),
        Check("cuda.cudnn", lambda _: cuda.cudnn(), matched, "loading"),
        Check(
            "cuda.compiler", lambda _: cuda.compiler(), (*matched, "plugin.discovery"), "loading"
        ),
        Check("cuda.driver", driver.driver, matched, "driver"),
        Check("cuda.architecture", driver.architecture, matched, "driver"),
        # A GPU may admit only one process, so this waits for the session.
        Check("gpu.backend", runtime.gpu_backend, (*started, *on_gpu), "session"),
        Check("cache.folder", cache.folder),
        Check("cache.entries", cache.entries),
    ]


def _python(context: Context, named: str | None) -> Path:
    if named is not None:
        return executable_named(named, "--python")
    path = context.environ.get("PATH")
    if not (found := shutil.which("python", path=path) or shutil.which("python3", path=path)):
        raise UsageError("There is no python on PATH.", "Name one: jaxwright doctor --python PATH")
    return Path(found).absolute()
