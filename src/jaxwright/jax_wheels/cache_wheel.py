"""Writes `jax-cache`: the compilation cache alone, for stock JAX."""

from pathlib import Path

from packaging.version import Version

from jaxwright.bazel.workspace import SOURCE
from jaxwright.jax_wheels.selection import JAX_CACHE
from jaxwright.wheel import versions
from jaxwright.wheel.archive import Member
from jaxwright.wheel.standalone import Standalone

_RELEASE = Version("0.1.0")


def write(folder: Path, suffix: str | None, timestamp: int) -> Path:
    sources = SOURCE.glob("jaxlib/cache/*.py")
    return Standalone(
        JAX_CACHE,
        summary="A compilation cache for JAX whose key covers the native code",
        platform="any",
        start_up="jax_cache",
        payload=[
            Member.from_bytes(f"jax_cache/{path.name}", path.read_bytes()) for path in sources
        ],
        release=_RELEASE,
    ).write(folder, None if suffix is None else versions.with_suffix(_RELEASE, suffix), timestamp)
