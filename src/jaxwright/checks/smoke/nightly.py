"""Completes a set that is built on a nightly with that day's other wheels, which PyPI lacks."""

from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from jaxwright.bazel.workspace import Workspace
from jaxwright.downloads import emulator, nightlies, pins, wheels
from jaxwright.downloads.locks import Locks
from jaxwright.host.context import Context
from jaxwright.host.pythons import Interpreter
from jaxwright.wheel.distributions import NATIVE_KINDS, Distribution, Kind
from jaxwright.wheel.info import WheelInfo


def companions(context: Context, given: Sequence[WheelInfo], interpreter: Path) -> list[WheelInfo]:
    of_jax = {wheel.project: wheel for wheel in given if wheel.project}
    version = next((Version(wheel.base_version.public) for wheel in of_jax.values()), None)
    if not (version and version.dev):  # What is compiled on no nightly is .dev0.
        return []
    majors = {project.cuda_major for project in of_jax if project.cuda_major}
    whole = {
        Distribution(Kind.JAXLIB),
        *(Distribution.of(kind, major) for major in majors for kind in NATIVE_KINDS),
    }
    has_jax = any(wheel.name == "jax" for wheel in given)
    if has_jax and whole <= of_jax.keys():
        return []

    locks = Locks.read([*pins.folders(context), *Workspace.find(context).lock_folders])
    lock = locks.find_release(version)
    is_pinned = lock and whole - of_jax.keys() <= {wheel.project for wheel in lock.wheels}
    if not is_pinned and context.nightly_index and not context.offline:  # Built on another machine.
        index = nightlies.Index.read(context, majors)
        if version in index.days:
            pins.save(lock := index.pin(version, locks), context.cache)
    lacking, python = whole - of_jax.keys(), Interpreter.at(context, interpreter).python
    machine = emulator.machine_of(interpreter)
    found = [
        wheel
        for wheel in (lock.wheels if lock else ())
        if (wheel.is_jax and not has_jax) or any(wheel.fits(p, python, machine) for p in lacking)
    ]
    for wheel in found:
        wheels.prepare(context, wheel)
    return [WheelInfo.of(wheels.path_of(context, wheel)) for wheel in found]
