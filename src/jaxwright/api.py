"""jaxwright for programs. Each function is a command, and its keywords are that command's flags.

    from jaxwright import api

    result = api.build(enable_cuda=True, output_path="dist")
    report = api.smoke([wheel.path for wheel in result.wheels])

Nothing is printed unless you pass `quiet=False` or `verbose=True`. No call changes the process's
state, so calls may overlap on several threads. Every failure is a `JaxwrightError`.
"""

# Each command is imported when it is called: `clean` runs before any package is installed, and a
# build that has nothing to do is mostly imports.
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from jaxwright.checks.report import CheckResult as Result
from jaxwright.checks.report import ChecksFailedError, Report
from jaxwright.commands.results import BuildResult, Plan, PlannedWheel, Wheel
from jaxwright.commands.session import command
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.request import flags as all_flags

if TYPE_CHECKING:
    from jaxwright.bisect.findings import Findings
    from jaxwright.commands.cleaning import CacheItem

__all__ = [
    "BuildResult",
    "ChecksFailedError",
    "JaxwrightError",
    "Plan",
    "PlannedWheel",
    "Report",
    "Result",
    "UsageError",
    "Wheel",
    "audit",
    "bisect",
    "build",
    "clean",
    "configure",
    "doctor",
    "fetch",
    "init",
    "kernels",
    "lock",
    "patch",
    "plan",
    "plugin",
    "release",
    "smoke",
    "yank",
]


@command(all_flags.BuildFlags)
def plan(flags: all_flags.BuildFlags) -> Plan:
    """Say what `build` would do with the same keywords, and change nothing."""
    from jaxwright.commands import making

    return making.plan(flags)


@command(all_flags.BuildFlags)
def build(flags: all_flags.BuildFlags) -> BuildResult:
    """Make jaxlib, its CUDA wheels or `jax-cache`. A failed `smoke` raises `ChecksFailedError`."""
    from jaxwright.commands import making

    return making.make("build", flags)


@command(all_flags.KernelsFlags)
def kernels(flags: all_flags.KernelsFlags) -> BuildResult:
    """Make wheels of XLA FFI kernels for stock JAX: of a project, its sdist or a folder."""
    from jaxwright.commands import making

    return making.make("kernels", flags)


@command(all_flags.PluginFlags)
def plugin(flags: all_flags.PluginFlags) -> BuildResult:
    """Make a `jax_plugins` wheel of a PJRT library."""
    from jaxwright.commands import making

    return making.make("plugin", flags)


@command(all_flags.ReleaseFlags)
def release(flags: all_flags.ReleaseFlags) -> BuildResult:
    """Build, audit and smoke-test. A failed check raises `ChecksFailedError`."""
    from jaxwright.commands import making

    return making.release(flags)


@command(all_flags.SmokeFlags)
def smoke(flags: all_flags.SmokeFlags) -> Report:
    """Install wheels into a new environment, and check them. A failed check is in the report."""
    from jaxwright.commands import checking

    return checking.smoke(flags)


@command(all_flags.AuditFlags)
def audit(flags: all_flags.AuditFlags) -> Report:
    """Check any wheels without running their code. A failed check is in the report."""
    from jaxwright.commands import checking

    return checking.audit(flags)


@command(all_flags.DoctorFlags)
def doctor(flags: all_flags.DoctorFlags) -> Report:
    """Say why an installed JAX is broken, and how to mend it. A failed check is in the report."""
    from jaxwright.commands import checking

    return checking.doctor(flags)


@command(all_flags.BisectFlags)
def bisect(flags: all_flags.BisectFlags) -> "Findings":
    """Find the JAX release that broke a command, what is at fault, and a way past it."""
    from jaxwright.commands import bisecting

    return bisecting.bisect(flags)


@command(all_flags.ConfigureFlags)
def configure(flags: all_flags.ConfigureFlags) -> Path:
    """Set a Bazel project up to load our rules, and return the rc file that does it."""
    from jaxwright.commands import setting_up

    return setting_up.configure(flags)


@command(all_flags.LockFlags)
def lock(flags: all_flags.LockFlags) -> list[Path]:
    """Pin a JAX release or nightly, or Bazel and the compilers, and return the lock files."""
    from jaxwright.commands import setting_up

    return setting_up.lock(flags)


@command(all_flags.CleanFlags)
def clean(flags: all_flags.CleanFlags) -> "list[CacheItem]":
    """Stop our Bazel servers, remove what is unused, and list what the cache folder held."""
    from jaxwright.commands import cleaning

    return cleaning.clean(flags)


def fetch(
    command: Literal["build", "release", "kernels", "plugin"] = "build", **keywords: Any
) -> Path:
    """Gather all that `command` downloads with these keywords, and return the offline folder.

    That is `offline` or else `output_path`, and by default ./jaxwright-offline.
    """
    from jaxwright.commands import making

    return making.fetch(command, keywords)


@command(all_flags.PatchFlags)
def patch(flags: all_flags.PatchFlags) -> list[Path]:
    """Do `"edit"` or `"save"` on a folder, or `"rebase"` onto a version. Return the patch files."""
    from jaxwright.commands import patching

    return patching.patch(flags)


@command(all_flags.YankFlags)
def yank(flags: all_flags.YankFlags) -> str:
    """Withdraw a release from an index folder, or restore it, and return its whole version."""
    from jaxwright.commands import yanking

    return yanking.yank(flags)


@command(all_flags.InitFlags)
def init(flags: all_flags.InitFlags) -> list[Path]:
    """Write a project for `"kernels"` or a `"release"` into a folder, and return its files."""
    from jaxwright.commands import starting

    return starting.init(flags)
