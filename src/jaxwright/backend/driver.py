"""Runs `jaxwright kernels` for a build frontend."""

import contextlib
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxwright import PACKAGE
from jaxwright.host.cache import in_use, python_in
from jaxwright.host.context import Context

# pip sets them for this build alone.
_OF_THE_FRONTEND = ("PYTHONPATH", "PYTHONNOUSERSITE", "PIP_BUILD_TRACKER", "PIP_REQ_TRACKER")


@contextlib.contextmanager
def built(settings: Sequence[str]) -> Iterator[Path]:
    """Yield the wheel of the project in the current folder."""
    context = Context()
    with in_use(context.cache), context.scratch() as scratch:
        flags = [f"--{setting}" for setting in settings]
        python = _python(scratch / "tools")
        command = [str(python), "-I", "-m", "jaxwright.backend", str(scratch), *flags]
        environment = {n: v for n, v in os.environ.items() if n not in _OF_THE_FRONTEND}
        if status := subprocess.call(command, env=environment):
            raise SystemExit(status)
        (wheel,) = (scratch / "dist").glob("*.whl")
        yield wheel


def _python(folder: Path) -> Path:
    """Return one that has our packages whatever its variables are.

    pip lends them through PYTHONPATH, which Bazel's actions and our other children do not get.
    """
    venv.create(folder, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    folders = map(os.fsencode, [str(PACKAGE.parent), *filter(os.path.isabs, sys.path)])
    (site_packages / "jaxwright.pth").write_bytes(b"\n".join(folders))
    search = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    for name in ("patchelf", "uv"):
        if found := shutil.which(name, path=search):
            (folder / "bin" / name).symlink_to(found)
    return python_in(folder)
