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
from jaxwright.host.cache import REQUIREMENTS, is_complete, mark_complete
from jaxwright.host.context import Context


def install(context: Context, marker: Path) -> None:
    """Make the folder of `marker`. It appears whole or not at all, so runs need not take turns."""
    folder = marker.parent
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        context.console.step("Setting up the build tools"),
        tempfile.TemporaryDirectory(prefix="scratch-", dir=folder.parent) as scratch,
    ):
        venv.create(staged := Path(scratch, "tools"), symlinks=sys.platform != "win32")
        command: list[str | Path] = [sys.executable, *_pip(), *pip.OPTIONS, "--python", staged]
        command += ["install", "--require-hashes", "--only-binary=:all:", "--no-deps", "--no-user"]
        result = pip.run(context, [*command, "--requirement", REQUIREMENTS], Path(scratch))
        if result.status:
            raise download_failure(context, "the build tools", result.output, folder)
        mark_complete(staged / marker.name)
        try:
            staged.rename(folder)
        except OSError:
            if not is_complete(marker):  # If it is, another run was quicker.
                raise


def _pip() -> list[str]:
    """Return how to start pip. The copy in ensurepip is always new enough to have --python."""
    if spec := importlib.util.find_spec("ensurepip"):
        bundled = Path(spec.origin or "").parent / "_bundled"
        # Debian and Fedora keep it elsewhere.
        for folder in (bundled, Path("/usr/share/python-wheels")):
            if wheel := max(folder.glob("pip-*.whl"), default=None):
                return [str(wheel / "pip")]
    if importlib.util.find_spec("pip"):
        return ["-m", "pip"]
    raise JaxwrightError(
        f"{sys.executable} has neither pip nor ensurepip, so it cannot fetch the build tools.",
        "Install one of them. On Debian and Ubuntu: apt install python3-venv",
    )
