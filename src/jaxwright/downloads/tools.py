"""Makes the hash-pinned environment that the launcher gives the driver. Standard library only."""

import contextlib
import functools
import importlib.util
import json
import os
import shutil
import sys
import sysconfig
import tempfile
import venv
from collections.abc import Iterator
from pathlib import Path

from jaxwright.downloads import pip
from jaxwright.downloads.failures import download_failure
from jaxwright.errors import JaxwrightError
from jaxwright.host.cache import (
    SCRATCH,
    is_complete,
    mark_complete,
    python_in,
)
from jaxwright.host.context import Context
from jaxwright.host.files import write_if_changed
from jaxwright.host.process import Command
from jaxwright.host.tool_folder import TOOLS_MARKER, TOOLS_SEARCH_PATH, pinned_tools, tools_folder

#: Packages that are installed when a command first needs them, because they are large.
_ON_DEMAND = ("uv",)
_NEVER_IMPORTED = ("markdown-it-py", "mdurl", "pygments")  # rich needs them for other work.
_LARGE = ("pip", "py-rattler")  # They take as long as all of the others.
# Bazel's actions cannot write bytecode, and the downloads of a first build would each compile
# their own. Importing compiles only what they use, and the rest is compiled on first use.
_LARGE_MODULES = "pip._internal.commands.install, rattler"
_OTHER_MODULES = (
    "build.__main__, setuptools.build_meta, setuptools.command.bdist_wheel, auditwheel.lddtree, "
    "auditwheel.policy, elftools.elf.elffile, packaging.metadata, zlib_ng.zlib_ng, "
    "setuptools.config.pyprojecttoml, setuptools.config._validate_pyproject, "
    "setuptools.command.build_py, setuptools.command.egg_info, setuptools.command.install, yaml"
)


def install(context: Context, folder: Path) -> None:
    """pip uses one core, and two pips cannot share an environment. So each fills a half."""
    left_out = (*_ON_DEMAND, *_NEVER_IMPORTED)
    pins = {name: pin.lines for name, pin in pinned_tools().items() if name not in left_out}
    large = [pins.pop(name) for name in _LARGE]
    with _staged(context, "the build tools", folder) as staged:
        other = staged.with_name("other")
        halves = (staged, large, _LARGE_MODULES), (other, [*pins.values()], _OTHER_MODULES)
        context.children.in_parallel([functools.partial(_fill, context, *half) for half in halves])
        for entry in (entry for place in _places(other) for entry in place.iterdir()):
            if not os.path.lexists(moved := staged / entry.relative_to(other)):
                entry.rename(moved)
        _record_search_path(context, staged)


def _fill(context: Context, environment: Path, pins: list[str], modules: str) -> None:
    venv.create(environment, symlinks=sys.platform != "win32")
    python = python_in(environment)
    _pip_install(context, "the build tools", [python, "-I", _pip()], pins, environment)
    context.run([python, "-Ic", f"import gc; gc.disable(); import {modules}"])


def _places(environment: Path) -> list[Path]:
    """Return the folders that pip installs into: site-packages, and that of programs."""
    base = dict.fromkeys(("base", "platbase"), str(environment))
    return [Path(sysconfig.get_path(name, "venv", base)) for name in ("purelib", "scripts")]


def _record_search_path(context: Context, environment: Path) -> None:
    """The launcher takes it for its own `sys.path`. site-packages is relative, since it moves."""
    show = "import json, sys; print(json.dumps(sys.path))"
    standard = json.loads(context.run([python_in(environment), "-ISc", show]).last_lines(1))
    folders = [*standard, str(_places(environment)[0].relative_to(environment))]
    write_if_changed(environment / TOOLS_SEARCH_PATH, "\n".join(folders))


def program(context: Context, name: str) -> Path:
    """Return the program of a package that the tool environment gets on demand."""
    folder = tools_folder(context.cache) / name
    if not is_complete(folder / TOOLS_MARKER):
        with _staged(context, name, folder) as staged:
            python = [sys.executable, "-Im", "pip"]
            _pip_install(
                context, name, python, [pinned_tools()[name].lines], staged, f"--target={staged}"
            )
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


def _pip_install(
    context: Context, what: str, program: Command, pins: list[str], staged: Path, *options: str
) -> None:
    (file := staged.with_suffix(".txt")).write_text("".join(pins), encoding="utf-8")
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
