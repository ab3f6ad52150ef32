"""jaxwright for programs. Each function is a command, and its keywords are that command's flags.

    from jaxwright import api

    result = api.build(enable_cuda=True, output_path="dist")
    report = api.smoke([wheel.path for wheel in result.wheels])

Nothing is printed unless you pass `quiet=False` or `verbose=True`. No call changes the process's
state, so calls may overlap on several threads. Every failure is a `JaxwrightError`.
"""

# The stages are imported where they are used: `clean` runs before any package is installed, and
# a build that has nothing to do is mostly imports.
import contextlib
import functools
import inspect
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar, cast

from jaxwright.checks.report import CheckResult as Result
from jaxwright.checks.report import ChecksFailedError, Report
from jaxwright.checks.report_files import ReportFiles
from jaxwright.downloads import offline
from jaxwright.errors import JaxwrightError, UsageError, from_os_error
from jaxwright.host.cache import in_use
from jaxwright.host.console import Console
from jaxwright.host.context import Context
from jaxwright.host.process import pasteable
from jaxwright.host.redact import redact
from jaxwright.request import fields, settings
from jaxwright.request import flags as all_flags

if TYPE_CHECKING:
    from jaxwright.commands.clean import CacheItem
    from jaxwright.jax_wheels import plan as planning
    from jaxwright.pipeline.deliver import Delivered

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
    "build",
    "clean",
    "configure",
    "doctor",
    "fetch",
    "kernels",
    "lock",
    "plan",
    "plugin",
    "release",
    "smoke",
]

_P = ParamSpec("_P")
_T = TypeVar("_T")
_F = TypeVar("_F", bound=all_flags.CommonFlags)


@dataclass(frozen=True)
class PlannedWheel:
    """A wheel that a build would make."""

    name: str
    python: str | None  #: Such as "3.12", or None if it suits any.
    origin: str  #: Of its base: "release", "nightly", "file" or "source", or else "none".
    reason: str  #: What decided the origin, when there was a choice.


@dataclass(frozen=True)
class Plan:
    """What a build would do."""

    wheels: tuple[PlannedWheel, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    text: str  #: What `--dry_run` prints.


@dataclass(frozen=True)
class Wheel:
    """A wheel that was made."""

    path: Path  #: With `editable`, its folder.
    name: str
    version: str
    sha256: str
    origin: str  #: As for `PlannedWheel`.
    reason: str


@dataclass(frozen=True)
class BuildResult:
    """What a build made."""

    wheels: tuple[Wheel, ...]  #: Empty with `dry_run` or `configure_only`.
    report: Report | None  #: Of the checks, if any were run.
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def _taking(flags_type: Callable[_P, _F]) -> Callable[[Callable[[_F], _T]], Callable[_P, _T]]:
    """Give a function of some flags the signature of their class, for people and type checkers."""

    def decorate(function: Callable[[_F], _T]) -> Callable[_P, _T]:
        command = "build" if function.__name__ == "plan" else function.__name__
        signature = inspect.signature(flags_type)

        @functools.wraps(function)
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
            given = signature.bind_partial(*args, **kwargs).arguments
            with _translating_os_errors():
                keywords = settings.merge_settings(command, given)
            return function(cast(Callable[..., _F], flags_type)(**keywords))

        returns = function.__annotations__["return"]
        vars(call)["__signature__"] = signature.replace(return_annotation=returns)
        return call

    return decorate


@_taking(all_flags.BuildFlags)
def plan(flags: all_flags.BuildFlags) -> Plan:
    """Say what `build` would do with the same keywords, and change nothing."""
    from jaxwright.jax_wheels import dry_run
    from jaxwright.jax_wheels.plan import origin_of

    flags = replace(flags, dry_run=True)
    with _session("build", flags) as context, _planned(context, flags) as made:
        context.console.say(text := redact(dry_run.describe(context, made)))
    wheels = tuple(
        PlannedWheel(key.name, fields.text(key.python), *origin_of(recipe))
        for key, recipe in made.recipes.items()
    )
    return Plan(wheels, tuple(context.console.notes), tuple(context.console.warnings), text)


@_taking(all_flags.BuildFlags)
def build(flags: all_flags.BuildFlags) -> BuildResult:
    """Make jaxlib, its CUDA wheels or `jax-cache`. A failed `smoke` raises `ChecksFailedError`."""
    return _make("build", flags)


@_taking(all_flags.KernelsFlags)
def kernels(flags: all_flags.KernelsFlags) -> BuildResult:
    """Make wheels of XLA FFI kernels for stock JAX: of a project, its sdist or a folder."""
    return _make("kernels", flags)


@_taking(all_flags.PluginFlags)
def plugin(flags: all_flags.PluginFlags) -> BuildResult:
    """Make a `jax_plugins` wheel of a PJRT library."""
    return _make("plugin", flags)


@_taking(all_flags.ReleaseFlags)
def release(flags: all_flags.ReleaseFlags) -> BuildResult:
    """Build, audit and smoke-test. A failed check raises `ChecksFailedError`."""
    files = _report_files("release", flags)
    with _translating_os_errors():
        try:
            result = _make("release", flags)
        except ChecksFailedError as error:
            files.save(error.report)
            raise
        if result.report:
            files.save(result.report)
    return result


@_taking(all_flags.SmokeFlags)
def smoke(flags: all_flags.SmokeFlags) -> Report:
    """Install wheels into a new environment, and check them. A failed check is in the report."""
    from jaxwright.checks.smoke.kernel_wheels import Tests
    from jaxwright.checks.smoke.suite import SmokeRequest, run_smoke
    from jaxwright.request.from_flags import tests_of

    with _session("smoke", flags) as context:
        files, only = _report_files("smoke", flags), tuple(fields.words(flags.only))
        wheels = _wheel_paths(flags.wheels or ([] if flags.python else "dist"))
        command, requires = tests_of(flags)
        tests = Tests(command, requires, Path.cwd()) if command else None
        python = fields.text(flags.python)
        request = SmokeRequest(wheels, python, flags.device, only, flags.timeout, tests)
        return files.save(run_smoke(context, request))


@_taking(all_flags.AuditFlags)
def audit(flags: all_flags.AuditFlags) -> Report:
    """Check any wheels without running their code. A failed check is in the report."""
    from jaxwright.checks.audit.budgets import parse_budgets
    from jaxwright.checks.audit.suite import run_audit

    with _session("audit", flags) as context:
        files, budgets = _report_files("audit", flags), parse_budgets(fields.listed(flags.budget))
        return files.save(run_audit(context, _wheel_paths(flags.wheels or "dist"), budgets))


@_taking(all_flags.DoctorFlags)
def doctor(flags: all_flags.DoctorFlags) -> Report:
    """Say why an installed JAX is broken, and how to mend it. A failed check is in the report."""
    from jaxwright.checks.doctor.suite import DoctorRequest, run_doctor

    with _session("doctor", flags) as context:
        files, cache = _report_files("doctor", flags), fields.text(flags.cache_dir)
        if cache and "://" not in cache:
            cache = str(fields.path("--cache_dir", cache))
        only = tuple(fields.words(flags.only))
        request = DoctorRequest(fields.text(flags.python), cache, only, flags.timeout)
        return files.save(run_doctor(context, request))


def fetch(
    command: Literal["build", "release", "kernels", "plugin"] = "build", **keywords: Any
) -> Path:
    """Gather all that `command` downloads with these keywords, and return the offline folder.

    That is `offline` or else `output_path`, and by default ./jaxwright-offline.
    """
    from jaxwright.jax_wheels.fetch import fetch

    if command not in all_flags.MAKERS:
        raise UsageError(f"`fetch` is for {', '.join(all_flags.MAKERS)}, and not for {command}.")
    # The file's output folder is for wheels.
    keywords = settings.merge_settings(command, keywords, leaving_out=("output_path", "dry_run"))
    flags = all_flags.MAKERS[command](**keywords)
    if flags.dry_run:
        raise UsageError("`fetch` does not take --dry_run.")
    folder = offline.folder_named(flags.offline or flags.output_path or True)
    ignored = [name for name in ("install", "configure_only") if keywords.pop(name, None)]
    flags = replace(type(flags)(**keywords), offline=None, output_path=folder)
    with _session(f"fetch {command}", flags) as context, _planned(context, flags, folder) as made:
        for name in ignored:
            context.console.note(f"--{name} has no effect on what is fetched.")
        fetch(context, made, folder)
        advice = f"Carry {folder} over, and build with the same flags and:"
        context.console.say(advice, f"  {shlex.quote(f'--offline={folder.name}')}")
    return folder


@_taking(all_flags.ConfigureFlags)
def configure(flags: all_flags.ConfigureFlags) -> Path:
    """Set a Bazel project up to load our rules, and return the rc file that does it."""
    from jaxwright.kernels.configure import configure
    from jaxwright.request.from_flags import project_request_of

    with _session("configure", flags) as context:
        return configure(context, project_request_of(flags))


@_taking(all_flags.LockFlags)
def lock(flags: all_flags.LockFlags) -> list[Path]:
    """Pin a JAX release or nightly, or Bazel and the compilers, and return the lock files."""
    from jaxwright.jax_wheels import pin
    from jaxwright.request.from_flags import version_of

    if flags.toolchains and flags.version:
        raise UsageError("--toolchains takes no version. Edit `specs` in a lock to change one.")
    with _session("lock", flags) as context:
        if flags.toolchains:
            return pin.pin_toolchains(context)
        if flags.version == "nightly":
            return [pin.pin_nightly(context, None)]
        version = version_of("", flags.version) if flags.version else None
        is_nightly = version and version.is_devrelease
        return [(pin.pin_nightly if is_nightly else pin.pin_release)(context, version)]


@_taking(all_flags.CleanFlags)
def clean(flags: all_flags.CleanFlags) -> "list[CacheItem]":
    """Stop our Bazel servers, remove what is unused, and list what the cache folder held."""
    from jaxwright.commands.clean import clean

    with _session("clean", flags) as context:
        return clean(context, everything=bool(flags.all), dry_run=bool(flags.dry_run))


def _make(command: str, flags: all_flags.MakeFlags) -> BuildResult:
    """The pipeline: request, facts, plan, execute, deliver."""
    from jaxwright.jax_wheels.execute import configure, execute
    from jaxwright.pipeline.deliver import Delivered, check_destination, deliver

    with _session(command, flags) as context, _planned(context, flags) as made:
        check_destination(made)
        delivered = Delivered([])
        if made.request.dry_run:
            from jaxwright.jax_wheels.dry_run import describe

            context.console.say(describe(context, made))
        elif made.request.configure_only:
            context.console.say(*configure(context, made))
        elif isinstance(flags, all_flags.ReleaseFlags):
            delivered = _release(context, made, flags)
        else:
            delivered = deliver(context, made, execute(context, made))
    console = context.console
    wheels = tuple(
        Wheel(path, entry.name, str(entry.version), entry.sha256, entry.origin, entry.reason)
        for entry, path in delivered.wheels
    )
    return BuildResult(wheels, delivered.report, tuple(console.notes), tuple(console.warnings))


def _release(context: Context, made: "planning.Plan", flags: all_flags.ReleaseFlags) -> "Delivered":
    from jaxwright.checks.audit.budgets import parse_budgets
    from jaxwright.jax_wheels.execute import execute
    from jaxwright.release.release import ReleaseChecks, deliver_release

    again = execute(context, made, uncached=True) if flags.verify_reproducible else None
    checks = ReleaseChecks(parse_budgets(fields.listed(flags.budget)), flags.device, again)
    return deliver_release(context, made, execute(context, made), checks)


@contextlib.contextmanager
def _planned(
    context: Context, flags: all_flags.MakeFlags, clone_into: Path | None = None
) -> Iterator["planning.Plan"]:
    from jaxwright.jax_wheels import facts
    from jaxwright.jax_wheels.planner import make_plan
    from jaxwright.pipeline.summary import announce
    from jaxwright.request.from_flags import request_of

    with contextlib.ExitStack() as held:
        if isinstance(flags, all_flags.KernelsFlags) and flags.name is None:
            from jaxwright.kernels import sdist

            if (file := fields.path("DIR", flags.folder)).is_file():
                flags = replace(flags, folder=held.enter_context(sdist.unpacked(file)))
        request = request_of(flags, context.environ)
        clones = clone_into or context.offline or context.cache
        made = make_plan(request, held.enter_context(facts.gathered(context, request, clones)))
        announce(context, made)
        yield made


@contextlib.contextmanager
def _session(command: str, flags: all_flags.CommonFlags) -> Iterator[Context]:
    """Make the context of one call, with its log."""
    for name, flag in fields.flags_of(flags).items():
        if flag.kind == "switch" and getattr(flags, name) not in (None, True, False):
            raise UsageError(f"{name} takes True or False, not {getattr(flags, name)!r}.")
    timestamps = bool(getattr(flags, "detailed_timestamped_log", False))
    console = Console(quiet=flags.quiet, verbose=bool(flags.verbose), timestamps=timestamps)
    file = flags.settings if isinstance(flags.settings, settings.SettingsFile) else None
    context = Context(console, settings=file.path if file else None)
    if folder := getattr(flags, "offline", None):
        context = offline.using(context, offline.folder_named(folder))
    if isinstance(flags, all_flags.NightlyFlags):
        from jaxwright.request.from_flags import nightly_index_of

        context = replace(context, nightly_index=nightly_index_of(flags, context.environ))
    with contextlib.ExitStack() as stack:
        try:
            with _translating_os_errors():
                if command != "clean" and not getattr(flags, "dry_run", False):
                    stack.enter_context(in_use(context.cache))
                    stack.enter_context(console.logging_to(context.cache / "logs"))
                    words = (w for given in fields.command_line(flags).values() for w in given)
                    console.record(f"jaxwright {command} {pasteable([*words])}")
                if file:
                    _announce_settings(console, command, file)
                yield context
        except JaxwrightError as error:
            console.record(f"error: {error}")
            if console.log_path and not isinstance(error, UsageError):
                error.hint = "\n".join(filter(None, [error.hint, f"Full log: {console.log_path}"]))
            raise


def _announce_settings(console: Console, command: str, file: settings.SettingsFile) -> None:
    others = f" (`{command}` takes no {', '.join(file.others)})" if file.others else ""
    console.say(f"Settings: {file.path}{others}")
    if file.hides:
        console.warn(f"[tool.jaxwright] in {file.hides} is not read, since {file.path.name} is.")


@contextlib.contextmanager
def _translating_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise from_os_error(error) from error


def _report_files(command: str, flags: all_flags.ReportFlags) -> ReportFiles:
    given = {"--json": flags.json, "--junit": flags.junit}
    return ReportFiles(command, *(p if p is None else fields.path(f, p) for f, p in given.items()))


def _wheel_paths(given: fields.Paths) -> tuple[Path, ...]:
    from jaxwright.wheel.info import wheel_paths

    return tuple(wheel_paths(fields.paths("WHEEL", given)))
