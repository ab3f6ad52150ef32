"""The steps that every wheel takes, in their one order.

    request -> gather -> plan -> build -> stage -> check -> publish -> install or index

A `WheelKind` makes the wheels, and a `Delivery` takes them from there. Nothing that the user has is
replaced before the checks pass.
"""

import contextlib
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from jaxwright.checks.report import ChecksFailedError, Report
from jaxwright.host.cache import FAILED
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest
from jaxwright.pipeline.built import Built
from jaxwright.pipeline.manifest import Entry
from jaxwright.pipeline.plan import Plan
from jaxwright.pipeline.request import Request

if TYPE_CHECKING:
    from jaxwright.pipeline.fetch import Downloads

_Request = TypeVar("_Request", bound=Request, contravariant=True)
_Facts = TypeVar("_Facts")
_Plan = TypeVar("_Plan", bound=Plan)

#: Each wheel's entry in the manifest, and its path. With --editable, that is its folder.
Delivered = Sequence[tuple[Entry, Path]]


class WheelKind(Protocol[_Request, _Facts, _Plan]):
    """One kind of wheel. A module with these functions is one."""

    def gather(
        self, context: Context, request: _Request
    ) -> contextlib.AbstractContextManager[_Facts]:
        """Do all of the reading, and hold what was read for as long as it is in use."""

    def plan(self, request: _Request, facts: _Facts) -> _Plan:
        """Decide everything. This reads nothing, and runs nothing."""

    def describe(self, context: Context, plan: _Plan) -> Iterable[str]:
        """Say what `build` would do."""

    def build(self, context: Context, plan: _Plan) -> contextlib.AbstractContextManager[Built]:
        """Make the wheels, and keep their files until the block ends."""

    def check(
        self, context: Context, plan: _Plan, built: Built, beside: Sequence[Path]
    ) -> Report | None:
        """Run the checks that the plan has. `beside` are earlier wheels of the same set."""

    def downloads(self, context: Context, plan: _Plan) -> "Downloads":
        """List what `build` and `check` would download."""


AnyKind = WheelKind[Any, Any, Any]


class Delivery(Protocol):
    """Where wheels go: an output folder, editable folders, or a release."""

    def check_destination(self) -> None:
        """Find out before the build whether its result will have anywhere to go."""

    def describe(self) -> Iterable[str]:
        """Say what the other steps would do, if a dry run does not make that plain."""

    def stage(self, built: Built, held: contextlib.ExitStack) -> Built:
        """Return the wheels as they will be published. `held` lasts until all is done."""

    def check(self, staged: Built) -> Report | None: ...

    def publish(
        self, staged: Built, report: Report | None, held: contextlib.ExitStack
    ) -> Delivered: ...

    def finish(self, staged: Built, report: Report | None) -> None:
        """Install the wheels or add them to an index, and say what the user does next."""


@contextlib.contextmanager
def planned(context: Context, kind: AnyKind, request: Request) -> Iterator[Any]:
    with kind.gather(context, request) as facts:
        plan: Plan = kind.plan(request, facts)
        for note in plan.notes:
            context.console.note(note)
        for warning in plan.warnings:
            context.console.warn(warning)
        if plan.heading:
            context.console.say(*plan.heading)
        yield plan


def deliver(
    context: Context, kind: AnyKind, plan: Plan, delivery: Delivery
) -> tuple[Delivered, Report | None]:
    """Build the plan's wheels and deliver them. A failed check raises ChecksFailedError."""
    with kind.build(context, plan) as built, contextlib.ExitStack() as held:
        staged = delivery.stage(built, held)
        report = delivery.check(staged)
        if report and report.exit_status:
            folder = _keep_failed(context, plan, staged)
            context.console.say(
                f"\nA check failed, so nothing was published, and {plan.output_path} is as it was.",
                f"The wheels that failed are in {folder}.",
            )
            raise ChecksFailedError(report)
        delivered = delivery.publish(staged, report, held)
        delivery.finish(staged, report)
    return delivered, report


def _keep_failed(context: Context, plan: Plan, staged: Built) -> Path:
    """Each output folder's last failure is kept, until `clean` removes it."""
    folder = context.cache / FAILED / short_digest(str(plan.output_path))
    with context.locked(folder.with_suffix(".lock"), folder):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for wheel in staged.wheels.values():
            wheel.copied_to(folder)
    return folder
