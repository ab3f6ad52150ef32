"""File operations that survive a kill. Standard library only: the launcher uses them too."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxwright.errors import JaxwrightError, UsageError


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Expand a leading ~, which a shell leaves alone in --flag=~/x. An unknown user's stays."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path raises on an unknown user)


def executable_named(name: str, flag: str) -> Path:
    """Find a program by name or path. Links are kept: a virtual environment's python is one."""
    found = shutil.which(expand_home(name) if name.startswith("~") else name)
    if found is None:
        raise UsageError(f"{flag}={name} is not an executable file.")
    return Path(found).absolute()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class HashedFile(NamedTuple):
    path: Path
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "HashedFile":
        return cls(path, sha256_of(path))


def signature_of(path: Path) -> str:
    """Changes with every write to the file, even one that is later undone."""
    status = path.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def short_digest(*parts: str | bytes) -> str:
    """Names a folder after what decides its contents."""
    return hashlib.sha256(b"\0".join(map(os.fsencode, parts))).hexdigest()[:12]


def readable_size(size: int) -> str:
    if size >= 999_950_000:
        return f"{size / 1e9:.1f} GB"
    return f"{size / 1e6:.1f} MB" if size >= 100_000 else f"{size} bytes"


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Adds `path` to an OSError that names no file, as those from write() do not."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield the name of a temporary file, which replaces `path` in one step if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.part")
    try:
        with naming(path):
            yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def copy_file(source: Path, path: Path) -> None:
    with replacing(path) as partial:
        shutil.copyfile(source, partial)


def write_if_changed(path: Path, content: str | bytes, mode: int = 0o666) -> None:
    """Replaces `path` in one step. Equal content is left alone, so Bazel sees no change."""
    data = os.fsencode(content)
    with contextlib.suppress(FileNotFoundError):
        if path.read_bytes() == data:
            return
    with replacing(path) as partial:
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)


def dump_document(schema: int, fields: Mapping[str, Any]) -> str:
    """The JSON form of every format that we store."""
    return json.dumps({"schema": schema, **fields}, indent=2) + "\n"


def load_document(text: bytes, schema: int, name: object) -> dict[str, Any]:
    """Reads what `dump_document` wrote with `schema` or an earlier one.

    Raises ValueError if it is damaged.
    """
    document = json.loads(text)
    if not isinstance(document, dict) or not isinstance(document.get("schema"), int):
        raise ValueError("it has no schema number")
    found = document.pop("schema")
    if not 1 <= found <= schema:
        raise JaxwrightError(
            f"{name} has schema {found}, and this jaxwright reads schema {schema}.",
            "Upgrade jaxwright.",
        )
    return document
