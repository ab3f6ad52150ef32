"""Finds Python interpreters, and asks what they are."""

import contextlib
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from jaxwright import LAUNCHED_FROM
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host import describe_python
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.host.files import executable_named, expand_home, short_digest
from jaxwright.host.tool_folder import pinned_tools, tools_folder

if TYPE_CHECKING:  # It is slow to import, and most builds need no metadata.
    from importlib.metadata import Distribution

_PACKAGING_TOOLS = (
    *("auditwheel", "build", "packaging", "pyelftools", "setuptools", "wheel"),
    "zlib-ng",  # Python's own zlib would give other bytes under the same file name.
)


@frozen
class Interpreter:
    executable: Path
    version: str
    free_threaded: bool
    build: str
    packages: Mapping[str, str | None]  # The version of each that was asked about.
    site_packages: str
    is_externally_managed: bool
    search_path: Sequence[str]
    has_headers: bool  # Whether our compiler can build extension modules for it.

    @classmethod
    def at(
        cls, context: Context, executable: Path, *packages: str, options: Sequence[str] = ("-I",)
    ) -> "Interpreter":
        command = [str(executable), "-B", *options, describe_python.__file__, *packages]
        with contextlib.suppress(OSError):
            # A .pth file or a sitecustomize may print too.
            for line in reversed(context.run(command, timeout=60).output.splitlines()):
                with contextlib.suppress(TypeError, ValueError):
                    return cls(executable, **json.loads(line))
        raise UsageError(f"{executable} is not a working Python, version 3.8 or later.")

    @classmethod
    def running(cls, context: Context, *packages: str) -> "Interpreter":
        # A first dry run borrows a temporary environment, and shows the one that a build would use.
        executable = context.environ.get("JAXWRIGHT_PLANNED_PYTHON", sys.executable)
        return cls(Path(executable), **describe_python.describe(packages))

    @property
    def python(self) -> Python:
        return Python(int(self.version.split(".")[1]), self.free_threaded)

    @property
    def digest(self) -> str:
        """Changes when the interpreter or one of `packages` does."""
        return short_digest(self.build, json.dumps(self.packages))

    def installed(self, name: str) -> list["Distribution"]:
        return _distributions([self.site_packages], name)

    def importable(self) -> dict[str, "Distribution"]:
        """Return what a program finds, by name. That may be outside the environment's folder."""
        found = reversed(_distributions(self.search_path))
        return {canonicalize_name(package.name): package for package in found}


def _distributions(folders: Sequence[str], name: str | None = None) -> list["Distribution"]:
    from importlib.metadata import Distribution

    return list(filter(_has_metadata, Distribution.discover(name=name, path=list(folders))))


def _has_metadata(package: "Distribution") -> bool:
    """An interrupted uninstall can leave an empty .dist-info folder."""
    text = package.read_text("METADATA") or package.read_text("PKG-INFO") or ""
    return bool(re.search(r"(?m)^Name: *\S", text) and re.search(r"(?m)^Version: *\S", text))


def for_packaging(context: Context, named: str | None) -> Interpreter:
    """Return the Python that runs Bazel's actions: `--python_bin_path`, or else this one."""
    if named:
        executable = executable_named(named, "--python_bin_path")
        found = Interpreter.at(context, executable, *_PACKAGING_TOOLS)
    elif Path(sys.prefix) == tools_folder(context.cache):  # It holds just what the pins say.
        pins = pinned_tools()
        versions = {name: pins[name].version for name in _PACKAGING_TOOLS}
        found = replace(Interpreter.running(context), packages=versions)
    else:
        found = Interpreter.running(context, *_PACKAGING_TOOLS)
    if found.python.minor < 11:
        raise UsageError(f"{named} is Python {found.python}; the tools need 3.11 or later.")
    if missing := [name for name, version in found.packages.items() if version is None]:
        hint = f"Run: {shlex.join([str(found.executable), '-m', 'pip', 'install', *missing])}"
        if named:
            hint += f"\nOr pass --python_version={found.python} instead, to use our own tools."
        raise UsageError(f"{found.executable} lacks {', '.join(missing)}.", hint)
    return found


def for_install(context: Context, named: str) -> Interpreter:
    """Return the Python that `--install` names by its folder or program, or else the active one."""
    active = map(context.environ.get, ("VIRTUAL_ENV", LAUNCHED_FROM, "CONDA_PREFIX"))
    if not (chosen := named or next(filter(None, active), None)):
        raise UsageError(
            "--install found no active environment.",
            "Activate one, or name its folder or its python: --install=PATH",
        )
    if (folder := expand_home(chosen)).is_dir():
        programs = (folder / name for name in ("bin/python", "Scripts/python.exe", "python.exe"))
        if not (chosen := next((str(path) for path in programs if path.is_file()), None)):
            raise UsageError(
                f"--install: {folder} is not an environment: it has no bin/python.",
                "Name the folder of a virtual environment, or its python.",
            )
    found = Interpreter.at(context, executable_named(chosen, "--install"))
    if found.is_externally_managed or not os.access(found.site_packages, os.W_OK):
        raise UsageError(
            f"--install: {found.site_packages} is the system's, or is not writable.",
            "Use a virtual environment.",
        )
    site_packages = Path(found.site_packages)
    owner = _environment_holding(site_packages.resolve())
    if owner and owner != _environment_holding(site_packages):
        raise UsageError(
            f"--install: {site_packages} is a link into the environment {owner}.",
            f"Use an environment that has its own folder, or name the other one: --install={owner}",
        )
    return found


def _environment_holding(path: Path) -> Path | None:
    roots = (p for p in path.parents if (p / "pyvenv.cfg").exists() or (p / "conda-meta").exists())
    return next((root.resolve() for root in roots), None)


def find(context: Context, python: Python | None, *preferred: Interpreter) -> Interpreter | None:
    """Look for that Python among `preferred`, this one, those on PATH and pyenv's."""
    for known in (*preferred, Interpreter.running(context)):
        if python in (None, known.python):
            return known
    for executable in _programs_called(context, f"python{python}"):
        with contextlib.suppress(UsageError):  # A pyenv shim is there even if it is not active.
            if (found := Interpreter.at(context, executable)).python == python:
                return found
    return None


def _programs_called(context: Context, name: str) -> Iterator[Path]:
    pyenv = expand_home(context.environ.get("PYENV_ROOT") or "~/.pyenv")
    for folder in (
        *os.get_exec_path(context.environ),
        *sorted(map(str, pyenv.glob("versions/*/bin"))),
    ):
        if found := shutil.which(name, path=folder):
            yield Path(found).absolute()
