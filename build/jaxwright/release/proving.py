"""The checks that a release must pass."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from jaxwright.console import Console
from jaxwright.output.publish import Built
from jaxwright.release.matrix import Key, Matrix, WheelSet
from jaxwright.report import Result
from jaxwright.smoke.suite import SmokeRequest, smoke
from jaxwright.wheel.contents import Contents
from jaxwright.wheel.identity import Identity
from jaxwright.wheel.targets import NATIVE


def why_not_run(wheels: WheelSet, *, is_wanted: bool) -> str | None:
    if (target := wheels.plan.options.target) != NATIVE:
        return f"audited but not run: the wheels are for {target.title}"
    return None if is_wanted else "audited but not run: --nosmoke"


def smoke_results(
    console: Console, wheels: WheelSet, sealed: Mapping[Key, Built], python: Path, device: str
) -> Iterator[Result]:
    console.say(f"\nChecking {wheels.label}:")
    paths = tuple(sealed[key].output.path for key in wheels.keys)
    for result in smoke(console, SmokeRequest(paths, str(python), device)).results:
        yield replace(result, id=f"{wheels.label}.{result.id}")


def compare(first: Matrix, second: Matrix) -> Iterator[Result]:
    for (name, python), wheel in first.wheels.items():
        check = f"reproducible.{name}{f'-{python.abi}' if python else ''}"
        again = second.wheels[name, python]
        if wheel.output.sha256 == again.output.sha256:
            yield Result(check, "pass", "a second build with no caches gave the same bytes")
        else:
            names = _differing(wheel.output.path, again.output.path) or [
                "the archive's own headers"
            ]
            fix = "Look for a date, a path or a random value in them."
            yield Result(check, "fail", f"these differ in a second build: {', '.join(names)}", fix)


def _differing(*paths: Path) -> Sequence[str]:
    wheels, listings = [Identity.of(path) for path in paths], []
    for wheel in wheels:
        # Under one version, or the fingerprint would make more members differ than do.
        members = Contents.of(wheel.archive).stamped(wheels[0].version)
        listings.append({(member.name, member.mode, member.digest) for member in members})
    return sorted({name for name, _, _ in listings[0] ^ listings[1]})
