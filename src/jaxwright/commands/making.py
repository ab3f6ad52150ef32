"""The commands that make wheels. Each chooses a kind of wheel and a delivery for the pipeline."""

# Each kind is imported where it is chosen: a build that has nothing to do is mostly imports.
import contextlib
import functools
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxwright.checks.report import ChecksFailedError, Report
from jaxwright.commands.results import BuildResult, Plan, PlannedWheel, Wheel
from jaxwright.commands.session import session, translating_os_errors
from jaxwright.downloads import offline
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.host.redact import redact
from jaxwright.pipeline import steps
from jaxwright.pipeline.deliver import ToEditableFolders, ToOutputFolder
from jaxwright.pipeline.manifest import stored_reason
from jaxwright.pipeline.request import Request
from jaxwright.request import fields, settings, values
from jaxwright.request.flags import (
    MAKERS,
    BuildFlags,
    JaxWheelFlags,
    KernelsFlags,
    MakeFlags,
    PluginFlags,
    ReleaseFlags,
)


@frozen
class Job:
    """A kind of wheel, the request for it, and what makes the delivery for its plan."""

    kind: steps.AnyKind
    request: Request
    delivery: Callable[[Any], steps.Delivery]


def plan(flags: BuildFlags) -> Plan:
    flags = replace(flags, dry_run=True)
    with session("build", flags) as context, _planned(context, flags) as (job, made):
        job.delivery(made).check_destination()
        context.console.say(text := redact("\n".join(job.kind.describe(context, made))))
    wheels = tuple(
        PlannedWheel(key.name, fields.text(key.python), origin.name, stored_reason(origin))
        for key, origin in made.wheels.items()
    )
    return Plan(wheels, tuple(context.console.notes), tuple(context.console.warnings), text)


def make(command: str, flags: MakeFlags) -> BuildResult:
    delivered: steps.Delivered = []
    report: Report | None = None
    with session(command, flags) as context, _planned(context, flags) as (job, made):
        delivery = job.delivery(made)
        delivery.check_destination()
        if flags.dry_run:
            context.console.say(*job.kind.describe(context, made), *delivery.describe())
        elif isinstance(flags, BuildFlags) and flags.configure_only:
            from jaxwright.jax_wheels.execute import configure

            context.console.say(*configure(context, made))
        else:
            delivered, report = steps.deliver(context, job.kind, made, delivery)
    wheels = tuple(
        Wheel(path, e.name, str(e.version), e.sha256, e.origin.name, stored_reason(e.origin))
        for e, path in delivered
    )
    return BuildResult(
        wheels, report, tuple(context.console.notes), tuple(context.console.warnings)
    )


def release(flags: ReleaseFlags) -> BuildResult:
    from jaxwright.commands.checking import report_files

    files = report_files("release", flags)
    try:
        result = make("release", flags)
    except ChecksFailedError as error:
        files.save(error.report, {"version": None, "files": []})
        raise
    if result.report:
        listed = [{"name": wheel.path.name, "sha256": wheel.sha256} for wheel in result.wheels]
        files.save(result.report, {"version": result.wheels[0].version, "files": listed})
    return result


def fetch(command: str, given: Mapping[str, Any]) -> Path:
    from jaxwright.pipeline.fetch import fetch

    if command not in MAKERS:
        raise UsageError(f"`fetch` is for {', '.join(MAKERS)}, and not for {command}.")
    with translating_os_errors():  # The file's output folder is for wheels.
        given = values.normalised(MAKERS[command], given)
        keywords = settings.merge_settings(command, given, leaving_out=("output_path", "dry_run"))
    ignored = [name for name in ("install", "configure_only") if keywords.pop(name, None)]
    flags = MAKERS[command](**keywords)
    if flags.dry_run:
        raise UsageError(
            "`fetch` does not take --dry_run.",
            "To see what would be downloaded, run the build itself with --dry_run.",
        )
    folder = offline.folder_named(flags.offline or flags.output_path or True)
    flags = replace(flags, offline=None, output_path=folder)
    with (
        session(f"fetch {command}", flags) as context,
        _planned(context, flags, folder) as (job, made),
    ):
        for name in ignored:
            context.console.note(f"--{name} has no effect on what is fetched.")
        fetch(context, job.kind, made)
        advice = f"Copy {folder} to the other machine. Build there with the same flags, and add:"
        context.console.say(advice, f"  {shlex.quote(f'--offline={folder.name}')}")
    return folder


@contextlib.contextmanager
def _planned(
    context: Context, flags: MakeFlags, clone_into: Path | None = None
) -> Iterator[tuple[Job, Any]]:
    with contextlib.ExitStack() as held:
        job = read_job(context, flags, held, clone_into)
        yield job, held.enter_context(steps.planned(context, job.kind, job.request))


def read_job(
    context: Context, flags: MakeFlags, held: contextlib.ExitStack, clone_into: Path | None = None
) -> Job:
    kind: steps.AnyKind
    request: Request
    if isinstance(flags, PluginFlags):
        from jaxwright.plugins import kind as plugin

        kind, request = plugin, plugin.read_plugin_request(flags)
    elif isinstance(flags, KernelsFlags):
        kind, request = _of_kernels(flags, held)
    else:
        from jaxwright.jax_wheels import kind as jax_wheels
        from jaxwright.jax_wheels.request import read_jax_request

        assert isinstance(flags, JaxWheelFlags)
        wheels = replace(read_jax_request(flags, context.environ), clone_into=clone_into)
        kind, request = jax_wheels, wheels
        if isinstance(flags, ReleaseFlags):
            from jaxwright.release.release import ToRelease, earlier_releases
            from jaxwright.release.request import ReleaseRequest

            wanted = ReleaseRequest.of(flags)
            earlier = earlier_releases(context, wanted)
            published = frozenset(name for release in earlier for name in release.projects)
            request = replace(wheels, is_release=True, index=wanted.index, published=published)
            return Job(
                kind, request, functools.partial(ToRelease, context, wanted, earlier=earlier)
            )
    delivery = ToEditableFolders if request.editable else ToOutputFolder
    return Job(kind, request, functools.partial(delivery, context, kind))


def _of_kernels(flags: KernelsFlags, held: contextlib.ExitStack) -> tuple[steps.AnyKind, Request]:
    from jaxwright.kernels.request import FolderRequest, read_kernels_request

    if flags.name is None and (file := fields.path("DIR", flags.folder)).is_file():
        from jaxwright.kernels import sdist

        flags = replace(flags, folder=held.enter_context(sdist.unpacked(file)))
    if isinstance(request := read_kernels_request(flags), FolderRequest):
        from jaxwright.kernels import folder_wheel

        return folder_wheel, request
    from jaxwright.kernels.project import kind as project

    return project, request
