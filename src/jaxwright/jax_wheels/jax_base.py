"""Finds the base of the `jax` wheel, which is built only when something calls for it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.version import Version

from jaxwright.downloads import offline, pins
from jaxwright.downloads.locks import Locks, ReleaseLock
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.jax_wheels.bases import Base, Nightly, NoBaseError, Released, UsersFile, commit_of
from jaxwright.request.request import Request
from jaxwright.wheel.distributions import JAX
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.overlay import OverlayFile


def why_built(
    request: Request, overlay: Iterable[OverlayFile], is_patched: bool, has_checkout: bool
) -> str:
    """Return the reason to build jax on a prebuilt base, if there is one."""
    if "jax" in request.pass_through:
        return "" if has_checkout else "--wheels names it"
    if is_patched:
        return "a patch changes it"
    if any(file.installed_path.startswith("jax/") for file in overlay):
        return "an overlay changes it"
    # Whoever has the earlier one would keep it, with changes that are no longer wanted.
    if request.kinds and request.index and (request.index / "simple/jax").is_dir():
        return "the index has an earlier one"
    if request.kinds and request.editable and _was_layered(request.output_path / "jax"):
        return "its editable folder may be in use"
    return ""


def _was_layered(folder: Path) -> bool:
    return (folder / ".jaxwright/info/jaxwright.json").is_file()


def users_file(files: Sequence[WheelInfo]) -> Base | None:
    found = [file for file in files if file.name == JAX.name]
    if len(found) > 1:
        names = " and ".join(str(file.archive.path) for file in found[:2])
        raise UsageError(f"Both {names} could be the base of jax. Name one.")
    for file in found:
        file.check_is_whole(JAX)
        origin = UsersFile(file.archive.path)
        return Base(JAX, file.base_version, origin, commit=commit_of(file.archive, JAX))
    return None


def released(lock: ReleaseLock) -> Base:
    assert lock.jax is not None
    origin = Nightly(lock.jax) if lock.jax.is_nightly else Released(lock.jax)
    return Base(JAX, Version(lock.version), origin, commit=lock.commit or None)


def lock_with_jax(
    context: Context, version: Version, locks: Locks, folders: Iterable[Path], notes: list[str]
) -> ReleaseLock:
    """A lock from before `jax` was pinned takes it from a lock that it hides, or from the index."""
    lock = locks.find_release(version)
    if lock and lock.jax:
        return lock
    hidden = (Locks.read([folder]).find_release(version) for folder in folders)
    other = next((other for other in hidden if other and other.jax), None)
    if other is None:
        if version.is_devrelease:
            raise NoBaseError(f"There is no base for jax {version}.", "Pass one in --base_wheels.")
        if context.offline:
            raise offline.missing(context, f"a lock that has jax {version}")
        from jaxwright.downloads import releases

        other = releases.look_up(context, version)
        pins.save(other, context.cache)
        notes.append(
            f"jax {version} is pinned on this machine alone. To add it to your lock, run: "
            f"jaxwright lock {version}"
        )
    return lock.with_wheels(filter(None, (*lock.wheels, other.jax))) if lock else other
