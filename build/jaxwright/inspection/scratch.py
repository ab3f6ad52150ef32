"""Where probes may write: in our cache folder, and never in the environment that they look at."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from jaxwright.files import cache_folder, short_digest
from jaxwright.inspection.installation import Installation

_ABANDONED_AFTER = 24 * 3600


@contextlib.contextmanager
def folder() -> Iterator[Path]:
    """Beside uv's cache, so that packages are linked from it and not copied."""
    with tempfile.TemporaryDirectory(dir=_tidied_parent()) as scratch:
        yield Path(scratch)


def bytecode_option(installation: Installation, scratch: Path) -> str:
    """Python's option for where bytecode goes. Without any, `import jax` takes thrice as long."""
    if installation.python.is_relative_to(scratch):
        return f"-Xpycache_prefix={scratch / 'bytecode'}"
    if any(installation.packages["jax"].root.glob("jax/_src/__pycache__/api.*.pyc")):
        return "-B"
    kept = _tidied_parent() / f"bytecode-{short_digest(str(installation.python))}"
    kept.mkdir(exist_ok=True)
    kept.touch()
    return f"-Xpycache_prefix={kept}"


def _tidied_parent() -> Path:
    parent = cache_folder() / "checks"
    parent.mkdir(parents=True, exist_ok=True)
    for old in parent.iterdir():
        with contextlib.suppress(FileNotFoundError):
            if time.time() - old.stat().st_mtime > _ABANDONED_AFTER:
                shutil.rmtree(old, ignore_errors=True)
    return parent
