"""Gets each base into place, and proves it whole once."""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

from packaging.utils import parse_wheel_filename

from jaxwright.downloads import pip
from jaxwright.downloads.failures import download_failure
from jaxwright.downloads.locks import LockedWheel
from jaxwright.errors import JaxwrightError
from jaxwright.host.context import Context
from jaxwright.host.files import sha256_of, short_digest, signature_of, write_if_changed
from jaxwright.wheel.archive import read_wheel
from jaxwright.wheel.names import module_of

Source = LockedWheel | Path


def path_of(context: Context, source: Source) -> Path:
    if isinstance(source, Path):
        return source
    return context.cache / "bases" / source.sha256[:16] / source.file


def is_ready(context: Context, source: Source) -> bool:
    """Whether the file is as it was when we last checked it in full."""
    path = path_of(context, source)
    with contextlib.suppress(OSError, ValueError):
        return _receipt(context, source).read_text() == signature_of(path)
    return False


def prepare(context: Context, source: Source) -> None:
    """Download the base or check the user's file, unless that has been done."""
    if is_ready(context, source):
        return
    path = path_of(context, source)
    if isinstance(source, Path):
        signature = signature_of(path)
        with context.console.step(f"Checking {path.name}"):
            read_wheel(path).verify()
        write_if_changed(_receipt(context, source), signature)
        return
    with context.locked(path.parent / "lock", source.file):
        if not (path.exists() and sha256_of(path) == source.sha256):
            _download(context, source, path)
        write_if_changed(_receipt(context, source), signature_of(path))


def download_command(wheel: LockedWheel, folder: Path) -> list[str]:
    name, version, _, tags = parse_wheel_filename(wheel.file)
    tag = min(tags, key=str)
    command = [*pip.PIP, "download", f"{module_of(name)}=={version}", "--no-deps"]
    command += ["--only-binary=:all:", f"--platform={tag.platform}", "--ignore-requires-python"]
    if tag.abi != "none":
        command += [f"--python-version={tag.interpreter.removeprefix('cp')}", f"--abi={tag.abi}"]
    return [*command, "--progress-bar=raw", f"--dest={folder}"]


def _download(context: Context, wheel: LockedWheel, path: Path) -> None:
    for abandoned in path.parent.glob("download-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    name = " ".join(wheel.file.split("-")[:2])
    with (
        context.console.step(f"Downloading {name}") as report,
        tempfile.TemporaryDirectory(prefix="download-", dir=path.parent) as scratch,
    ):

        def on_line(line: str) -> bool:
            if match := re.fullmatch(r"Progress (\d+) of (\d+)", line):
                report(int(match[1]), int(match[2]))
            return bool(match)

        command = download_command(wheel, Path(scratch))
        result = pip.run(context, command, Path(scratch), on_line)
        download = next(Path(scratch).glob("*.whl"), None)
        if result.status or download is None:
            raise download_failure(context, wheel.file, result.output, path.parent)
        if (found := sha256_of(download)) != wheel.sha256:
            raise JaxwrightError(
                f"{download.name} has the SHA-256 {found}, but the lock says {wheel.sha256}.",
                "pip's index or find-links folder has a different file under that name, or the "
                "lock was edited. To build on that file, pass it in --base_wheels.",
            )
        download.replace(path)


def _receipt(context: Context, source: Source) -> Path:
    return context.cache / "checked" / short_digest(repr(source))
