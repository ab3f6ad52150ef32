"""File operations that survive a kill. Standard library only: the launcher uses them too."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxwright.errors import JaxwrightError


def cache_folder() -> Path:
    if chosen := os.environ.get("JAXWRIGHT_CACHE_DIR"):
        return Path(chosen).expanduser().resolve()
    shared = Path(os.environ.get("XDG_CACHE_HOME", ""))
    # The XDG specification says to ignore a relative path.
    return (shared if shared.is_absolute() else Path.home() / ".cache").resolve() / "jaxwright"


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
    return f"{size / 1e6:.1f} MB" if size >= 100_000 else f"{size} bytes"


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Adds `path` to an OSError that names no file, as those from write() do not."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def write_if_changed(path: Path, content: str | bytes, mode: int = 0o666) -> None:
    """Replaces `path` in one step. Equal content is left alone, so Bazel sees no change."""
    data = os.fsencode(content)
    with contextlib.suppress(FileNotFoundError):
        if path.read_bytes() == data:
            return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.part")
    try:
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        with naming(path), os.fdopen(descriptor, "wb") as file:
            file.write(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def dump_document(schema: int, fields: Mapping[str, Any]) -> str:
    """The JSON form of every format that we store."""
    return json.dumps({"schema": schema, **fields}, indent=2) + "\n"


def load_document(text: bytes, schema: int, name: object) -> dict[str, Any]:
    """Reads what `dump_document` wrote. Raises ValueError if it is damaged."""
    document = json.loads(text)
    if not isinstance(document, dict) or not isinstance(document.get("schema"), int):
        raise ValueError("it has no schema number")
    found = document.pop("schema")
    if found != schema:
        raise JaxwrightError(
            f"{name} has schema {found}, and this jaxwright reads schema {schema}.",
            "Upgrade jaxwright.",
        )
    return document
