"""The child process that talks to py-rattler.

It takes `install LOCK PREFIX PART [CHANNEL]`, `download LOCK CHANNEL` or `solve LOCK REPODATA`.
"""

import asyncio
import dataclasses
import os
import re
import shutil
import sys
import time
from collections.abc import Awaitable
from pathlib import Path
from typing import NoReturn, TypeVar
from urllib.parse import urlsplit

import rattler
from rattler.package_streaming import download_to_writer

from jaxwright.downloads import conda_parts, condarc
from jaxwright.downloads.conda_locks import CondaLock, CondaPackage
from jaxwright.downloads.conda_unpacking import unpack
from jaxwright.host.cache import mark_complete
from jaxwright.host.context import Context
from jaxwright.host.files import sha256_of

# What the locks assume of the machine. CUDA 13 needs this glibc.
_MACHINE = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}
_DOWNLOADS_AT_ONCE = 6
_FOR_ANY_JAVA = ("libgcc", "libstdcxx", "libzlib")
_T = TypeVar("_T")


def _connection() -> tuple[rattler.Channel, rattler.Client, float]:
    settings = condarc.read(os.environ)
    os.environ.update(settings.environment)
    config = rattler.Config.load_from_default_locations("jaxwright")
    channel = rattler.Channel(settings.channel)
    server = urlsplit(channel.base_url)
    hosts = {server.hostname, f"{server.hostname}:{server.port or 443}"}
    is_trusted = hosts & set(os.environ.get("PIP_TRUSTED_HOST", "").split())
    if is_trusted or not settings.verify_certificates:
        config.set("tls-no-verify", "true")
    return channel, rattler.Client.from_config(config), settings.timeout


async def _while_alive(work: Awaitable[_T], folder: Path, timeout: float) -> _T:
    """Await `work` for as long as `folder` grows. rattler's own limit would end a slow download."""
    task, before = asyncio.ensure_future(work), None
    while not task.done():
        files = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
        if (now := {file: file.stat().st_size for file in files if file.exists()}) != before:
            before, since = now, time.monotonic()
        elif time.monotonic() - since > timeout:
            raise TimeoutError(f"timed out: the server sent nothing for {timeout:g} s")
        await asyncio.wait([task], timeout=1)
    return task.result()


async def _download(lock: CondaLock, folder: Path) -> None:
    """Fetch what `folder` lacks, so that an interrupted download carries on."""
    channel, client, timeout = _connection()
    turns, sizes_done = asyncio.Semaphore(_DOWNLOADS_AT_ONCE), []

    async def download(package: CondaPackage) -> None:
        final = folder / package.subdir / package.file
        if not (final.exists() and sha256_of(final) == package.sha256):
            final.parent.mkdir(parents=True, exist_ok=True)
            partial = final.with_name(f".{final.name}.part")
            async with turns:
                url = f"{channel.base_url}{package.subdir}/{package.file}"
                with partial.open("wb") as file:  # `download_to_path` takes half as long again.
                    await download_to_writer(client, url, file)
            _check(package, sha256_of(partial))
            partial.replace(final)
        sizes_done.append(package.size)
        print(f"progress {sum(sizes_done)} {sum(p.size for p in lock.packages)}", flush=True)

    largest_first = sorted(lock.packages, key=lambda package: -package.size)
    await _while_alive(asyncio.gather(*map(download, largest_first)), folder, timeout)


def _check(package: CondaPackage, sha256: str) -> None:
    if sha256 != package.sha256:
        raise ValueError(f"hash mismatch: {package.file}")


def _install(lock: CondaLock, prefix: Path, part: str, channel: Path | None = None) -> None:
    # Held here and not by the driver, so that it lasts as long as the writing does.
    with Context(cache=prefix.parent).locked(prefix.with_name(f"{prefix.name}.lock"), lock.title):
        if conda_parts.is_unpacked(prefix, part):
            return
        if part == conda_parts.FOR_BAZEL:
            os.nice(5)  # Bazel goes first, so that its server starts while the compilers unpack.
        downloads = prefix.with_name(f"{prefix.name}.download")
        lock = conda_parts.lock_of(lock, part)
        if channel:
            for package in lock.packages:
                _check(package, sha256_of(channel / package.subdir / package.file))
        else:
            asyncio.run(_download(lock, channel := downloads))
        # A build may be using the part that is there, so that stays. A killed run that was
        # adding to it may have left half a file, so that cannot be carried on.
        adding = prefix / ".adding"
        is_adding = conda_parts.has_any_part(prefix) and not adding.exists()
        if is_adding:
            adding.touch()
        else:
            for marker in conda_parts.markers_in(prefix):
                marker.unlink()
            shutil.rmtree(prefix, ignore_errors=True)
        for package in lock.packages:
            file = channel / package.subdir / package.file
            unpack(file, prefix, conda_parts.LEFT_OUT[part], only_new=is_adding)
        shutil.rmtree(downloads, ignore_errors=True)
        adding.unlink(missing_ok=True)
        mark_complete(conda_parts.marker_of(prefix, part))


def _solve(lock: CondaLock, repodata: Path) -> CondaLock:
    channel, client, timeout = _connection()
    machine = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in _MACHINE.items()
    ]
    try:
        specs = [rattler.MatchSpec(spec) for spec in lock.specs]
    except Exception as error:
        raise ValueError(f"Cannot solve the request: {error}") from None
    gateway = rattler.Gateway(cache_dir=repodata, client=client)
    solving = rattler.solve(
        [channel],
        specs,
        gateway,
        [rattler.Subdir(lock.platform), "noarch"],
        virtual_packages=machine,
    )
    records = asyncio.run(_while_alive(solving, repodata, timeout))
    if lock.name.startswith("bazel"):
        records = _loaded_by_bazel(records)
    packages = [
        CondaPackage(r.file_name, (r.sha256 or b"").hex(), r.subdir, r.size or 0) for r in records
    ]
    if not lock.with_dependencies:
        named = {spec.partition("=")[0] for spec in lock.specs}
        packages = [package for package in packages if package.name in named]
    return dataclasses.replace(lock, packages=tuple(sorted(packages, key=lambda p: p.file)))


def _loaded_by_bazel(records: list[rattler.RepoDataRecord]) -> list[rattler.RepoDataRecord]:
    """Java needs fonts, X11, sound and printing only for a program that has windows."""
    by_name, kept, wanted = {record.name.normalized: record for record in records}, {}, ["bazel"]
    while wanted:
        if (name := wanted.pop()) in by_name and name not in kept:
            kept[name] = by_name[name]
            needed = [re.split("[ <>=]", spec)[0] for spec in kept[name].depends]
            wanted += [n for n in needed if name != "openjdk" or n.startswith(_FOR_ANY_JAVA)]
    return list(kept.values())


def main() -> NoReturn:
    action, lock_file, *rest = sys.argv[1:]
    status = 0
    try:
        lock = CondaLock.read(Path(lock_file))
        if action == "install":
            _install(lock, Path(rest[0]), rest[1], *map(Path, rest[2:]))
        elif action == "download":
            asyncio.run(_download(lock, Path(rest[0])))
        else:
            Path(lock_file).write_text(_solve(lock, Path(rest[0])).dumps())
    except Exception as error:  # rattler's errors have no common base class.
        print(error)
        status = 1
    sys.stdout.flush()
    os._exit(status)  # rattler's threads can crash an interpreter that is shutting down.
