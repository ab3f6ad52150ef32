"""Lists what a plan of JAX's wheels downloads, for `fetch`."""

from collections.abc import Iterator

from packaging.version import Version

from jaxwright import cuda
from jaxwright.bazel.program import BazelRelease
from jaxwright.checks.smoke.install import EXPORT_TOOLS
from jaxwright.downloads import emulator, wheels
from jaxwright.host.context import Context
from jaxwright.jax_wheels.bases import Released
from jaxwright.jax_wheels.checkout_build import CheckoutBuilder
from jaxwright.jax_wheels.plan import JaxPlan, Layered, SetPlan, Unlayered
from jaxwright.kernels.workspace_build import WorkspaceBuilder
from jaxwright.pipeline.fetch import Downloads
from jaxwright.wheel.distributions import Kind


def downloads(context: Context, plan: JaxPlan) -> Downloads:
    """Only a checkout's Bazel knows what it needs, so that part is fetched at once."""
    bazels: dict[str, BazelRelease | None] = {}
    for one in plan.sets:
        if one.workspace:
            ours = WorkspaceBuilder(context, one.workspace, plan.bazel.remote_options)
            bazels |= dict.fromkeys(
                [one.workspace.local.workspace.bazel_version, ours.bazel_version]
            )
        if build := one.checkout_build:
            bazels[build.checkout.bazel_version] = build.checkout.bazel_release
        if one.checkout_targets:
            # A server of the offline network may be out of reach, and nothing is compiled.
            CheckoutBuilder(context, plan, one, remote_options=[]).fetch_into(plan.output_path)

    bases = [base for one in plan.sets for base in one.bases]
    pinned = [base.origin.wheel for base in bases if isinstance(base.origin, Released)]
    official = [base.origin for one in plan.sets if plan.smoke for base in one.official]
    pinned += [origin.wheel for origin in official if isinstance(origin, Released)]
    pinned += [one.nightly.jax for one in plan.sets if one.nightly and one.nightly.jax]
    pinned += filter(None, (one.kernels.cuda_runtime for one in plan.sets))
    versions = {Version(base.version.public) for base in bases}
    run = [one for one in plan.sets if plan.smoke and one.machine.runs_here]
    emulated = [one for one in run if one.machine.is_emulated]
    toolchains = [lock for one in plan.sets for lock in one.kernels.locks]
    toolchains += (
        k for one in emulated for k in emulator.locks_for(context, plan.locks, one.python)
    )
    return Downloads(
        pythons=[one.python for one in plan.sets],
        wheels=pinned,
        releases=[*filter(None, map(plan.locks.find_release, versions))],
        toolchains=toolchains,
        bazels=bazels,
        packages=(
            (
                "what --smoke installs",
                emulator.python(context, plan.locks, one.python) if one in emulated else one.python,
                [*_for_smoke(context, one), *EXPORT_TOOLS],
            )
            for one in run
        ),
    )


def _for_smoke(context: Context, one: SetPlan) -> Iterator[str]:
    bases = [recipe.base for recipe in one.wheels if isinstance(recipe, Layered | Unlayered)]
    is_published = one.accepted_by_jax or any(base.project.kind is Kind.JAX for base in bases)
    pin = f"=={bases[0].version.base_version}" if bases and is_published and not one.nightly else ""
    yield (
        str(wheels.path_of(context, one.nightly.jax))
        if one.nightly and one.nightly.jax
        else f"jax{pin}"
    )
    for project in (base.project for base in bases):
        if project.kind is Kind.KERNELS and project.cuda_major:
            yield from (f"{project.name}[with-cuda]{pin}", *cuda.COMPILE_TOOLS[project.cuda_major])
