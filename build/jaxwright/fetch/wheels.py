"""Gets each base into place, and proves it whole once."""

import contextlib
import re
import shutil
import sys
import tempfile
from pathlib import Path

from jaxwright import process
from jaxwright.console import Console
from jaxwright.errors import JaxwrightError
from jaxwright.fetch.failures import download_failure
from jaxwright.fetch.locks import LockedWheel
from jaxwright.files import cache_folder, sha256_of, short_digest, signature_of, write_if_changed
from jaxwright.locking import exclusive
from jaxwright.wheel.archive import read_wheel

# Isolated, because a checkout's build/ and jaxlib/ folders would shadow packages.
PIP = (sys.executable, "-I", "-m", "pip", "--no-input", "--disable-pip-version-check")

Source = LockedWheel | Path


def path_of(source: Source) -> Path:
    if isinstance(source, Path):
        return source
    return cache_folder() / "bases" / source.sha256[:16] / source.file


def is_ready(source: Source) -> bool:
    """Whether the file is as it was when we last checked it in full."""
    path = path_of(source)
    with contextlib.suppress(OSError, ValueError):
        return _receipt(source).read_text() == signature_of(path)
    return False


def prepare(console: Console, source: Source) -> None:
    path = path_of(source)
    if isinstance(source, Path):
        signature = signature_of(path)
        with console.step(f"Checking {path.name}"):
            read_wheel(path).verify()
        write_if_changed(_receipt(source), signature)
        return
    with exclusive(console, path.parent / "lock", source.file):
        if not (path.exists() and sha256_of(path) == source.sha256):
            _download(console, source, path)
        write_if_changed(_receipt(source), signature_of(path))


def download_command(wheel: LockedWheel, folder: Path) -> list[str]:
    """pip does the download, so the user's indexes, proxies and certificates apply."""
    name, version = wheel.file.split("-")[:2]
    tag = min(wheel.tags, key=str)
    command = [*PIP, "download", f"{name}=={version}", "--no-deps", "--only-binary=:all:"]
    command += [f"--platform={tag.platform}", "--ignore-requires-python"]
    if tag.abi != "none":
        command += [f"--python-version={tag.interpreter.removeprefix('cp')}", f"--abi={tag.abi}"]
    # The base is kept in our own cache, so a second copy in pip's would be waste.
    return [*command, "--no-cache-dir", "--progress-bar=raw", f"--dest={folder}"]


def _download(console: Console, wheel: LockedWheel, path: Path) -> None:
    for abandoned in path.parent.glob("download-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    name = " ".join(wheel.file.split("-")[:2])
    with (
        console.step(f"Downloading {name}") as report,
        tempfile.TemporaryDirectory(prefix="download-", dir=path.parent) as scratch,
    ):

        def on_line(line: str) -> bool:
            if match := re.fullmatch(r"Progress (\d+) of (\d+)", line):
                report(int(match[1]), int(match[2]))
            return bool(match)

        command = download_command(wheel, Path(scratch))
        result = process.run(console, command, env={"TMPDIR": scratch}, on_line=on_line)
        download = next(Path(scratch).glob("*.whl"), None)
        if result.status or download is None:
            raise download_failure(wheel.file, result.output, path.parent)
        if (found := sha256_of(download)) != wheel.sha256:
            raise JaxwrightError(
                f"{download.name} has the SHA-256 {found}, but the lock says {wheel.sha256}.",
                "pip's index or find-links folder has a different file under that name, or the "
                "lock was edited. To build on that file, pass it in --base_wheels.",
            )
        download.replace(path)


def _receipt(source: Source) -> Path:
    return cache_folder() / "checked" / short_digest(repr(source))
