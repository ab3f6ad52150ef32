"""Has auditwheel copy into a wheel the libraries that its plugin needs."""

import os
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

from jaxwright.errors import JaxwrightError
from jaxwright.host.context import Context
from jaxwright.native.plugin_library import Library
from jaxwright.wheel import tags
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.standalone import Standalone


def bundle(context: Context, wheel: Standalone, library: Library, scratch: Path) -> Standalone:
    folder, found = scratch / "bundled", scratch / "found"
    found.mkdir()
    # The library's own RPATH may be relative to where it was built.
    for name, path in library.to_bundle.items():
        (found / Path(name).name).symlink_to(path)
    bare = replace(wheel, platform=f"linux_{tags.ARCHITECTURE}").write(scratch)
    command: list[str | Path] = [sys.executable, "-I", "-m", "auditwheel", "repair", bare]
    command += [f"--wheel-dir={folder}", *(f"--exclude={name}" for name in library.excluded)]
    environment = {
        "AUDITWHEEL_LD_LIBRARY_PATH": str(found),
        "AUDITWHEEL_PLAT": "auto",
        "PATH": os.pathsep.join(
            [sysconfig.get_path("scripts"), *os.get_exec_path(context.environ)]
        ),  # patchelf
        "TMPDIR": str(scratch),
    }
    result = context.run(command, env=environment)
    if result.status:
        raise JaxwrightError(f"auditwheel could not bundle the libraries:\n{result.last_lines(3)}")
    (path,) = folder.glob("*.whl")
    repaired = WheelInfo.of(path)
    loosest = min((tag.platform for tag in repaired.tags), key=lambda p: tags.glibc_floor(p) or ())
    # auditwheel writes with the user's umask.
    members = [
        replace(member, mode=0o755 if ".so" in name else 0o644)
        for name, member in repaired.archive.payload().items()
    ]
    return replace(wheel, platform=tags.for_own_wheel([loosest]), payload=members)
