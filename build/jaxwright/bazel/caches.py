"""Where Bazel keeps its work, here and on other machines. Both workspaces get the same."""

import socket
from pathlib import Path
from urllib.parse import urlsplit

from jaxwright.bazel.rcfile import RcOptions, last_values
from jaxwright.console import Console
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.files import cache_folder

DISK_CACHE_LIMIT = "20G"

#: For a build in a temporary output base that is to reuse no result.
NONE = (
    "--disk_cache=",
    "--remote_cache=",
    "--noremote_accept_cached",
    "--experimental_convenience_symlinks=ignore",
)

_PORTS = {"http": 80, "https": 443, "grpc": 443, "grpcs": 443}
_CONNECT_TIMEOUT = 5


def output_root() -> Path:
    return cache_folder() / "bazel"


def startup_options(own: RcOptions) -> list[str]:
    """They go in the rc file, so that plain `bazel` finds the same warm server."""
    is_chosen = "--output_user_root" in last_values(own.startup)
    return [] if is_chosen else [f"--output_user_root={output_root()}"]


def disk_options(bazel_release: tuple[int, ...]) -> list[str]:
    if bazel_release < (7, 4):
        return []  # It cannot limit the cache, which would grow until the disk is full.
    return [
        f"--disk_cache={cache_folder() / 'disk-cache'}",
        f"--experimental_disk_cache_gc_max_size={DISK_CACHE_LIMIT}",
    ]


def remote_options(cache: str | None, executor: str | None) -> list[str]:
    given = {"--remote_cache": cache, "--remote_executor": executor}
    for flag, url in given.items():
        if url:
            _address(flag, url)
    return [f"{flag}={url}" for flag, url in given.items() if url]


def reachable_options(console: Console, cache: str | None, executor: str | None) -> list[str]:
    """Leaves out a dead cache, which can stop Bazel or delay its every action."""
    if cache and (reason := _why_unreachable("--remote_cache", cache)):
        console.warn(f"The remote cache {cache} cannot be reached ({reason}). Building without it.")
        cache = None
    if executor and (reason := _why_unreachable("--remote_executor", executor)):
        raise JaxwrightError(
            f"The remote executor {executor} cannot be reached ({reason}).",
            "Leave out --remote_executor to compile here.",
        )
    return remote_options(cache, executor)


def _address(flag: str, url: str) -> tuple[str, int] | None:
    """None for a Unix socket, which is left to Bazel."""
    if url.startswith("unix:"):
        return None
    try:
        parts = urlsplit(url if "://" in url else f"grpcs://{url}")
        if parts.hostname and parts.scheme in _PORTS:
            return parts.hostname, parts.port or _PORTS[parts.scheme]
    except ValueError:
        pass
    raise UsageError(f"{flag}={url} is not an http, https, grpc or grpcs URL.")


def _why_unreachable(flag: str, url: str) -> str | None:
    try:
        if address := _address(flag, url):
            socket.create_connection(address, _CONNECT_TIMEOUT).close()
    except OSError as error:
        return error.strerror or str(error)
    return None
