"""`jax_cache`: the bundled compilation cache, as a pure-Python wheel for stock JAX."""

from pathlib import Path

from packaging.version import Version

from jaxwright.wheel import versions
from jaxwright.wheel.archive import Member
from jaxwright.wheel.standalone import Standalone

NAME = "jax-cache"

_RELEASE = Version("0.1.0")


def write(source: Path, folder: Path, suffix: str | None, timestamp: int) -> Path:
    """`source` is the workspace's. With no `suffix` the version gets a fingerprint."""
    wheel = Standalone(NAME, "A compilation cache for JAX that is never stale", "any", "jax_cache")
    payload = [
        Member.from_bytes(f"jax_cache/{path.name}", path.read_bytes())
        for path in (source / "jaxlib/cache").glob("*.py")
    ]
    version = None if suffix is None else versions.with_suffix(_RELEASE, suffix)
    return wheel.write(payload, folder, version, timestamp, release=_RELEASE)
