"""A plan: everything that a build will do, decided before anything is compiled."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxwright.downloads.locks import Locks
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python
from jaxwright.host.pythons import Interpreter
from jaxwright.pipeline.local import Local
from jaxwright.pipeline.request import Request, TestCommand

NO_BASE, SOURCE = "none", "source"  # Two origins. The others are release, nightly and file.


class WheelKey(NamedTuple):
    name: str
    python: Python | None = None  # None if the wheel suits any.
    machine: str = ""  # Empty unless the plan is for several, and the wheel suits only one.


class Origin(NamedTuple):
    """Where a wheel's base comes from."""

    name: str = NO_BASE
    reason: str = ""  # What decided that, when there was a choice.
    is_stale: bool = False  # The checkout differs from the base, and --from_source keeps it.
    commit: str | None = None  # Of the nightly that is the base.


@frozen(kw_only=True)
class Plan:
    """What the pipeline needs. Each kind of wheel adds what its own steps need."""

    wheels: Mapping[WheelKey, Origin]
    python: Python  # The first that the wheels are for.
    timestamp: int
    output_path: Path
    smoke: bool
    tests: TestCommand | None
    install_into: Interpreter | None
    tools: Interpreter
    locks: Locks
    base_files: tuple[Path, ...] = ()  # The user's wheels, which the build must not replace.
    packed_folders: tuple[Path, ...] = ()  # The output folder must not be inside one of them.
    left_out: tuple[str, ...] = ()  # Wheels of the set that are not built: official ones serve.
    heading: tuple[str, ...] = ()  # What is said before the work starts.
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def common_fields(request: Request, local: Local) -> dict[str, Any]:
    """Return the fields of a plan that every kind of wheel fills in the same way."""
    return {
        "output_path": request.output_path,
        "smoke": request.smoke,
        "tests": request.tests,
        "install_into": local.install_into,
        "tools": local.tools,
        "locks": local.locks,
    }
