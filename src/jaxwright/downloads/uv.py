"""Runs uv with pip's settings, which it does not read by itself."""

import threading
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from jaxwright.downloads import tools
from jaxwright.downloads.pip import Settings
from jaxwright.host.context import Context
from jaxwright.host.process import ProcessResult

_installing = threading.Lock()


def program(context: Context) -> Path:
    """An installed jaxwright has uv. A checkout gets it on first use."""
    try:
        from uv import find_uv_bin
    except ModuleNotFoundError:
        with _installing:
            return tools.program(context, "uv")
    return Path(find_uv_bin())


def command(context: Context) -> list[str | Path]:
    return [program(context), "--color=never", "--no-progress"]


def variables(context: Context) -> dict[str, str]:
    settings = Settings.of(context)
    ours = {
        "UV_CACHE_DIR": str(context.cache / "jaxwright-uv"),
        "UV_INDEX_STRATEGY": "unsafe-best-match",  # How pip treats several indexes.
        "UV_SYSTEM_CERTS": "1",
        # pip's default is left out, so that an index in uv's own settings file still applies.
        "UV_INDEX_URL": "" if settings.has_default_index else settings.index_url,
        "UV_EXTRA_INDEX_URL": " ".join(_usable(settings.extra_index_urls)),
        "UV_FIND_LINKS": ",".join(_usable(settings.find_links)),
        "UV_INSECURE_HOST": " ".join(settings.trusted_hosts),
        "UV_KEYRING_PROVIDER": "subprocess" * (settings.keyring_provider == "subprocess"),
        "UV_HTTP_TIMEOUT": str(max(int(settings.timeout), 30)),
    }
    # What the user has set for uv itself wins.
    unset = {name: value for name, value in ours.items() if value and name not in context.environ}
    return unset | settings.for_other_clients(context) | {"UV_PYTHON_DOWNLOADS": "never"}


def run(context: Context, *arguments: str | Path, cwd: Path) -> ProcessResult:
    """`cwd` should be an empty folder, so that no project's settings apply."""
    words = [*command(context), *arguments]
    context = replace(context, environ={**context.environ, **variables(context)})
    return context.run(words, cwd=cwd)


def pip(context: Context, verb: str, *arguments: str | Path, cwd: Path) -> ProcessResult:
    """Run `uv pip VERB`, for the verbs that use an index."""
    no_index = ["--no-index"] * Settings.of(context).no_index
    return run(context, "pip", verb, *no_index, *arguments, cwd=cwd)


def _usable(locations: list[str]) -> list[str]:
    """pip passes over a local folder that is missing. uv would stop."""
    usable = []
    for location in locations:
        if location.startswith("file://"):
            usable += [location] * Path(unquote(location.removeprefix("file://"))).exists()
        elif "://" in location:
            usable.append(location)
        elif (folder := Path(location).expanduser()).exists():
            usable.append(folder.absolute().as_uri())  # uv runs in another folder.
    return usable
