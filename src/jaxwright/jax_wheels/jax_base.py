"""Finds the base of the `jax` wheel, which is built only when something calls for it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.version import Version

from jaxwright.downloads.locks import ReleaseLock
from jaxwright.errors import UsageError
from jaxwright.jax_wheels.bases import Base, Nightly, Released, UsersFile, commit_of
from jaxwright.jax_wheels.request import JaxRequest
from jaxwright.wheel.distributions import JAX
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.overlay import OverlayFile


def why_built(
    request: JaxRequest, overlay: Iterable[OverlayFile], is_patched: bool, has_checkout: bool
) -> str:
    """Return the reason to build jax on a prebuilt base, if there is one."""
    if "jax" in request.pass_through:
        return "" if has_checkout else "--wheels names it"
    if is_patched:
        return "a patch changes it"
    if any(file.installed_path.startswith("jax/") for file in overlay):
        return "an overlay changes it"
    # Whoever has the earlier one would keep it, with changes that are no longer wanted.
    if request.kinds and "jax" in request.published:
        return "the index has an earlier one"
    if request.kinds and request.editable and was_built(request.output_path / "jax"):
        return "its editable folder may be in use"
    return ""


def was_built(folder: Path) -> bool:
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
