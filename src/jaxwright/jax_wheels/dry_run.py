"""Describes a plan, and the commands that executing it would run."""

from collections.abc import Iterator, Sequence

from jaxwright.bazel import caches, locate
from jaxwright.bazel.program import Bazel, BazelRelease
from jaxwright.bazel.run import build_command
from jaxwright.downloads import conda, wheels
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.host.console import table
from jaxwright.host.context import Context, temporary_cache
from jaxwright.host.process import pasteable
from jaxwright.jax_wheels import overlay_drift
from jaxwright.jax_wheels.bases import Released
from jaxwright.jax_wheels.checkout_build import CheckoutBuilder
from jaxwright.jax_wheels.plan import (
    CacheWheel,
    JaxWheel,
    Layered,
    PassedThrough,
    Plan,
    ProjectWheel,
    Recipe,
    SetPlan,
)
from jaxwright.kernels.project.plan import ProjectBuild
from jaxwright.kernels.workspace_build import WorkspaceBuilder
from jaxwright.wheel import ffi
from jaxwright.wheel.distributions import Kind
from jaxwright.wheel.overlay import without_note


def describe(context: Context, plan: Plan) -> str:
    parts = ["\n".join(_describe_set(context, plan, one)) for one in plan.sets]
    if plan.request.is_release:
        parts.append("Each wheel is built once. All are audited, and each set is smoke-tested.")
    if plan.request.index:
        parts.append(f"The release is then added to {plan.request.index}, unless that has it.")
    return "\n\n".join(parts)


def _describe_set(context: Context, plan: Plan, one: SetPlan) -> Iterator[str]:
    request = plan.request
    remote = caches.remote_options(request.remote_cache, request.remote_executor)
    checkout = CheckoutBuilder(context, plan, one, remote) if one.checkout_targets else None
    workspace = WorkspaceBuilder(context, plan, one, remote) if one.workspace_targets else None
    yield f"Plan, for Python {one.python}, into {request.output_path}:"
    rows = [(recipe.key.name, *_row(one, recipe)) for recipe in one.wheels]
    yield from table([("wheel", "version", "base", "compiled here", "overlay"), *rows])
    for folder in plan.facts.users_kernels:
        sources = [s.name for s in folder.sources_for(one.kernels.destinations)]
        yield f"  Kernels from {folder.path}: {', '.join(sources)}"
    for build in one.projects:
        yield from _describe_project(context, build)
    for patch in plan.facts.patches:
        yield f"  Patch: {patch.name}"
    for base in dict.fromkeys(one.guessed):
        yield f"  This could change once {base.project.name} is downloaded and read."
    for recipe in one.on_bases:
        if (source := recipe.base.prebuilt) and wheels.path_of(context, source).is_file():
            overlay_drift.warn(context, plan, recipe, wheels.path_of(context, source))
    for builder in (checkout, workspace):
        if builder:
            yield f"\n{builder.rc_file} would hold:"
            yield from (f"  {line}" for line in builder.rc_text().splitlines())
    if not (checkout or workspace):
        return

    yield "\nCommands:"
    for origin in (base.origin for base in one.bases):
        if isinstance(origin, Released) and not wheels.is_ready(context, origin.wheel):
            into = wheels.path_of(context, origin.wheel).parent
            command = wheels.download_command(origin.wheel, into)
            yield f"  {pasteable(command, env=wheels.index_for(context, origin.wheel))}"
    for lock in one.kernels.locks:
        if not conda.is_ready(context, lock):
            yield f"  {pasteable(conda.install_command(context, lock))}"
    if checkout:
        yield from _bazel_commands(plan, checkout, checkout.arguments())
    if workspace:
        yield from _bazel_commands(plan, workspace, one.workspace_targets)


def _describe_project(context: Context, build: ProjectBuild) -> Iterator[str]:
    source, python = build.source, build.interpreter
    which = f"conda-forge's {python.version}" if isinstance(python, CondaLock) else python
    yield f"  {source.pyproject.backend} builds a copy of its {len(source.files)} files."
    yield f"  Python: {which}"
    oldest = f"the project's pin, or else the oldest that it allows from {ffi.OLDEST_JAXLIB}"
    yield f"  jaxlib: {build.min_jaxlib or oldest}"
    for lock in build.toolchains.values():
        yield f"  From conda-forge: {' '.join(lock.specs)}"
    for key, value in build.config_settings.items():
        yield f"  Setting: {key}={value}"
    if missing := [lock for lock in build.locks if not conda.is_ready(context, lock)]:
        yield "\nCommands:"
        yield from (f"  {pasteable(conda.install_command(context, lock))}" for lock in missing)


def _row(one: SetPlan, recipe: Recipe) -> tuple[str, str, str, str]:
    gpus = {"cuda": f" ({' '.join(one.kernels.architectures)})"}
    kernels = {p: f"{p.upper()} kernels{gpus.get(p, '')}" for p in one.kernels.destinations}
    if isinstance(recipe, Layered | JaxWheel):
        base = recipe.base
        platform = {Kind.JAXLIB: "cpu", Kind.KERNELS: "cuda"}.get(base.project.kind, "")
        compiled = kernels.get(platform, "nothing") if base.prebuilt else "everything"
        version = one.version or f"{base.version.public}+<fingerprint>"
        return str(version), str(base), compiled, str(len(without_note(recipe.overlay)))
    if isinstance(recipe, PassedThrough):
        return str(one.version or "+selfbuilt"), "source", "everything", "0"
    if isinstance(recipe, ProjectWheel):
        build = recipe.build
        how = "" if build.has_asked_architectures else "by default "
        compiled = (
            f"its own build, with CUDA {build.cuda_major} ({how}{' '.join(build.architectures)})"
        )
        version = build.source.pyproject.version or "its own"
        return version, "none", compiled if build.cuda_major else "its own build", "0"
    if isinstance(recipe, CacheWheel):
        return "its own", "none", "nothing", "0"
    compiled = ", ".join(kernels.values()) or "nothing"
    return str(one.version or "0.0.0+<fingerprint>"), "none", compiled, "0"


def _bazel_commands(
    plan: Plan, builder: CheckoutBuilder | WorkspaceBuilder, arguments: Sequence[str]
) -> Iterator[str]:
    context, version, root = builder.context, builder.bazel_version, builder.root
    # Asking a Bazelisk for its version can start a download, so none is asked.
    candidates = list(locate.candidates(context, builder.bazel_path))
    for candidate in candidates:
        yield f"  {pasteable([candidate, '--version'], root)}"
    if candidates:
        yield f"  # The next line assumes that {candidates[0]} is Bazel {version}."
    release = builder.build.checkout.bazel_release if isinstance(builder, CheckoutBuilder) else None
    bazel = Bazel(candidates[0]) if candidates else locate.left_by_jax(root, release)
    if bazel is None:
        bazel = _downloadable(context, plan, version, release)
        if bazel.release and not bazel.executable.exists():
            yield f"  # Bazel {version} would be downloaded from {bazel.release.source(context)}"
        elif bazel.lock and not conda.is_ready(context, bazel.lock):
            yield f"  # Bazel {version} would be conda-forge's."
            yield f"  {pasteable(conda.install_command(context, bazel.lock))}"
    if not plan.request.configure_only:
        yield f"  {pasteable(build_command(builder.program(bazel), arguments), root)}"


def _downloadable(
    context: Context, plan: Plan, version: str, release: BazelRelease | None
) -> Bazel:
    locks = plan.facts.locks
    if locate.known_lock(context, version, locks) or (release and release.path(context).is_file()):
        return locate.downloadable(context, version, locks, release)
    with temporary_cache(context) as download_context:
        lock = locate.downloadable(download_context, version, locks, release).lock
    if release and not lock:
        return Bazel(release.path(context), release=release)
    assert lock is not None
    return Bazel.pinned_by(context, lock)
