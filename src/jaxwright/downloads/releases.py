"""Asks the package index which wheels make up a JAX release."""

import tomllib
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from jaxwright.downloads import pip
from jaxwright.downloads.failures import download_failure, is_not_found
from jaxwright.downloads.locks import LockedWheel, ReleaseLock
from jaxwright.downloads.uv import Uv
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import sha256_of
from jaxwright.wheel.distributions import DISTRIBUTIONS, Distribution
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.versions import commit_in


def look_up(context: Context, version: Version | None) -> ReleaseLock:
    """Make the lock of a release, or with no `version` of the newest."""
    with (
        context.console.step(f"Looking up {f'JAX {version}' if version else 'the newest JAX'}"),
        context.scratch() as scratch,
    ):
        jax = _download_jax(context, version, scratch)
        lock = lock_of(jax)
        pythons = SpecifierSet(jax.requires_python)
        oldest = next(f"3.{minor}" for minor in range(9, 99) if f"3.{minor}" in pythons)
        own = LockedWheel(jax.archive.path.name, sha256_of(jax.archive.path))
        wheels = {own.file: own}
        for uv in Uv.configured(context).one_index_at_a_time():
            for project in DISTRIBUTIONS:
                for wheel in _wheels_of(uv, project, jax.version, oldest, scratch):
                    wheels.setdefault(wheel.file, wheel)
    if not any(file.startswith("jaxlib-") for file in wheels):
        raise UsageError(f"The package index lists no jaxlib {jax.version} with a SHA-256.")
    return lock.with_wheels(wheels.values())


def lock_of(jax: WheelInfo) -> ReleaseLock:
    """Begin a lock with what the `jax` wheel records."""
    version_py = jax.archive.members.get("jax/version.py")
    commit = commit_in(version_py.text()) if version_py else None
    requirements = map(Requirement, jax.requirements)
    accepted = next((r.specifier for r in requirements if r.name == "jaxlib" and not r.marker), "")
    return ReleaseLock(str(jax.version), commit or "", str(accepted), ())


def _download_jax(context: Context, version: Version | None, folder: Path) -> WheelInfo:
    wanted = f"jax=={version}" if version else "jax"
    options = ["--no-deps", "--only-binary=:all:", "--ignore-requires-python"]
    result = pip.run(context, [*pip.PIP, "download", wanted, *options, f"--dest={folder}"], folder)
    if result.status and version and is_not_found(result.output):
        raise UsageError(f"The package index has no JAX {version}.")
    if result.status:
        raise download_failure(context, wanted, result.output, folder)
    return WheelInfo.of(next(folder.glob("*.whl")))


def _wheels_of(
    uv: Uv, project: Distribution, version: Version, oldest_python: str, folder: Path
) -> list[LockedWheel]:
    """A universal pylock.toml lists every platform's wheel with its hash, downloading none."""
    wanted, listing = folder / "wanted.txt", folder / f"pylock.{project.stem}.toml"
    listing.unlink(missing_ok=True)
    wanted.write_text(f"{project.name}=={version}\n")
    options = ["--no-deps", "--universal", f"--python-version={oldest_python}", "--quiet"]
    result = uv.resolve("compile", wanted, *options, f"--output-file={listing}", cwd=folder)
    if result.status and is_not_found(result.output):
        return []  # Not every release has both CUDA majors.
    if result.status:
        raise download_failure(
            uv.context, f"the list of {project.name} wheels", result.output, folder
        )
    (package,) = tomllib.loads(listing.read_text(encoding="utf-8"))["packages"]
    return [
        LockedWheel(_file_name(entry), sha256)
        for entry in package.get("wheels", ())
        if (sha256 := entry.get("hashes", {}).get("sha256"))
    ]


def _file_name(entry: dict[str, Any]) -> str:
    location = entry.get("name") or entry.get("path") or unquote(urlsplit(entry["url"]).path)
    return str(location).rpartition("/")[2]
