"""Asks the package index which wheels make up a JAX release."""

from packaging.requirements import Requirement
from packaging.version import Version

from jaxwright.downloads import index
from jaxwright.downloads.locks import LockedWheel, ReleaseLock
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import sha256_of
from jaxwright.wheel.distributions import DISTRIBUTIONS
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.versions import commit_in


def look_up(context: Context, version: Version | None) -> ReleaseLock:
    """Make the lock of a release, or with no `version` of the newest."""
    with (
        context.console.step(f"Looking up {f'JAX {version}' if version else 'the newest JAX'}"),
        context.scratch() as scratch,
    ):
        listed = index.list_files(context, ["jax", *(project.name for project in DISTRIBUTIONS)])
        version = version or max(
            (f.version for f in listed["jax"] if is_official(f.version) and not f.is_yanked),
            default=None,
        )
        # Equal versions have the same local part, so a team's own builds are left out.
        files = [file for files in listed.values() for file in files if file.version == version]
        files = sorted((f for f in files if f.name.endswith(".whl")), key=lambda f: not f.sha256)
        jax = next((file for file in files if file.name.startswith("jax-")), None)
        if jax is None:
            raise UsageError(
                f"The package index has no JAX {version or 'release'}.",
                "Check the version. `pip index versions jax` lists those that the index has.",
            )
        path = scratch / jax.name
        index.download(context, {path: jax.sha256})
        lock, hashes = lock_of(WheelInfo.of(path)), {jax.name: sha256_of(path)}
    for file in files:
        if file.sha256:
            hashes.setdefault(file.name, file.sha256)
    if not any(file.startswith("jaxlib-") for file in hashes):
        raise UsageError(
            f"The package index lists no jaxlib {version} with a SHA-256.",
            "Use an index that gives hashes, or pass your own wheels in --base_wheels.",
        )
    return lock.with_wheels(LockedWheel(file, sha256) for file, sha256 in hashes.items())


def is_official(version: Version) -> bool:
    return not (version.local or version.is_prerelease)


def lock_of(jax: WheelInfo) -> ReleaseLock:
    """Begin a lock with what the `jax` wheel records."""
    version_py = jax.archive.members.get("jax/version.py")
    commit = commit_in(version_py.text()) if version_py else None
    requirements = map(Requirement, jax.requirements)
    accepted = next((r.specifier for r in requirements if r.name == "jaxlib" and not r.marker), "")
    return ReleaseLock(str(jax.version), commit or "", str(accepted), ())
