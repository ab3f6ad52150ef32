"""The wheel of a PJRT library. It is a `WheelKind`."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from jaxwright import cuda
from jaxwright.bazel.workspace import SOURCE
from jaxwright.checks.report import Report
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.host.files import HashedFile
from jaxwright.pipeline import summary
from jaxwright.pipeline.built import Built, BuiltWheel
from jaxwright.pipeline.local import Local
from jaxwright.pipeline.plan import Origin, Plan, WheelKey, common_fields
from jaxwright.pipeline.request import Request, read_request, version_of
from jaxwright.plugins import library as plugin_library
from jaxwright.plugins.description import PluginDescription
from jaxwright.plugins.library import Library
from jaxwright.request import fields
from jaxwright.request.flags import PluginFlags
from jaxwright.wheel import bundling, names, tags, versions
from jaxwright.wheel.archive import Member
from jaxwright.wheel.machines import HOST
from jaxwright.wheel.standalone import Standalone

if TYPE_CHECKING:
    from jaxwright.pipeline.fetch import Downloads


@frozen(kw_only=True)
class PluginRequest(Request):
    version: Version | None
    path: Path
    description: PluginDescription
    exclude: tuple[str, ...]


@frozen
class Facts:
    local: Local
    library: Library
    timestamp: int


@frozen(kw_only=True)
class PluginPlan(Plan):
    version: Version | None
    path: Path
    description: PluginDescription
    library: Library


def read_plugin_request(flags: PluginFlags) -> PluginRequest:
    names.check_distribution(flags.name)
    try:
        priority = int(flags.priority)
    except ValueError:
        raise UsageError(f"--priority={flags.priority} is not a whole number.") from None
    path = fields.path("LIBRARY", flags.library)
    return PluginRequest(
        **vars(read_request(flags)),
        version=None if flags.version is None else version_of("--version=", flags.version, "1.2.0"),
        path=path,
        description=PluginDescription.of(flags.name, path, priority, fields.listed(flags.option)),
        exclude=tuple(fields.listed(flags.exclude)),
    )


@contextlib.contextmanager
def gather(context: Context, request: PluginRequest) -> Iterator[Facts]:
    if not HOST.title.startswith("Linux"):
        raise UsageError(
            f"`plugin` needs Linux, to load the library. This machine is {HOST.title}."
        )
    local = Local.read(context, request.install)
    library = plugin_library.check(context, request.path, [*cuda.DRIVERS, *request.exclude])
    yield Facts(local, library, versions.source_date_epoch(context.environ))


def plan(request: PluginRequest, facts: Facts) -> PluginPlan:
    return PluginPlan(
        **common_fields(request, facts.local),
        wheels={WheelKey(request.description.name): Origin()},
        python=facts.local.python,
        timestamp=facts.timestamp,
        version=request.version,
        path=request.path,
        description=replace(request.description, api_version=facts.library.api_version),
        library=facts.library,
    )


def describe(context: Context, plan: PluginPlan) -> list[str]:
    version = str(plan.version or "0.0.0+<fingerprint>")
    row = plan.description.name, version, "none", "nothing", "0"
    return summary.plan_table(plan.python, plan.output_path, [row])


@contextlib.contextmanager
def build(context: Context, plan: PluginPlan) -> Iterator[Built]:
    name, library = plan.description.name, plan.library
    details = [f"PJRT API version {library.api_version}."] if library.api_version else []
    details += [f"It needs the machine's own {excluded}." for excluded in library.excluded]
    details += [f"Select it with JAX_PLATFORMS={name}."]
    with context.scratch() as scratch:
        wheel = _bare_wheel(context, plan, scratch)
        if library.to_bundle:
            with context.console.step(f"Bundling {', '.join(library.to_bundle)}"):
                wheel = _bundle(context, wheel, library, scratch)
        output = HashedFile.of(wheel.write(scratch, plan.version, plan.timestamp))
        yield Built({WheelKey(name): BuiltWheel(output, details=tuple(details))})


def _bare_wheel(context: Context, plan: PluginPlan, scratch: Path) -> Standalone:
    description, package = plan.description, names.plugin_package(plan.description.name)
    with context.console.step(f"Compressing {plan.path.name}"):
        name = f"{package}/{description.library}"
        packed = Member.from_file(name, plan.path, 0o755, scratch / "spool")
    start_up = (SOURCE / "jax_plugins/pjrt/__init__.py").read_bytes()
    return Standalone(
        description.name,
        summary=f"The PJRT plugin of the JAX platform {description.name}",
        platform=plan.library.platform,
        start_up=package.replace("/", "."),
        payload=[
            packed,
            Member.from_bytes(f"{package}/__init__.py", start_up),
            Member.from_bytes(f"{package}/plugin.json", description.dumps().encode()),
        ],
    )


def _bundle(context: Context, wheel: Standalone, library: Library, scratch: Path) -> Standalone:
    (found := scratch / "found").mkdir()
    # The library's own RPATH may be relative to where it was built.
    for name, path in library.to_bundle.items():
        (found / Path(name).name).symlink_to(path)
    bare = replace(wheel, platform=f"linux_{tags.ARCHITECTURE}").write(scratch)
    repaired, platform = bundling.repair(context, bare, [found], library.excluded, scratch)
    # auditwheel writes with the user's umask.
    members = [
        replace(member, mode=0o755 if ".so" in name else 0o644)
        for name, member in repaired.archive.payload().items()
    ]
    return replace(wheel, platform=platform, payload=members)


def check(
    context: Context, plan: PluginPlan, built: Built, beside: Sequence[Path]
) -> Report | None:
    if not plan.smoke:
        return None
    from jaxwright.checks.smoke.suite import SmokeRequest, run_smoke

    context.console.say()
    return run_smoke(context, SmokeRequest(tuple(built.paths.values())))


def downloads(context: Context, plan: PluginPlan) -> "Downloads":
    from jaxwright.checks.smoke.install import EXPORT_TOOLS
    from jaxwright.pipeline.fetch import Downloads

    for_smoke = "what --smoke installs", plan.python, ["jax", *EXPORT_TOOLS]
    return Downloads(packages=[for_smoke] if plan.smoke else [])
