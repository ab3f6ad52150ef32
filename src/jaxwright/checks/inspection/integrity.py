"""Compares installed files with RECORD."""

import base64
import hashlib
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

#: The digest of a file of which we know only that it should be there.
ANY_CONTENT = "any="


class Recorded(NamedTuple):
    """A line of RECORD. The last two may be empty."""

    name: str
    digest: str
    size: str


def faults(root: Path, files: Iterable[Recorded], *, by_hash: bool = True) -> dict[Path, str]:
    """A phrase for each file that is missing or has changed. Sizes alone take no reading."""

    def fault(file: Recorded) -> str:
        path = root / file.name
        try:
            size = path.stat().st_size
            is_changed = file.size not in ("", str(size)) or (by_hash and not _matches(path, file))
        except (FileNotFoundError, NotADirectoryError):
            return f"{path} is missing."
        except OSError as error:
            return f"{path} cannot be read: {error.strerror}"
        return f"{path} is not the file that was installed." if is_changed else ""

    def faults_among(share: Sequence[Recorded]) -> list[tuple[Path, str]]:
        return [(root / file.name, phrase) for file in share if (phrase := fault(file))]

    # Bytecode is rewritten at will, and installers rewrite scripts, which lie outside `root`.
    checked = [f for f in files if f.digest and not f.name.endswith(".pyc") and f.name[:3] != "../"]
    checked.sort(key=lambda file: -len(file.size))  # So that the large ones are spread out.
    workers = min(os.cpu_count() or 1, 4)
    with ThreadPoolExecutor(workers) as pool:
        shares = pool.map(faults_among, [checked[start::workers] for start in range(workers)])
        return dict(sorted(found for share in shares for found in share))


def _matches(path: Path, file: Recorded) -> bool:
    algorithm, _, recorded = file.digest.partition("=")
    if algorithm not in ("sha256", "sha384", "sha512"):
        return True
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, algorithm)
    # Some build tools write hexadecimal, or keep the padding.
    encoded = base64.urlsafe_b64encode(digest.digest()).decode()
    return recorded in (encoded.rstrip("="), encoded, digest.hexdigest())


def some(lines: Sequence[str], limit: int = 5) -> str:
    more = [f"There are {len(lines) - limit} more."] if len(lines) > limit else []
    return "\n".join([*lines[:limit], *more])
