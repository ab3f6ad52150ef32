"""The child process that talks to py-rattler.

It takes `install LOCK PREFIX`, `download LOCK CHANNEL_FOLDER` or `solve LOCK`.
"""

import asyncio
import dataclasses
import os
import shutil
import sys
from pathlib import Path
from typing import NoReturn

import filelock
import rattler
from rattler.package_streaming import download_to_path, extract

from jaxwright.fetch import condarc, offline
from jaxwright.fetch.conda import COMPLETE
from jaxwright.fetch.locks import CondaLock, CondaPackage, read_toolchain
from jaxwright.fetch.relocation import relocate
from jaxwright.files import cache_folder, sha256_of

# What the locks assume of the machine. CUDA 13 needs this glibc.
_MACHINE = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}
_DOWNLOADS_AT_ONCE = 6


def _connection() -> tuple[rattler.Channel, rattler.Client]:
    settings = condarc.read(os.environ)
    os.environ.update(settings.environment)
    config = rattler.Config.load_from_default_locations("jaxwright")
    if not settings.verify_certificates:
        config.set("tls-no-verify", "true")
    return rattler.Channel(settings.channel), rattler.Client.from_config(config)


async def _download(lock: CondaLock, folder: Path) -> None:
    """Fetches what `folder` lacks, so an interrupted download carries on."""
    channel, client = _connection()
    turns, sizes_done = asyncio.Semaphore(_DOWNLOADS_AT_ONCE), []

    async def download(package: CondaPackage) -> None:
        final = folder / package.subdir / package.file
        if not (final.exists() and sha256_of(final) == package.sha256):
            final.parent.mkdir(parents=True, exist_ok=True)
            partial = final.with_name(f".{final.name}.part")
            async with turns:
                url = f"{channel.base_url}{package.subdir}/{package.file}"
                await download_to_path(client, url, partial)
            _checked(package, partial).replace(final)
        sizes_done.append(package.size)
        print(f"progress {sum(sizes_done)} {sum(p.size for p in lock.packages)}", flush=True)

    await asyncio.gather(*map(download, lock.packages))


def _checked(package: CondaPackage, path: Path) -> Path:
    if sha256_of(path) != package.sha256:
        raise ValueError(f"hash mismatch: {package.file}")
    return path


def _install(lock: CondaLock, prefix: Path) -> None:
    # Held here and not by the driver, so that it lasts as long as the writing does.
    with filelock.FileLock(prefix.with_name(f"{prefix.name}.lock")):
        if (prefix / COMPLETE).exists():
            return
        channel = downloads = prefix.with_name(f"{prefix.name}.download")
        if folder := offline.folder():
            channel = folder / offline.CHANNEL
        else:
            asyncio.run(_download(lock, downloads))

        shutil.rmtree(prefix, ignore_errors=True)
        unpacked = downloads / "unpacked"
        for package in lock.packages:
            shutil.rmtree(unpacked, ignore_errors=True)
            extract(_checked(package, channel / package.subdir / package.file), unpacked)
            info = (unpacked / "info").rename(downloads / f"info-{os.urandom(4).hex()}")
            _merge(unpacked, prefix)
            relocate(prefix, info / "paths.json")
        shutil.rmtree(downloads)
        (prefix / COMPLETE).touch()


def _merge(source: Path, destination: Path) -> None:
    if source.is_dir() and not source.is_symlink() and destination.is_dir():
        for child in list(source.iterdir()):
            _merge(child, destination / child.name)
    else:
        source.replace(destination)


def _solve(lock: CondaLock) -> CondaLock:
    channel, client = _connection()
    machine = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in _MACHINE.items()
    ]
    gateway = rattler.Gateway(cache_dir=cache_folder() / "repodata", client=client)
    solving = rattler.solve(
        [channel], lock.specs, gateway, ["linux-64", "noarch"], virtual_packages=machine
    )
    packages = [
        CondaPackage(r.file_name, (r.sha256 or b"").hex(), r.subdir, r.size or 0)
        for r in asyncio.run(solving)
    ]
    if not lock.with_dependencies:
        named = {spec.partition("=")[0] for spec in lock.specs}
        packages = [package for package in packages if package.name in named]
    return dataclasses.replace(lock, packages=tuple(sorted(packages, key=lambda p: p.file)))


def main() -> NoReturn:
    action, lock_file, *rest = sys.argv[1:]
    status = 0
    try:
        lock = read_toolchain(Path(lock_file))
        if action == "install":
            _install(lock, Path(rest[0]))
        elif action == "download":
            asyncio.run(_download(lock, Path(rest[0])))
        else:
            Path(lock_file).write_text(_solve(lock).dumps())
    except Exception as error:  # rattler's errors have no common base class.
        print(error)
        status = 1
    sys.stdout.flush()
    os._exit(status)  # rattler's threads can crash an interpreter that is shutting down.
