"""JAX's own wheels: jaxlib, the CUDA wheels, `jax` and `jax-cache`. It is a `WheelKind`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jaxwright.checks.report import Report
from jaxwright.host.context import Context
from jaxwright.jax_wheels.execute import build
from jaxwright.jax_wheels.facts import gather
from jaxwright.jax_wheels.plan import JaxPlan
from jaxwright.jax_wheels.planner import plan
from jaxwright.pipeline.built import Built

if TYPE_CHECKING:
    from jaxwright.pipeline.fetch import Downloads

__all__ = ["build", "check", "describe", "downloads", "gather", "plan"]


def describe(context: Context, plan: JaxPlan) -> Iterator[str]:
    from jaxwright.jax_wheels import dry_run

    return dry_run.describe(context, plan)


def check(context: Context, plan: JaxPlan, built: Built, beside: Sequence[Path]) -> Report | None:
    if not (plan.smoke and plan.sets[0].machine.runs_here):
        return None
    from jaxwright.checks.smoke.suite import SmokeRequest, run_smoke
    from jaxwright.downloads import emulator

    python, one = plan.smoke_python, plan.sets[0]
    if one.machine.is_emulated:
        python = str(emulator.python(context, plan.locks, one.python))
    context.console.say()
    return run_smoke(context, SmokeRequest((*built.paths.values(), *beside), python))


def downloads(context: Context, plan: JaxPlan) -> "Downloads":
    from jaxwright.jax_wheels import offline

    return offline.downloads(context, plan)
