"""Makes the hash-pinned environment that the launcher runs the driver in. Standard library only."""

import importlib.util
import shutil
import sys
import tempfile
import venv
from pathlib import Path

from jaxwright.downloads import pip
from jaxwright.downloads.failures import download_failure
from jaxwright.errors import JaxwrightError
from jaxwright.host.cache import REQUIREMENTS, SCRATCH, is_complete, mark_complete, python_in
from jaxwright.host.context import Context

# Bazel's actions cannot write bytecode, and the pips of a first build would each compile their
# own. Whatever else is used is compiled when it is first imported.
_COMPILED = ("auditwheel", "build", "elftools", "packaging", "pip", "pyproject_hooks", "setuptools")


def install(context: Context, marker: Path) -> None:
    """Make the folder of `marker`. It appears whole or not at all, so runs need not take turns."""
    folder = marker.parent
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        context.console.step("Setting up the build tools"),
        tempfile.TemporaryDirectory(prefix=SCRATCH, dir=folder.parent) as scratch,
    ):
        venv.create(staged := Path(scratch, "tools"), symlinks=sys.platform != "win32")
        python = python_in(staged)
        command: list[str | Path] = [python, "-I", _pip(), *pip.OPTIONS, "install", "--no-compile"]
        command += ["--require-hashes", "--only-binary=:all:", "--no-deps", "--no-user"]
        result = pip.run(context, [*command, "--requirement", REQUIREMENTS], Path(scratch))
        if result.status:
            raise download_failure(context, "the build tools", result.output, folder)
        packages = [path for name in _COMPILED for path in staged.glob(f"lib/*/*/{name}")]
        context.run([python, "-Im", "compileall", "-qq", "-j0", "-x", "/tests/", "--", *packages])
        mark_complete(staged / marker.name)
        try:
            staged.rename(folder)
        except OSError:
            if not is_complete(marker):  # If it is, another run was quicker.
                raise


def _pip() -> Path:
    """Return a script with which any Python can run this one's pip."""
    if spec := importlib.util.find_spec("ensurepip"):
        bundled = Path(spec.origin or "").parent / "_bundled"
        # Debian and Fedora keep it elsewhere.
        for folder in (bundled, Path("/usr/share/python-wheels")):
            if wheel := max(folder.glob("pip-*.whl"), default=None):
                return wheel / "pip"
    if spec := importlib.util.find_spec("pip"):
        return Path(spec.origin or "").with_name("__pip-runner__.py")
    raise JaxwrightError(
        f"{sys.executable} has neither pip nor ensurepip, so it cannot fetch the build tools.",
        "Install one of them. On Debian and Ubuntu: apt install python3-venv",
    )
