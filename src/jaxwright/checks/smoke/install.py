"""Makes a new environment that holds exactly the given wheels, and what they need."""

import contextlib
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from jaxwright.bazel.workspace import Workspace
from jaxwright.checks.report import CheckFailed
from jaxwright.checks.smoke.kernel_wheels import is_kernel_wheel
from jaxwright.cuda import COMPILE_TOOLS
from jaxwright.downloads import conda_pins, emulator, pins
from jaxwright.downloads.locks import Locks
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.frozen import frozen
from jaxwright.host import pythons
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.scratch import Environment, UnresolvableError
from jaxwright.wheel.distributions import Distribution, Kind
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.machines import AARCH64, HOST, Machine

# jax.export serializes with these, and jax does not require them.
EXPORT_TOOLS = ("flatbuffers", "absl-py")


@frozen
class WheelSet:
    wheels: dict[str, WheelInfo]  # By canonical name.

    @classmethod
    def of(cls, wheels: Sequence[WheelInfo]) -> "WheelSet":
        named = by_name(wheels)
        if not any(w.project or w.provenance or w.is_plugin for w in wheels):
            raise UsageError(
                "None of these wheels is jaxlib, a CUDA wheel, a plugin or kernels for JAX."
            )
        return cls(named)

    def requirements(self, *, on_gpu: bool) -> Iterator[str]:
        """The wheels by exact path, and the official ones that complete the set."""
        extra = "[with-cuda]" if on_gpu else ""
        for name, wheel in self.wheels.items():
            is_kernels = wheel.project and wheel.project.kind is Kind.KERNELS
            yield f"{name}{extra if is_kernels else ''} @ {wheel.archive.path.as_uri()}"

        given = {wheel.project: wheel for wheel in self.wheels.values() if wheel.project}
        pin = f"=={next(iter(given.values())).version.base_version}" if given else ""
        if "jax" not in self.wheels:
            yield f"jax{pin}"
        for major in {project.cuda_major for project in given if project.cuda_major}:
            yield from COMPILE_TOOLS[major]
            if (kernels := Distribution(Kind.KERNELS, major)) not in given:
                yield f"{kernels.name}{extra}{pin}"


def by_name(wheels: Sequence[WheelInfo]) -> dict[str, WheelInfo]:
    named: dict[str, WheelInfo] = {}
    for wheel in wheels:
        path = wheel.archive.path
        if (other := named.setdefault(canonicalize_name(wheel.name), wheel)) is not wheel:
            raise UsageError(f"{other.archive.path} and {path} are both {wheel.name}. Name one.")
    return named


def by_machine(wheels: Sequence[WheelInfo]) -> dict[Machine, list[WheelInfo]]:
    """Split a release for both processors. A wheel for both, or for neither, is in each part."""
    if AARCH64.is_emulated:
        for_arm = [w for w in wheels if AARCH64.runs(w.tags) and not HOST.runs(w.tags)]
        native = [w for w in wheels if HOST.runs(w.tags) and not AARCH64.runs(w.tags)]
        if for_arm:
            here = {HOST: [wheel for wheel in wheels if wheel not in for_arm]} if native else {}
            return {**here, AARCH64: [wheel for wheel in wheels if wheel not in native]}
    return {HOST: list(wheels)}


def interpreter_for(context: Context, wheels: Sequence[WheelInfo], supplied: Path | None) -> Path:
    """Raises UsageError, which names each wheel that does not fit."""
    here = pythons.Interpreter.at(context, supplied) if supplied else None
    machine = emulator.machine_of(supplied) if supplied else next(iter(by_machine(wheels)))
    native = [wheel for wheel in wheels if machine.runs(wheel.tags)]
    asked = sorted({python for wheel in native if (python := Python.required_by(wheel.tags))})
    running = pythons.Interpreter.running(context).python

    def merit(python: Python) -> tuple[int, int, bool, Python]:
        """What jaxwright built is what is meant, rather than what lay in the folder."""
        fitting = [wheel for wheel in native if python.runs(wheel.tags)]
        return sum(bool(w.provenance) for w in fitting), len(fitting), python == running, python

    python = here.python if here else max(asked, key=merit, default=running)
    fitting = [wheel.archive.path for wheel in native if python.runs(wheel.tags)]
    if misfits := [wheel for wheel in wheels if wheel.archive.path not in fitting]:
        lines = [
            f"{w.archive.path} does not fit: it is {_why_unfit(w, python, machine)}."
            for w in misfits
        ]
        words = ["jaxwright", "smoke", *([f"--python={supplied}"] if supplied else []), *fitting]
        hint = f"To check the others: {shlex.join(map(str, words))}" if fitting else None
        raise UsageError("\n".join(lines), hint)
    if machine.is_emulated and not here:
        locks = Locks.read([*pins.folders(context), *Workspace.find(context).lock_folders])
        return emulator.python(context, locks, python)
    if found := here or pythons.find(context, python):
        return found.executable
    if HOST in conda_pins.PLATFORMS and all(map(is_kernel_wheel, wheels)):  # As `kernels` does.
        lock = conda_pins.python(context, Locks.read(pins.folders(context)), python)
        return conda_pins.program_of(context, lock)
    raise UsageError(
        f"The wheels are for Python {python}, and none was found.",
        "Name one: jaxwright smoke --python PATH WHEELS",
    )


def _why_unfit(wheel: WheelInfo, python: Python, machine: Machine) -> str:
    if not machine.runs(wheel.tags):
        if AARCH64.is_emulated and AARCH64.runs(wheel.tags):
            return f"for {AARCH64.title}. Leave out --python, and it runs under an emulator"
        return f"not for {machine.title}, so it cannot be run here"
    needed = Python.required_by(wheel.tags)
    return f"for {f'Python {needed}' if needed else min(map(str, wheel.tags))}, not Python {python}"


def create(
    context: Context, wanted: WheelSet, interpreter: Path, scratch: Path, *, on_gpu: bool
) -> Path:
    """Returns the environment's python."""
    with context.console.step("Installing into a new environment"):
        fix = "Use wheels of one version. If no published jax accepts it, also name a jax wheel."
        try:
            environment = Environment.create(context, interpreter, scratch / "env")
            exact = environment.resolve(wanted.requirements(on_gpu=on_gpu))
            fix = ""
            environment.install({n: line for n, line in exact.items() if n not in wanted.wheels})
            environment.install_files(*(wheel.archive.path for wheel in wanted.wheels.values()))
            environment.check()
        except UnresolvableError as error:
            raise CheckFailed(error.message, error.hint or fix) from None
        # Where these cannot be had, only the export checks are skipped.
        with contextlib.suppress(JaxwrightError):
            environment.install({name: name for name in EXPORT_TOOLS})
    return environment.python
