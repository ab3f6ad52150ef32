"""Where probes may write: in our cache folder, and never in the environment that they look at."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from jaxwright.checks.inspection.installation import Installation
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest

_ABANDONED_AFTER = 24 * 3600


@contextlib.contextmanager
def folder(context: Context) -> Iterator[Path]:
    """Beside uv's cache, so that packages are linked from it and not copied."""
    with tempfile.TemporaryDirectory(dir=_tidied_parent(context)) as scratch:
        yield Path(scratch)


def bytecode_option(context: Context, installation: Installation, scratch: Path) -> str:
    """Python's option for where bytecode goes. Without any, `import jax` takes thrice as long."""
    if installation.python.is_relative_to(scratch):
        return "-Xpycache_prefix="  # The usual place, since we made the environment.
    jax = installation.packages.get("jax")
    if not jax or any(jax.root.glob("jax/_src/__pycache__/api.*.pyc")):
        return "-B"
    kept = _tidied_parent(context) / f"bytecode-{short_digest(str(installation.python))}"
    kept.mkdir(exist_ok=True)
    kept.touch()
    return f"-Xpycache_prefix={kept}"


def _tidied_parent(context: Context) -> Path:
    parent = context.cache / "checks"
    parent.mkdir(parents=True, exist_ok=True)
    for old in parent.iterdir():
        with contextlib.suppress(FileNotFoundError):
            if time.time() - old.stat().st_mtime > _ABANDONED_AFTER:
                shutil.rmtree(old, ignore_errors=True)
    return parent
