"""Carries out a plan: downloads, the checkout's Bazel, our own, and the stand-alone wheels."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxwright.bazel import caches, rcfile
from jaxwright.bazel.program import Bazel
from jaxwright.execution import standalone_wheels
from jaxwright.execution.built import Built, BuiltWheel
from jaxwright.execution.checkout_build import CheckoutBuilder
from jaxwright.execution.workspace_build import WorkspaceBuilder
from jaxwright.host import process
from jaxwright.host.context import Context
from jaxwright.host.files import HashedFile
from jaxwright.native import plugin_library
from jaxwright.planning.plan import Layered, PassedThrough, Plan, origin_of
from jaxwright.wheel.machines import NATIVE


@contextlib.contextmanager
def execute(context: Context, plan: Plan, *, uncached: bool = False) -> Iterator[Built]:
    """Build every wheel of the plan. The files last until the block ends.

    With `uncached`, Bazel does all of its work again, in a temporary output base.
    """
    built, remote = Built(), reachable_remotes(context, plan)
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


def reachable_remotes(context: Context, plan: Plan) -> list[str]:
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
        elif isinstance(recipe, PassedThrough):
            # The checkout's Bazel may use another hash function for its events.
            wheel = BuiltWheel(HashedFile.of(compiled[recipe.target]), *origin_of(recipe))
        else:
            wheel = standalone_wheels.write(context, plan, one, recipe, outputs, scratch)
        built.wheels[recipe.key] = wheel
    if plan.request.is_release:
        built.bases += [(base, HashedFile.of(path)) for base, path in paths.items()]
        built.bazel_locks += [b.lock for b in (workspace_bazel, checkout_bazel) if b and b.lock]


def configure(context: Context, plan: Plan) -> list[str]:
    """Do what `--configure_only` asks, and return the lines that say how to run Bazel."""
    (one,), remote = plan.sets, reachable_remotes(context, plan)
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
        workspace.configure(workspace.base_paths({}))
    return _by_hand(bazel, workspace.program(bazel), one.workspace_targets, workspace.root)


def _by_hand(bazel: Bazel, program: list[str], arguments: Sequence[str], root: Path) -> list[str]:
    lines = [f"Wrote {root / rcfile.GENERATED}. To build with Bazel yourself:"]
    if bazel.lock:
        lines.append(f'  export PATH={process.pasteable([bazel.executable.parent])}:"$PATH"')
        program = ["bazel", *program[1:]]
    return [*lines, "  " + process.pasteable([*program, "build", *arguments], root)]
