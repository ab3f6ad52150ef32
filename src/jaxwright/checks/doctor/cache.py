"""Whether the compilation cache's folder is usable, safe and whole."""

import os
import shlex
import shutil
import stat
import sys
from pathlib import Path

from jaxwright import PACKAGE
from jaxwright.checks.doctor.context import DoctorContext
from jaxwright.checks.doctor.session import nearest_present
from jaxwright.checks.inspection.integrity import some
from jaxwright.checks.report import CheckFailed, CheckSkipped, CheckWarned
from jaxwright.checks.shipped_cache import damaged_entries

_ELSEWHERE = 'export JAX_COMPILATION_CACHE_DIR="$HOME/.cache/jax"'


def folder(doctor: DoctorContext) -> str:
    path = _path(doctor)
    present = nearest_present(path)
    if not os.path.isdir(present):  # noqa: PTH112
        raise CheckFailed(f"{present} is not a folder, so nothing is cached.", _ELSEWHERE)
    if not os.access(present, os.W_OK | os.X_OK):
        is_locked = present.stat().st_uid == os.getuid() and ~present.stat().st_mode & stat.S_IRWXU
        fix = shlex.join(["chmod", "u+rwx", str(present)]) if is_locked else _ELSEWHERE
        raise CheckFailed(f"{present} cannot be written, so nothing is cached.", fix)
    if place := _open_to_all(present.resolve(), is_cache=present == path):
        raise CheckWarned(
            f"Everyone can write to {place}, and JAX runs what it finds in its cache.",
            shlex.join(["chmod", "o-w", str(place)]) if _is_mendable(place) else _ELSEWHERE,
        )
    return f"{path} {'is writable' if present == path else 'can be made'}, and not by everyone."


def entries(doctor: DoctorContext) -> str:
    path = _path(doctor)
    if not os.path.isdir(path):  # noqa: PTH112
        raise CheckSkipped(f"There is no folder {path}.")
    try:
        damaged = damaged_entries(path)
    except OSError as error:
        raise CheckFailed(
            f"{error.filename} cannot be read: {error.strerror}", _ELSEWHERE
        ) from None
    if damaged:
        raise CheckWarned(
            some([f"{path / name} is damaged" for name in damaged]),
            shlex.join([*_jaxwright(doctor), "cache", "prune", str(path), "--damaged"]),
        )
    return f"No damaged entry was found in {path}."


def _jaxwright(doctor: DoctorContext) -> list[str]:
    """From a checkout there may be no such command."""
    launcher = PACKAGE.parents[1] / "build/build.py"
    if shutil.which("jaxwright", path=doctor.environ.get("PATH")):
        return ["jaxwright"]
    return [sys.executable, *([str(launcher)] if launcher.is_file() else ["-m", "jaxwright"])]


def _path(doctor: DoctorContext) -> Path:
    if not doctor.cache:
        raise CheckSkipped("Neither JAX_COMPILATION_CACHE_DIR nor --cache_dir names a cache.")
    if "://" in doctor.cache:
        raise CheckSkipped(f"{doctor.cache} is not on this machine.")
    return Path(doctor.cache).absolute()


def _open_to_all(present: Path, *, is_cache: bool) -> Path | None:
    """A sticky parent, such as /tmp, lets nobody else replace the cache."""
    for place in (present, *present.parents):
        mode = place.stat().st_mode
        if mode & stat.S_IWOTH and (not mode & stat.S_ISVTX or (is_cache and place == present)):
            return place
    return None


def _is_mendable(place: Path) -> bool:
    return place.stat().st_uid == os.getuid() and not place.stat().st_mode & stat.S_ISVTX
