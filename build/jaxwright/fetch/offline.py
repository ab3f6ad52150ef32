"""The folder that `fetch` fills and `--offline` builds from. Standard library only.

It is a pip find-links folder and a conda channel in one. So an offline build takes the same path
as any other, with the same hashes checked, and only the settings differ.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.files import dump_document, load_document, write_if_changed

DEFAULT = "jaxwright-offline"
WHEELS, CHANNEL, LOCKS = "wheels", "conda-forge", "locks"
SCHEMA = 1

_MARKER = "jaxwright-offline.json"
_VARIABLE = "JAXWRIGHT_OFFLINE"


def folder() -> Path | None:
    """The folder in use, if this run is offline."""
    return Path(os.environ[_VARIABLE]) if _VARIABLE in os.environ else None


def missing(what: str) -> JaxwrightError:
    return JaxwrightError(
        f"The build is offline, and {folder()} does not have {what}.",
        "Run `fetch` with the same flags and Python on a machine that has a network.",
    )


def mark(path: Path) -> None:
    write_if_changed(path / _MARKER, dump_document(SCHEMA, {}))


@contextlib.contextmanager
def using(path: Path | None) -> Iterator[None]:
    """Points every download, ours and our children's, at `path`."""
    if path is None:
        yield
        return
    # With no folder at the default place, the cache folder may still have all that is needed.
    if path.exists() or path != Path(DEFAULT).absolute():
        try:
            load_document((path / _MARKER).read_bytes(), SCHEMA, path)
        except (OSError, ValueError):
            raise UsageError(f"--offline={path} is not a folder that `fetch` made.") from None
    before = dict(os.environ)
    os.environ.update(
        {
            _VARIABLE: str(path),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": (path / WHEELS).as_uri(),
            "UV_OFFLINE": "1",
        }
    )
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
