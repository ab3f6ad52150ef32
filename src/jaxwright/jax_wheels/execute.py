"""Builds a plan of JAX's wheels: downloads, then the checkout's Bazel, then our own."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jaxwright.bazel import rcfile
from jaxwright.bazel.program import Bazel
from jaxwright.downloads import wheels
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.frozen import frozen
from jaxwright.host.cache import mark_used
from jaxwright.host.context import Context
from jaxwright.host.files import HashedFile, write_if_changed
from jaxwright.jax_wheels.bases import Base, Compiled
from jaxwright.jax_wheels.bazel_inputs import inputs_of
from jaxwright.jax_wheels.plan import JaxPlan, Layered, PassedThrough, SetPlan, Unlayered
from jaxwright.kernels.workspace_build import WorkspaceBuilder
from jaxwright.pipeline.built import Built, BuiltWheel, MatchingJax
from jaxwright.wheel.contents import Contents
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.machines import HOST


@dataclass
class JaxBuilt(Built):
    """For a release's provenance: the file that each base was, and each Bazel that we brought."""

    bases: dict[Base, Path] = field(default_factory=dict)
    bazels: list[Bazel] = field(default_factory=list)
    bazel_version: str | None = None  # In our own workspace.

    @property
    def bazel_locks(self) -> list[CondaLock]:
        return [bazel.lock for bazel in self.bazels if bazel.lock]


@contextlib.contextmanager
def build(context: Context, plan: JaxPlan, *, uncached: bool = False) -> Iterator[JaxBuilt]:
    """With `uncached`, Bazel does all of its work again, in a temporary output base."""
    built, remote = JaxBuilt(), _reachable_remotes(context, plan)
    with context.scratch() as scratch, contextlib.ExitStack() as workspace_held:
        builder = _SetBuilder(context, plan, remote, scratch, scratch if uncached else None)
        for one in plan.sets:
            builder.build(one, workspace_held, built)
            if plan.is_release or plan.smoke:  # Other builds need not wait for the checks.
                for key in (recipe.key for recipe in one.to_build):
                    built.wheels[key] = built.wheels[key].copied_to(scratch)
                workspace_held.close()
        built.jax = _matching_jax(context, plan)
        for path, text in plan.overlay_records.items():
            write_if_changed(path, text)
        yield built


def _reachable_remotes(context: Context, plan: JaxPlan) -> list[str]:
    runs_bazel = any(one.workspace or one.checkout_targets for one in plan.sets)
    return plan.bazel.reachable_options(context) if runs_bazel else []


@frozen
class _SetBuilder:
    context: Context
    plan: JaxPlan
    remote: Sequence[str]
    scratch: Path
    output_base: Path | None

    def build(self, one: SetPlan, workspace_held: contextlib.ExitStack, built: JaxBuilt) -> None:
        context, plan = self.context, self.plan
        overlay = [file for recipe in one.on_bases for file in recipe.overlay]
        if overlay and one.machine == HOST:
            from jaxwright.plugins.library import check_overlaid

            check_overlaid(context, overlay)
        checkout = None
        if one.checkout_targets:
            from jaxwright.jax_wheels.checkout_build import CheckoutBuilder

            checkout = CheckoutBuilder(context, plan, one, self.remote, self.output_base)
        ours = one.workspace and WorkspaceBuilder(
            context, one.workspace, self.remote, self.output_base
        )
        its_bazel = checkout.prepare() if checkout else None
        # Before the compile, so that a failed download does not come after hours.
        our_bazel = ours.prepare() if ours else None
        compiled = checkout.compile(its_bazel) if checkout and its_bazel else {}
        paths, outputs = _base_paths(context, one, compiled), {}
        if ours and our_bazel:
            workspace_held.enter_context(ours.plan.local.workspace.locked(context))
            outputs = ours.build(our_bazel, inputs_of(one, paths))
            built.bazel_version = our_bazel.version
        built.bases |= paths
        built.bazels += filter(None, [our_bazel, its_bazel])

        for recipe in one.to_build:
            origin = plan.wheels[recipe.key]
            if isinstance(recipe, Layered):
                files = {file.path.suffix: file for file in outputs[recipe.target]}
                built.wheels[recipe.key] = BuiltWheel(files[".whl"], origin, files.get(".zip"))
                continue
            folder = Path(tempfile.mkdtemp(dir=self.scratch))
            if isinstance(recipe, Unlayered):
                from jaxwright.jax_wheels import unlayered

                path = unlayered.write(context, plan, one, recipe, paths[recipe.base], folder)
            elif isinstance(recipe, PassedThrough):
                path = _with_whole_version(compiled[recipe.target], folder, plan.timestamp)
            else:
                from jaxwright.jax_wheels import cache_wheel

                path = cache_wheel.write(folder, plan.suffix, plan.timestamp)
            built.wheels[recipe.key] = BuiltWheel(HashedFile.of(path), origin)


def _base_paths(context: Context, one: SetPlan, compiled: Mapping[str, Path]) -> dict[Base, Path]:
    """`compiled` has the wheel that each of the checkout's targets made."""
    return {
        base: compiled[base.origin.target]
        if isinstance(base.origin, Compiled)
        else wheels.path_of(context, base.origin.wheel)
        for base in one.bases
    }


def _matching_jax(context: Context, plan: JaxPlan) -> MatchingJax:
    one, checkout, nightly = plan.sets[0], plan.checkout, None
    if one.nightly and one.nightly.jax and not plan.is_release:
        wheels.prepare(context, one.nightly.jax)
        nightly = wheels.path_of(context, one.nightly.jax)
        mark_used(nightly.parent)
    return MatchingJax(
        one.accepted_by_jax,
        None if any(recipe.key.name == "jax" for recipe in one.wheels) else nightly,
        (checkout.copied_from or checkout.root) if checkout else None,
        checkout.oldest_jaxlib if checkout else None,
    )


def _with_whole_version(path: Path, folder: Path, timestamp: int) -> Path:
    """jax would read 0.12.1+mine as (0, 12), and libraries compare that with their floors."""
    wheel = WheelInfo.of(path)
    version = wheel.version
    if wheel.name != "jax" or version.public != version.base_version or not version.local:
        return path
    return Contents.of(wheel.archive).write(folder, version, timestamp)


def configure(context: Context, plan: JaxPlan) -> list[str]:
    """Do what `--configure_only` asks, and return the lines that say how to run Bazel."""
    (one,), remote = plan.sets, _reachable_remotes(context, plan)
    if one.checkout_targets:
        from jaxwright.jax_wheels.checkout_build import CheckoutBuilder

        checkout = CheckoutBuilder(context, plan, one, remote)
        bazel = checkout.prepare()
        lines = _by_hand(bazel, checkout.program(bazel), checkout.arguments(), checkout.root)
        return [*lines, "That makes the bases. Without --configure_only they get our layer too."]
    if not one.workspace:
        return ["There is nothing to configure: that wheel is made without Bazel."]
    ours = WorkspaceBuilder(context, one.workspace, remote)
    bazel = ours.prepare()
    with one.workspace.local.workspace.locked(context):
        ours.configure(bazel, inputs_of(one, _base_paths(context, one, {})))
    return _by_hand(bazel, ours.program(bazel), one.workspace.targets, ours.root)


def _by_hand(bazel: Bazel, program: list[str], arguments: Sequence[str], root: Path) -> list[str]:
    wrote = f"Wrote {root / rcfile.GENERATED}. To build with Bazel yourself:"
    return [wrote, *bazel.by_hand(program, ["build", *arguments], root)]
