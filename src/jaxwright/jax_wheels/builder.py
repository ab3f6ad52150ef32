"""What the runs of our own Bazel and of a checkout's have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxwright.host.context import Context
from jaxwright.jax_wheels.plan import Plan, SetPlan


@dataclass(frozen=True)
class Builder:
    context: Context
    plan: Plan
    set: SetPlan
    remote_options: Sequence[str]
    output_base: Path | None = None  # Set for a build that is to reuse no result.
