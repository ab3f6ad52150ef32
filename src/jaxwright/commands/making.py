"""The commands that make wheels. Each chooses a kind of wheel and a delivery for the pipeline."""

# Each kind is imported where it is chosen: a build that has nothing to do is mostly imports.
import contextlib
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxwright.checks.report import ChecksFailedError, Report
from jaxwright.commands.results import BuildResult, Plan, PlannedWheel, Wheel
from jaxwright.commands.session import session, translating_os_errors
from jaxwright.downloads import offline
from jaxwright.errors import UsageError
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


def plan(flags: BuildFlags) -> Plan:
    flags = replace(flags, dry_run=True)
    with session("build", flags) as context, _planned(context, flags) as (kind, made):
        _delivery(context, flags, kind, made).check_destination()
        context.console.say(text := redact("\n".join(kind.describe(context, made))))
    wheels = tuple(
        PlannedWheel(key.name, fields.text(key.python), origin.name, stored_reason(origin))
        for key, origin in made.wheels.items()
    )
    return Plan(wheels, tuple(context.console.notes), tuple(context.console.warnings), text)


def make(command: str, flags: MakeFlags) -> BuildResult:
    delivered: steps.Delivered = []
    report: Report | None = None
    with session(command, flags) as context, _planned(context, flags) as (kind, made):
        delivery = _delivery(context, flags, kind, made)
        delivery.check_destination()
        if flags.dry_run:
            context.console.say(*kind.describe(context, made), *delivery.describe())
        elif isinstance(flags, BuildFlags) and flags.configure_only:
            from jaxwright.jax_wheels.execute import configure

            context.console.say(*configure(context, made))
        else:
            delivered, report = steps.deliver(context, kind, made, delivery)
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
        files.save(error.report)
        raise
    if result.report:
        files.save(result.report)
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
        raise UsageError("`fetch` does not take --dry_run.")
    folder = offline.folder_named(flags.offline or flags.output_path or True)
    flags = replace(flags, offline=None, output_path=folder)
    with session(f"fetch {command}", flags) as context, _planned(context, flags, folder) as job:
        for name in ignored:
            context.console.note(f"--{name} has no effect on what is fetched.")
        fetch(context, *job)
        advice = f"Carry {folder} over, and build with the same flags and:"
        context.console.say(advice, f"  {shlex.quote(f'--offline={folder.name}')}")
    return folder


@contextlib.contextmanager
def _planned(
    context: Context, flags: MakeFlags, clone_into: Path | None = None
) -> Iterator[tuple[steps.AnyKind, Any]]:
    with contextlib.ExitStack() as held:
        kind, request = read_job(context, flags, held, clone_into)
        yield kind, held.enter_context(steps.planned(context, kind, request))


def read_job(
    context: Context, flags: MakeFlags, held: contextlib.ExitStack, clone_into: Path | None = None
) -> tuple[steps.AnyKind, Request]:
    """Return the kind of wheel that the flags ask for, and the request for it."""
    if isinstance(flags, PluginFlags):
        from jaxwright.plugins import kind as plugin

        return plugin, plugin.read_plugin_request(flags)
    if isinstance(flags, KernelsFlags):
        return _kernels_job(flags, held)
    from jaxwright.jax_wheels import kind as jax_wheels
    from jaxwright.jax_wheels.request import read_jax_request

    assert isinstance(flags, JaxWheelFlags)
    request = replace(read_jax_request(flags, context.environ), clone_into=clone_into)
    if isinstance(flags, ReleaseFlags):
        from jaxwright.release.indexing import published_projects
        from jaxwright.release.request import ReleaseRequest

        index = ReleaseRequest.of(flags).index
        request = replace(
            request, is_release=True, index=index, published=published_projects(index)
        )
    return jax_wheels, request


def _kernels_job(flags: KernelsFlags, held: contextlib.ExitStack) -> tuple[steps.AnyKind, Request]:
    from jaxwright.kernels.request import FolderRequest, read_kernels_request

    if flags.name is None and (file := fields.path("DIR", flags.folder)).is_file():
        from jaxwright.kernels import sdist

        flags = replace(flags, folder=held.enter_context(sdist.unpacked(file)))
    if isinstance(request := read_kernels_request(flags), FolderRequest):
        from jaxwright.kernels import folder_wheel

        return folder_wheel, request
    from jaxwright.kernels.project import kind as project

    return project, request


def _delivery(context: Context, flags: MakeFlags, kind: steps.AnyKind, plan: Any) -> steps.Delivery:
    if isinstance(flags, ReleaseFlags):
        from jaxwright.release.release import ToRelease
        from jaxwright.release.request import ReleaseRequest

        return ToRelease(context, ReleaseRequest.of(flags), plan)
    is_editable = isinstance(flags, BuildFlags) and flags.editable
    return (ToEditableFolders if is_editable else ToOutputFolder)(context, kind, plan)
