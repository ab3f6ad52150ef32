"""Carries out a plan: downloads, the checkout's Bazel, our own, and the stand-alone wheels."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from jaxwright.bazel import caches, rcfile
from jaxwright.bazel.program import Bazel
from jaxwright.downloads import wheels
from jaxwright.host.cache import mark_used
from jaxwright.host.context import Context
from jaxwright.host.files import HashedFile
from jaxwright.jax_wheels.bases import Nightly
from jaxwright.jax_wheels.checkout_build import CheckoutBuilder
from jaxwright.jax_wheels.plan import (
    JaxWheel,
    Layered,
    PassedThrough,
    Plan,
    ProjectWheel,
    origin_of,
)
from jaxwright.kernels.workspace_build import WorkspaceBuilder
from jaxwright.pipeline.built import Built, BuiltWheel
from jaxwright.plugins import library as plugin_library
from jaxwright.wheel.contents import Contents
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.machines import NATIVE


@contextlib.contextmanager
def execute(context: Context, plan: Plan, *, uncached: bool = False) -> Iterator[Built]:
    """Build every wheel of the plan. The files last until the block ends.

    With `uncached`, Bazel does all of its work again, in a temporary output base.
    """
    built, remote = Built(), _reachable_remotes(context, plan)
    with context.scratch() as scratch, contextlib.ExitStack() as workspace_held:
        output_base = scratch if uncached else None
        for one in plan.sets:
            workspace = WorkspaceBuilder(context, plan, one, remote, output_base)
            _build_set(workspace, workspace_held, built, scratch)
            if plan.request.is_release:  # The next set may replace Bazel's files.
                for key in (recipe.key for recipe in one.to_build):
                    built.wheels[key] = built.wheels[key].copied_to(scratch)
                workspace_held.close()
        yield built


def _reachable_remotes(context: Context, plan: Plan) -> list[str]:
    urls = plan.request.remote_cache, plan.request.remote_executor
    runs_bazel = any(one.workspace_targets or one.checkout_targets for one in plan.sets)
    return caches.reachable_options(context, *urls) if runs_bazel else []


def _build_set(
    workspace: WorkspaceBuilder, workspace_held: contextlib.ExitStack, built: Built, scratch: Path
) -> None:
    context, plan, one = workspace.context, workspace.plan, workspace.set
    checkout = CheckoutBuilder(context, plan, one, workspace.remote_options, workspace.output_base)
    if plan.request.machine == NATIVE:
        plugin_library.check_overlaid(context, (f for r in one.layered for f in r.overlay))
    checkout_bazel = checkout.prepare() if one.checkout_targets else None
    # Before the compile, so that a failed download does not come after hours.
    workspace_bazel = workspace.prepare() if one.workspace_targets else None
    compiled = checkout.compile(checkout_bazel) if checkout_bazel else {}
    paths = workspace.base_paths(compiled)
    outputs = {}
    if workspace_bazel:
        workspace_held.enter_context(plan.facts.workspace.locked(context))
        outputs = workspace.build(workspace_bazel, paths)

    for recipe in one.to_build:
        if isinstance(recipe, Layered):
            files = {file.path.suffix: file for file in outputs[recipe.target]}
            wheel = BuiltWheel(files[".whl"], *origin_of(recipe), files.get(".zip"))
        elif isinstance(recipe, JaxWheel):
            from jaxwright.jax_wheels import jax_wheel

            path = jax_wheel.write(context, plan, one, recipe, scratch)
            wheel = BuiltWheel(HashedFile.of(path), *origin_of(recipe))
        elif isinstance(recipe, PassedThrough):
            # The checkout's Bazel may use another hash function for its events.
            path = _with_whole_version(compiled[recipe.target], scratch, plan.timestamp)
            wheel = BuiltWheel(HashedFile.of(path), *origin_of(recipe))
        elif isinstance(recipe, ProjectWheel):
            wheel = _project_wheel(context, plan, recipe, built, scratch)
        else:
            from jaxwright.kernels import folder_wheel as standalone_wheels

            wheel = standalone_wheels.write(context, plan, one, recipe, outputs, scratch)
        if isinstance(recipe, Layered | JaxWheel) and isinstance(recipe.base.origin, Nightly):
            wheel = replace(wheel, commit=recipe.base.commit)
        built.wheels[recipe.key] = wheel
    if plan.facts.overlay_files and not workspace.output_base:
        from jaxwright.jax_wheels import overlay_drift

        for recipe in one.on_bases:
            overlay_drift.warn(context, plan, recipe, paths[recipe.base])
    if one.nightly and one.nightly.jax and not plan.request.is_release:  # For the install line.
        wheels.prepare(context, one.nightly.jax)
        mark_used(wheels.path_of(context, one.nightly.jax).parent)
    if plan.request.is_release:
        built.bases += [(base, HashedFile.of(path)) for base, path in paths.items()]
        built.bazel_version = workspace_bazel.version if workspace_bazel else built.bazel_version
        built.bazel_locks += [b.lock for b in (workspace_bazel, checkout_bazel) if b and b.lock]


def _project_wheel(
    context: Context, plan: Plan, recipe: ProjectWheel, built: Built, scratch: Path
) -> BuiltWheel:
    from jaxwright.kernels.project import wheel  # Other builds do without.

    for key, earlier in built.wheels.items():
        # One that is tagged abi3 or py3 serves later Pythons too.
        tags = parse_wheel_filename(earlier.output.path.name)[3]
        if key.name == recipe.key.name and recipe.build.python.runs(tags):
            return earlier
    return wheel.make(context, recipe.build, plan.timestamp, scratch)


def _with_whole_version(path: Path, scratch: Path, timestamp: int) -> Path:
    """jax would read 0.12.1+mine as (0, 12), and libraries compare that with their floors."""
    wheel = WheelInfo.of(path)
    version = wheel.version
    if wheel.name != "jax" or version.public != version.base_version or not version.local:
        return path
    return Contents.of(wheel.archive).write(Path(tempfile.mkdtemp(dir=scratch)), version, timestamp)


def configure(context: Context, plan: Plan) -> list[str]:
    """Do what `--configure_only` asks, and return the lines that say how to run Bazel."""
    (one,), remote = plan.sets, _reachable_remotes(context, plan)
    if one.checkout_targets:
        checkout = CheckoutBuilder(context, plan, one, remote)
        bazel = checkout.prepare()
        lines = _by_hand(bazel, checkout.program(bazel), checkout.arguments(), checkout.root)
        return [*lines, "That makes the bases. Without --configure_only they get our layer too."]
    if not one.workspace_targets:
        return ["There is nothing to configure: that wheel is made without Bazel."]
    workspace = WorkspaceBuilder(context, plan, one, remote)
    bazel = workspace.prepare()
    with plan.facts.workspace.locked(context):
        workspace.configure(bazel, workspace.base_paths({}))
    return _by_hand(bazel, workspace.program(bazel), one.workspace_targets, workspace.root)


def _by_hand(bazel: Bazel, program: list[str], arguments: Sequence[str], root: Path) -> list[str]:
    wrote = f"Wrote {root / rcfile.GENERATED}. To build with Bazel yourself:"
    return [wrote, *bazel.by_hand(program, ["build", *arguments], root)]
