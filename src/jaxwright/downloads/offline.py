"""The folder that `fetch` fills and `--offline` builds from. Standard library only.

It is a pip find-links folder and a conda channel in one. So an offline build takes the same path
as any other, with the same hashes checked, and only the settings differ.
"""

import os
from dataclasses import replace
from pathlib import Path

from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import dump_document, expand_home, load_document, write_if_changed

DEFAULT = "jaxwright-offline"
WHEELS, CHANNEL, LOCKS, BAZEL = "wheels", "conda-forge", "locks", "bazel"
SCHEMA = 1

_MARKER = "jaxwright-offline.json"


def folder_named(given: object) -> Path:
    """Return the folder that a value of --offline names. True is the default one."""
    return expand_home(DEFAULT if given is True else str(given)).absolute()


def missing(context: Context, what: str) -> JaxwrightError:
    return JaxwrightError(
        f"The build is offline, and {context.offline} does not have {what}.",
        "On a machine with a network and the same Python, put `fetch` before the build's "
        "arguments. Add --smoke for what smoke installs.",
    )


def mark(path: Path) -> None:
    write_if_changed(path / _MARKER, dump_document(SCHEMA, {}))


def using(context: Context, path: Path) -> Context:
    """Return a context whose downloads, and those of its children, come from `path`."""
    # With no folder at the default place, the cache folder may still have all that is needed.
    if path.exists() or path != Path(DEFAULT).absolute():
        try:
            load_document((path / _MARKER).read_bytes(), SCHEMA, path)
        except (OSError, ValueError):
            raise UsageError(
                f"--offline={path} is not a folder that `fetch` made.",
                "Run `jaxwright fetch` with the same flags on a machine that has a network.",
            ) from None
    settings = {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": (path / WHEELS).as_uri(),
        "UV_OFFLINE": "1",
    }
    return replace(context, offline=path, environ={**context.environ, **settings})
