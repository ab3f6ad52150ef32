"""Where Bazel keeps its work, here and on other machines. Both workspaces get the same."""

from collections.abc import Container, Iterable
from pathlib import Path
from urllib.parse import urlsplit

from jaxwright.bazel.rcfile import last_values, release_of
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.host.context import Context

DISK_CACHE_LIMIT = "20G"
IDLE_SECONDS = 45 * 60  # An idle server holds 300 MB, and a new one starts in seconds.

#: For a build in a temporary output base that is to reuse no result.
NONE = (
    "--disk_cache=",
    "--remote_cache=",
    "--noremote_accept_cached",
    "--experimental_convenience_symlinks=ignore",
)

_PORTS = {"http": 80, "https": 443, "grpc": 443, "grpcs": 443}
_CONNECT_TIMEOUT = 5


def startup_options(cache: Path, given: Iterable[str]) -> list[str]:
    """Return those that the user has not `given`. In the rc file, plain `bazel` gets them too."""
    defaults = {"--output_user_root": cache / "bazel", "--max_idle_secs": IDLE_SECONDS}
    return [f"{flag}={value}" for flag, value in defaults.items() if flag not in last_values(given)]


def fresh(folder: Path | None, name: str) -> list[str]:
    """Return the startup options for a temporary output base, which no server must outlast."""
    return [f"--output_base={folder / name}", "--batch"] if folder else []


def disk_options(cache: Path, bazel_version: str, given: Container[str]) -> list[str]:
    # Before 7.4 Bazel cannot limit the cache, which would grow until the disk is full.
    if "--disk_cache" in given or release_of(bazel_version) < (7, 4):
        return []
    limit = f"--experimental_disk_cache_gc_max_size={DISK_CACHE_LIMIT}"
    return [f"--disk_cache={cache / 'disk-cache'}", limit]


def remote_options(cache: str | None, executor: str | None) -> list[str]:
    given = {"--remote_cache": cache, "--remote_executor": executor}
    for flag, url in given.items():
        if url:
            _address(flag, url)
    return [f"{flag}={url}" for flag, url in given.items() if url]


def uses_grpc(options: Iterable[str]) -> bool:
    """Whether Bazel, given these, talks to a remote executor or to a cache that is not HTTP's."""
    urls = map(last_values(options).get, ("--remote_cache", "--remote_executor"))
    return any(url and not url.startswith(("http://", "https://")) for url in urls)


def reachable_options(context: Context, cache: str | None, executor: str | None) -> list[str]:
    """Leaves out a dead cache, which can stop Bazel or delay its every action."""
    if cache and (reason := _why_unreachable("--remote_cache", cache)):
        context.console.warn(
            f"The remote cache {cache} cannot be reached ({reason}). Building without it."
        )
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
    import socket  # Most builds have no remote cache.

    try:
        if address := _address(flag, url):
            socket.create_connection(address, _CONNECT_TIMEOUT).close()
    except OSError as error:
        return error.strerror or str(error)
    return None
