"""Asks the package index which wheels make up a JAX release."""

import tempfile
import tomllib
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from jaxwright import process
from jaxwright.console import Console
from jaxwright.errors import UsageError
from jaxwright.fetch.failures import download_failure, is_not_found
from jaxwright.fetch.locks import LockedWheel, ReleaseLock
from jaxwright.fetch.uv import Uv
from jaxwright.fetch.wheels import PIP
from jaxwright.wheel import metadata
from jaxwright.wheel.identity import Identity
from jaxwright.wheel.kinds import PROJECTS, Project
from jaxwright.wheel.versions import commit_in


def look_up(console: Console, version: Version | None) -> ReleaseLock:
    """With no `version`, the newest release."""
    with (
        console.step(f"Looking up {f'JAX {version}' if version else 'the newest JAX'}"),
        tempfile.TemporaryDirectory() as scratch,
    ):
        jax = _download_jax(console, version, Path(scratch))
        core = jax.archive.required_info("METADATA").text()
        commit = commit_in(jax.archive.members["jax/version.py"].text())
        pythons = SpecifierSet(metadata.value(core, "Requires-Python"))
        oldest = next(f"3.{minor}" for minor in range(9, 99) if f"3.{minor}" in pythons)
        wheels: dict[str, LockedWheel] = {}
        for uv in Uv.configured(console).one_index_at_a_time():
            for project in PROJECTS:
                for wheel in _wheels_of(uv, project, jax.version, oldest, Path(scratch)):
                    wheels.setdefault(wheel.file, wheel)
    if not any(file.startswith("jaxlib-") for file in wheels):
        raise UsageError(f"The package index lists no jaxlib {jax.version} with a SHA-256.")
    requirements = map(Requirement, jax.requirements)
    accepted = next((r.specifier for r in requirements if r.name == "jaxlib" and not r.marker), "")
    return ReleaseLock(str(jax.version), commit or "", str(accepted), tuple(wheels.values()))


def _download_jax(console: Console, version: Version | None, folder: Path) -> Identity:
    wanted = f"jax=={version}" if version else "jax"
    options = ["--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--no-cache-dir"]
    result = process.run(console, [*PIP, "download", wanted, *options, f"--dest={folder}"])
    if result.status and version and is_not_found(result.output):
        raise UsageError(f"The package index has no JAX {version}.")
    if result.status:
        raise download_failure(wanted, result.output, folder)
    return Identity.of(next(folder.glob("*.whl")))


def _wheels_of(
    uv: Uv, project: Project, version: Version, oldest_python: str, folder: Path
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
        raise download_failure(f"the list of {project.name} wheels", result.output, folder)
    (package,) = tomllib.loads(listing.read_text(encoding="utf-8"))["packages"]
    return [
        LockedWheel(_file_name(entry), sha256)
        for entry in package.get("wheels", ())
        if (sha256 := entry.get("hashes", {}).get("sha256"))
    ]


def _file_name(entry: dict[str, Any]) -> str:
    location = entry.get("name") or entry.get("path") or unquote(urlsplit(entry["url"]).path)
    return str(location).rpartition("/")[2]
