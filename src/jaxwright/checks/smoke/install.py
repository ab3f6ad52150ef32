"""Makes a new environment that holds exactly the given wheels, and what they need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from jaxwright.checks.report import CheckFailed
from jaxwright.cuda import COMPILE_TOOLS
from jaxwright.downloads.failures import download_failure, is_about_access
from jaxwright.downloads.uv import Uv
from jaxwright.errors import UsageError
from jaxwright.host import pythons
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.host.process import Result
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.machines import NATIVE
from jaxwright.wheel.projects import Kind, Project

# jax.export serializes with these, and jax does not require them.
EXPORT_TOOLS = ("flatbuffers", "absl-py")


@dataclass(frozen=True)
class WheelSet:
    wheels: dict[str, WheelInfo]  # By canonical name.
    python: Python | None  # None if any will do.

    @classmethod
    def of(cls, wheels: Sequence[WheelInfo]) -> "WheelSet":
        named: dict[str, WheelInfo] = {}
        for wheel in wheels:
            path = wheel.archive.path
            if (other := named.setdefault(canonicalize_name(wheel.name), wheel)) is not wheel:
                raise UsageError(
                    f"{other.archive.path} and {path} are both {wheel.name}. Name one."
                )
            if not NATIVE.runs(wheel.tags):
                raise UsageError(f"{path} is not for Linux x86-64, so it cannot be run here.")
        if not any(wheel.project or _is_plugin(wheel) for wheel in wheels):
            raise UsageError("None of these wheels is jaxlib, a CUDA wheel or a plugin for JAX.")
        needed = {python for wheel in wheels if (python := Python.required_by(wheel.tags))}
        if len(needed) > 1:
            listing = " and ".join(map(str, sorted(needed)))
            raise UsageError(f"These wheels are not one set: they are for Python {listing}.")
        return cls(named, needed.pop() if needed else None)

    def interpreter(self, context: Context, supplied: Path | None) -> Path:
        if supplied:
            found = pythons.Interpreter.at(context, supplied).python
            for wheel in (wheel for wheel in self.wheels.values() if not found.runs(wheel.tags)):
                needed = f"Python {self.python}" if self.python else min(map(str, wheel.tags))
                raise UsageError(f"The wheels are for {needed}; {supplied} is {found}.")
            return supplied
        if found_here := pythons.find(context, self.python):
            return found_here.executable
        raise UsageError(
            f"The wheels are for Python {self.python}, and none was found.",
            "Name one: jaxwright smoke --python PATH WHEELS",
        )

    def requirements(self, *, on_gpu: bool) -> Iterator[str]:
        """The wheels by exact path, and the official ones that complete the set."""
        extra = "[with-cuda]" if on_gpu else ""
        for name, wheel in self.wheels.items():
            is_kernels = wheel.project and wheel.project.kind is Kind.KERNELS
            yield f"{name}{extra if is_kernels else ''} @ {wheel.archive.path.as_uri()}"

        ours = {wheel.project: wheel for wheel in self.wheels.values() if wheel.project}
        pin = f"=={next(iter(ours.values())).version.base_version}" if ours else ""
        if "jax" not in self.wheels:
            yield f"jax{pin}"
        for major in {project.cuda_major for project in ours if project.cuda_major}:
            yield from COMPILE_TOOLS[major]
            if (kernels := Project(Kind.KERNELS, major)) not in ours:
                yield f"{kernels.name}{extra}{pin}"


def create(
    context: Context, wanted: WheelSet, interpreter: Path, scratch: Path, *, on_gpu: bool
) -> Path:
    """Returns the environment's python."""
    folder, request, resolved = scratch / "env", scratch / "wanted.txt", scratch / "resolved.txt"
    python = folder / "bin" / "python"
    target = f"--python={python}"
    request.write_text("".join(f"{line}\n" for line in wanted.requirements(on_gpu=on_gpu)))

    def require(result: Result, fix: str = "") -> None:
        if result.status and is_about_access(result.output):
            raise download_failure(context, "the wheels' requirements", result.output, scratch)
        if result.status:
            raise CheckFailed(result.last_lines(12), fix)

    with context.console.step("Installing into a new environment"):
        uv = Uv.configured(context)
        require(uv.run("venv", "--quiet", f"--python={interpreter}", folder, cwd=scratch))
        left_out = [f"--no-emit-package={name}" for name in wanted.wheels]
        # Relative names: uv splits some of its path arguments at spaces.
        options = [target, "--quiet", *left_out, f"--output-file={resolved.name}"]
        require(
            uv.resolve("compile", request.name, *options, cwd=scratch),
            "Use wheels of one version. If no published jax accepts it, also name a jax wheel.",
        )
        require(uv.resolve("install", target, "--no-deps", "-r", resolved.name, cwd=scratch))
        # A cache of their own: the shared one would keep most of a gigabyte from every build.
        paths = [wheel.archive.path for wheel in wanted.wheels.values()]
        own_cache = f"--cache-dir={scratch / 'unpacked'}"
        require(uv.run("pip", "install", target, "--no-deps", own_cache, *paths, cwd=scratch))
        require(uv.run("pip", "check", target, cwd=scratch))
        # Where these cannot be had, only the export checks are skipped.
        uv.resolve("install", target, "--no-deps", *EXPORT_TOOLS, cwd=scratch)
    return python


def _is_plugin(wheel: WheelInfo) -> bool:
    entry_points = wheel.archive.info("entry_points.txt")
    if entry_points and "[jax_plugins]" in entry_points.text():
        return True
    return any(name.startswith("jax_plugins/") for name in wheel.archive.members)
