"""Makes a new environment that holds exactly the given wheels, and what they need."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from jaxwright import describe_python
from jaxwright.console import Console
from jaxwright.errors import UsageError
from jaxwright.fetch.failures import download_failure, is_about_access
from jaxwright.fetch.uv import Uv
from jaxwright.inspection.installation import COMPILE_TOOLS as COMPILE_TOOLS
from jaxwright.process import Result
from jaxwright.report import CheckFailed
from jaxwright.tools import describe
from jaxwright.wheel.identity import Identity
from jaxwright.wheel.kinds import Kind, Project
from jaxwright.wheel.tags import Python
from jaxwright.wheel.targets import NATIVE

# jax.export serializes with these, and jax does not require them.
EXPORT_TOOLS = ("flatbuffers", "absl-py")


@dataclass(frozen=True)
class WheelSet:
    wheels: dict[str, Identity]  # By canonical name.
    python: Python | None  # None if any will do.

    @classmethod
    def of(cls, wheels: Sequence[Identity]) -> "WheelSet":
        named: dict[str, Identity] = {}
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
        pythons = {python for wheel in wheels if (python := Python.required_by(wheel.tags))}
        if len(pythons) > 1:
            listing = " and ".join(map(str, sorted(pythons)))
            raise UsageError(f"These wheels are not one set: they are for Python {listing}.")
        return cls(named, pythons.pop() if pythons else None)

    def interpreter(self, console: Console, supplied: Path | None) -> Path:
        if supplied:
            found = Python.described_by(describe(console, supplied))
            if self.python not in (None, found):
                raise UsageError(f"The wheels are for Python {self.python}; {supplied} is {found}.")
            return supplied
        if found_here := find_interpreter(console, self.python):
            return found_here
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


def find_interpreter(
    console: Console, python: Python | None, preferred: Sequence[Path] = ()
) -> Path | None:
    if not preferred and python in (None, Python.described_by(describe_python.describe(()))):
        return Path(sys.executable)
    for candidate in (*preferred, Path(sys.executable), *_interpreters_called(f"python{python}")):
        # A pyenv shim is on PATH even when its version is not active.
        with contextlib.suppress(UsageError):
            if Python.described_by(describe(console, candidate)) == python:
                return candidate
    return None


def create(
    console: Console, wanted: WheelSet, interpreter: Path, scratch: Path, *, on_gpu: bool
) -> Path:
    """Returns the environment's python."""
    folder, request, resolved = scratch / "env", scratch / "wanted.txt", scratch / "resolved.txt"
    python = folder / "bin" / "python"
    target = f"--python={python}"
    request.write_text("".join(f"{line}\n" for line in wanted.requirements(on_gpu=on_gpu)))

    def require(result: Result, fix: str = "") -> None:
        if result.status and is_about_access(result.output):
            raise download_failure("the wheels' requirements", result.output, scratch)
        if result.status:
            raise CheckFailed(result.last_lines(12), fix)

    with console.step("Installing into a new environment"):
        uv = Uv.configured(console)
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


def _is_plugin(wheel: Identity) -> bool:
    entry_points = wheel.archive.info("entry_points.txt")
    if entry_points and "[jax_plugins]" in entry_points.text():
        return True
    return any(name.startswith("jax_plugins/") for name in wheel.archive.members)


def _interpreters_called(name: str) -> Iterator[Path]:
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for folder in (*os.get_exec_path(), *sorted(map(str, pyenv.glob("versions/*/bin")))):
        if found := shutil.which(name, path=folder):
            yield Path(found).absolute()
