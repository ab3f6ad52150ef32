"""The child process that talks to py-rattler.

It takes `install LOCK PREFIX`, `download LOCK CHANNEL_FOLDER` or `solve LOCK`.
"""

import asyncio
import dataclasses
import itertools
import os
import shutil
import sys
from pathlib import Path
from typing import NoReturn

import filelock
import rattler
from rattler.package_streaming import download_to_path

from jaxwright.fetch import condarc, offline
from jaxwright.fetch.conda import COMPLETE
from jaxwright.fetch.locks import CondaLock, CondaPackage, read_toolchain
from jaxwright.files import cache_folder, sha256_of

# What the locks assume of the machine. CUDA 13 needs this glibc.
_MACHINE = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}


class _Progress(rattler.InstallerReporter):
    def __init__(self, total: int) -> None:
        self._total = total
        self._tokens = itertools.count()
        self._downloaded: dict[int, int] = {}
        self._percent = 0

    def on_download_start(self, cache_entry: int) -> int:
        return next(self._tokens)

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._downloaded[download_idx] = progress
        done = sum(list(self._downloaded.values()))
        if (percent := 100 * done // self._total) > self._percent:
            self._percent = percent
            sys.stdout.write(f"progress {done} {self._total}\n")
            sys.stdout.flush()


def _connection() -> tuple[rattler.Channel, rattler.Config]:
    if folder := offline.folder():
        return rattler.Channel((folder / offline.CHANNEL).as_uri()), rattler.Config()
    settings = condarc.read(os.environ)
    os.environ.update(settings.environment)
    config = rattler.Config.load_from_default_locations("jaxwright")
    if not settings.verify_certificates:
        config.set("tls-no-verify", "true")
    return rattler.Channel(settings.channel), config


def _record(package: CondaPackage, channel: rattler.Channel) -> rattler.RepoDataRecord:
    stem = package.file.removesuffix(".conda").removesuffix(".tar.bz2")
    name, version, build = stem.rsplit("-", 2)
    record = rattler.PackageRecord(
        name,
        version,
        rattler.BuildString(build),
        build_number=0,
        subdir=package.subdir,
        sha256=bytes.fromhex(package.sha256),
        size=package.size,
    )
    url = f"{channel.base_url}{package.subdir}/{package.file}"
    return rattler.RepoDataRecord(record, package.file, url, channel.base_url)


def _install(lock: CondaLock, prefix: Path) -> None:
    # Held here and not by the driver, so that it lasts as long as the writing does.
    with filelock.FileLock(prefix.with_name(f"{prefix.name}.lock")):
        if (prefix / COMPLETE).exists():
            return
        # The prefix hard-links what it needs from here. With no folder shared between
        # installs, an interrupted one can leave nothing that the next would trust.
        packages = prefix.with_name(f"{prefix.name}.download")
        for leftover in (prefix, packages):
            shutil.rmtree(leftover, ignore_errors=True)
        channel, config = _connection()
        if folder := offline.folder():  # rattler checks only what it downloads.
            for package in lock.packages:
                _check_hash(package, folder / offline.CHANNEL / package.subdir / package.file)
        # Its base class has a default for every method, though mypy takes them as abstract.
        progress = _Progress(sum(p.size for p in lock.packages))  # type: ignore[abstract]
        installing = rattler.install(
            [_record(package, channel) for package in lock.packages],
            prefix,
            cache_dir=packages,
            execute_link_scripts=False,
            reporter=progress,
            config=config,
        )
        asyncio.run(installing)
        # Each record holds its package's URL, and with it any token.
        shutil.rmtree(prefix / "conda-meta")
        shutil.rmtree(packages)
        (prefix / COMPLETE).touch()


async def _download(lock: CondaLock, folder: Path) -> None:
    channel, config = _connection()
    client = rattler.Client.from_config(config)
    for done, package in enumerate(lock.packages):
        print(f"progress {done} {len(lock.packages)}", flush=True)
        final = folder / package.subdir / package.file
        if final.exists() and sha256_of(final) == package.sha256:
            continue
        final.parent.mkdir(parents=True, exist_ok=True)
        partial = final.with_name(f".{final.name}.part")
        try:
            await download_to_path(client, _record(package, channel).url, partial)
            _check_hash(package, partial)
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)


def _check_hash(package: CondaPackage, path: Path) -> None:
    if sha256_of(path) != package.sha256:
        raise ValueError(f"hash mismatch: {package.file}")


def _solve(lock: CondaLock) -> CondaLock:
    channel, config = _connection()
    machine = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in _MACHINE.items()
    ]
    gateway = rattler.Gateway(
        cache_dir=cache_folder() / "repodata", client=rattler.Client.from_config(config)
    )
    solving = rattler.solve(
        [channel], lock.specs, gateway, ["linux-64", "noarch"], virtual_packages=machine
    )
    packages = [
        CondaPackage(r.file_name, (r.sha256 or b"").hex(), r.subdir, r.size or 0)
        for r in asyncio.run(solving)
    ]
    return dataclasses.replace(lock, packages=tuple(sorted(packages, key=lambda p: p.file)))


def main() -> NoReturn:
    status = _work()
    sys.stdout.flush()
    os._exit(status)  # rattler's threads can crash an interpreter that is shutting down.


def _work() -> int:
    action, lock_file, *rest = sys.argv[1:]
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
        return 1
    return 0
