"""The list of the doctor's checks, and the running of them."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from jaxwright.checks.doctor import cache, driver, files, flags, packages, runtime
from jaxwright.checks.doctor.context import DoctorContext
from jaxwright.checks.doctor.cuda_libraries import CudaLibraries
from jaxwright.checks.inspection import scratch
from jaxwright.checks.inspection.installation import has_gpu, installation_of
from jaxwright.checks.inspection.scheduler import Check, run_checks, select
from jaxwright.checks.report import Report
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import executable_named


@dataclass(frozen=True)
class DoctorRequest:
    python: str | None = None  # By default, the one on PATH.
    cache: str | None = None
    only: tuple[str, ...] = ()


def run_doctor(context: Context, request: DoctorRequest) -> Report:
    python = _python(request.python)
    installation = installation_of(context, python)
    if not any(package.name == "jax" or package.project for package in installation.of_jax):
        raise UsageError(
            f"{python} has no JAX.", "Name the Python that has: jaxwright doctor --python PATH"
        )
    cache = request.cache or os.environ.get("JAX_COMPILATION_CACHE_DIR", "")
    with scratch.folder(context) as folder:
        doctor = DoctorContext(context, installation, folder, cache)
        checks = select(catalogue(doctor), request.only)
        context.console.say(f"Looking at {python}, Python {installation.python_version}")
        report = Report(tuple(run_checks(context, doctor, checks)))
    report.show(context, "doctor")
    return report


def catalogue(doctor: DoctorContext) -> list[Check[DoctorContext]]:
    """Metadata comes first: with wheels that do not match, every later failure would mislead."""
    matched = ("packages.versions", "packages.cuda_majors")
    imports, cuda = ("runtime.import",), CudaLibraries(doctor)
    on_gpu = ("cuda.libraries", "cuda.cudnn", "cuda.compiler", "cuda.driver", "cuda.architecture")
    return [
        Check("packages.versions", packages.versions, (), "cpu"),
        Check("packages.cuda_majors", packages.cuda_majors, (), "cpu"),
        Check("packages.requirements", packages.requirements),
        Check("packages.files", files.recorded),
        Check("packages.strays", files.strays),
        Check("runtime.import", runtime.imports, matched, "cpu"),
        Check("plugin.discovery", runtime.discovery, imports, "cpu"),
        Check("plugin.api_version", runtime.api_version, imports, "cpu"),
        Check("runtime.backend", runtime.backend, imports, "cpu"),
        Check("runtime.settings", runtime.settings, ("plugin.discovery",), "cpu"),
        Check("cuda.libraries", lambda _: cuda.libraries(), matched, "cuda"),
        Check("cuda.cudnn", lambda _: cuda.cudnn(), matched, "cuda"),
        Check("cuda.compiler", lambda _: cuda.compiler(), (*matched, "plugin.discovery"), "cuda"),
        Check("cuda.driver", driver.driver, matched, "cuda"),
        Check("cuda.architecture", driver.architecture, matched, "cuda"),
        Check("gpu.backend", runtime.gpu_backend, (*imports, *on_gpu), "gpu"),
        Check("flags.xla", flags.check, ("runtime.backend",), "gpu" if has_gpu() else ""),
        Check("cache.folder", cache.folder),
        Check("cache.entries", cache.entries),
    ]


def _python(named: str | None) -> Path:
    if named is not None:
        return executable_named(named, "--python")
    if not (found := shutil.which("python") or shutil.which("python3")):
        raise UsageError("There is no python on PATH.", "Name one: jaxwright doctor --python PATH")
    return Path(found).absolute()
