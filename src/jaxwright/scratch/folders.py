"""Where scratch environments live: beside uv's cache, so that packages are linked, not copied."""

import contextlib
import functools
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from jaxwright.host.context import Context
from jaxwright.scratch import bytecode

_ABANDONED_AFTER = 24 * 3600


@contextlib.contextmanager
def folder(context: Context) -> Iterator[Path]:
    """Yield an empty folder, and remove it afterwards."""
    with tempfile.TemporaryDirectory(dir=_tidied_parent(context)) as scratch:
        yield Path(scratch)
        for site_packages in Path(scratch).glob("*/lib/python*/site-packages"):
            bytecode.keep(site_packages, functools.partial(kept_folder, context))


def kept_folder(context: Context, name: str) -> Path:
    """Return a folder that stays until it has not been used for a day."""
    kept = _tidied_parent(context) / name
    kept.mkdir(exist_ok=True)
    kept.touch()
    return kept


def _tidied_parent(context: Context) -> Path:
    parent = context.cache / "checks"
    parent.mkdir(parents=True, exist_ok=True)
    # Only the names that we give: the cache folder may be shared with other things.
    for old in (*parent.glob("tmp" + "?" * 8), *parent.glob("bytecode-" + "[0-9a-f]" * 12)):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - old.stat().st_mtime > _ABANDONED_AFTER:
                shutil.rmtree(old, ignore_errors=True)
    return parent
