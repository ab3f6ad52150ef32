"""Makes the hash-pinned environment that the launcher runs the driver in. Standard library only."""

import contextlib
import functools
import importlib.util
import re
import shutil
import sys
import tempfile
import venv
from collections.abc import Iterator
from pathlib import Path

from jaxwright.downloads import pip
from jaxwright.downloads.failures import download_failure
from jaxwright.errors import JaxwrightError
from jaxwright.host.cache import (
    REQUIREMENTS,
    SCRATCH,
    TOOLS_MARKER,
    is_complete,
    mark_complete,
    python_in,
    tools_folder,
)
from jaxwright.host.context import Context
from jaxwright.host.process import Command

#: Large, and of no use to a build. They are installed when a command first needs them.
_ON_DEMAND = ("uv",)
# Bazel's actions cannot write bytecode, and the downloads of a first build would each compile
# their own. Importing compiles only what they use, and the rest is compiled on first use.
_IMPORTED = (
    "pip._internal.commands.install",
    "build.__main__, setuptools.build_meta, setuptools.command.bdist_wheel, auditwheel.lddtree, "
    "auditwheel.policy, elftools.elf.elffile, packaging.requirements, zlib_ng.zlib_ng, "
    "setuptools.config.pyprojecttoml, setuptools.config._validate_pyproject, "
    "setuptools.command.build_py, setuptools.command.egg_info, setuptools.command.install",
)


def install(context: Context, folder: Path) -> None:
    with _staged(context, "the build tools", folder) as staged:
        venv.create(staged, symlinks=sys.platform != "win32")
        python = python_in(staged)
        pins = [pin for name, pin in _pins().items() if name not in _ON_DEMAND]
        _pip_install(context, "the build tools", [python, "-I", _pip()], pins, staged)
        imports = ([str(python), "-Ic", f"import {modules}"] for modules in _IMPORTED)
        context.children.in_parallel([functools.partial(context.run, one) for one in imports])


def program(context: Context, name: str) -> Path:
    """Return the program of a package that the tool environment gets on demand."""
    folder = tools_folder(context.cache) / name
    if not is_complete(folder / TOOLS_MARKER):
        with _staged(context, name, folder) as staged:
            python = [sys.executable, "-Im", "pip"]
            _pip_install(context, name, python, [_pins()[name]], staged, f"--target={staged}")
    return folder / "bin" / (f"{name}.exe" if sys.platform == "win32" else name)


@contextlib.contextmanager
def _staged(context: Context, what: str, folder: Path) -> Iterator[Path]:
    """The folder appears whole or not at all, so runs need not take turns."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        context.console.step(f"Setting up {what}"),
        tempfile.TemporaryDirectory(prefix=SCRATCH, dir=folder.parent) as scratch,
    ):
        yield (staged := Path(scratch, "tools"))
        mark_complete(staged / TOOLS_MARKER)
        try:
            staged.rename(folder)
        except OSError:
            if not is_complete(folder / TOOLS_MARKER):  # If it is, another run was quicker.
                raise


def _pins() -> dict[str, str]:
    """Return each package's lines of the requirements file."""
    entries = re.split(r"(?m)^(?=\w)", REQUIREMENTS.read_text(encoding="utf-8"))
    return {entry.partition("==")[0]: entry for entry in entries if entry}


def _pip_install(
    context: Context, what: str, program: Command, pins: list[str], staged: Path, *options: str
) -> None:
    (file := staged.with_name("requirements.txt")).write_text("".join(pins), encoding="utf-8")
    command = [*program, *pip.OPTIONS, "install", "--no-compile", "--require-hashes", *options]
    command += ["--only-binary=:all:", "--no-deps", "--no-user", "--requirement", file]
    if (result := pip.run(context, command, staged.parent)).status:
        raise download_failure(context, what, result.output, staged.parents[1])


def _pip() -> Path:
    """Return a script with which any Python can run this one's pip."""
    spec = importlib.util.find_spec("pip")  # It has bytecode, so it starts 1.5 s sooner.
    if (
        spec
        and spec.origin
        and (runner := Path(spec.origin).with_name("__pip-runner__.py")).exists()
    ):
        return runner
    if spec := importlib.util.find_spec("ensurepip"):
        bundled = Path(spec.origin or "").parent / "_bundled"
        # Debian and Fedora keep it elsewhere.
        for folder in (bundled, Path("/usr/share/python-wheels")):
            if wheel := max(folder.glob("pip-*.whl"), default=None):
                return wheel / "pip"
    raise JaxwrightError(
        f"{sys.executable} has neither pip nor ensurepip, so it cannot fetch the build tools.",
        "Install one of them. On Debian and Ubuntu: apt install python3-venv",
    )
