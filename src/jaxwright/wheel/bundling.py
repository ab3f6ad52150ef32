"""Has auditwheel copy into a wheel the libraries that its native code needs."""

import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from jaxwright.errors import JaxwrightError
from jaxwright.host.context import Context
from jaxwright.wheel import tags
from jaxwright.wheel.info import WheelInfo


def repair(
    context: Context,
    wheel: Path,
    search: Iterable[Path],
    excluded: Iterable[str],
    scratch: Path,
    *options: str,
) -> tuple[WheelInfo, str]:
    """Return the wheel with its libraries in it, and its platform tag."""
    folder = scratch / "bundled"
    command: list[str | Path] = [sys.executable, "-I", "-m", "auditwheel", "repair", wheel]
    command += options
    command += [f"--wheel-dir={folder}", *(f"--exclude={name}" for name in excluded)]
    folders = [*map(str, search), context.environ.get("LD_LIBRARY_PATH")]
    environment = {
        "AUDITWHEEL_LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders)),
        "AUDITWHEEL_PLAT": "auto",
        "PATH": os.pathsep.join(
            [sysconfig.get_path("scripts"), *os.get_exec_path(context.environ)]
        ),  # patchelf
        "TMPDIR": str(scratch),
    }
    result = context.run(command, env=environment)
    if missing := re.search(r'required library "(.*)" could not be located', result.output):
        raise JaxwrightError(
            f"The wheel needs {missing[1]}, which cannot be found in order to bundle it.",
            "Add its folder to LD_LIBRARY_PATH.",
        )
    if result.status:
        raise JaxwrightError(f"auditwheel could not bundle the libraries:\n{result.last_lines(3)}")
    (path,) = folder.glob("*.whl")
    repaired = WheelInfo.of(path)
    loosest = min((tag.platform for tag in repaired.tags), key=lambda p: tags.glibc_floor(p) or ())
    return repaired, tags.for_own_wheel([loosest])
