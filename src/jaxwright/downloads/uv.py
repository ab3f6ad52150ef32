"""Runs uv with pip's settings, which it does not read by itself."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from uv import find_uv_bin

from jaxwright.downloads.pip import PIP
from jaxwright.host import process
from jaxwright.host.context import Context

_SECTIONS = ("global", "install", ":env:")  # Weakest first.
_VARIABLES = {
    "index-url": ("UV_INDEX_URL",),
    "extra-index-url": ("UV_EXTRA_INDEX_URL",),
    "find-links": ("UV_FIND_LINKS",),
    "trusted-host": ("UV_INSECURE_HOST",),
    "cert": ("SSL_CERT_FILE",),
    "client-cert": ("SSL_CLIENT_CERT",),
    "proxy": ("HTTP_PROXY", "HTTPS_PROXY"),
}


@dataclass(frozen=True)
class Uv:
    context: Context
    environment: dict[str, str]
    index_options: tuple[str, ...]

    @classmethod
    def configured(cls, context: Context) -> "Uv":
        lines: list[str] = []

        def keep_out_of_log(line: str) -> bool:
            lines.append(line)
            return True

        context.run([*PIP, "config", "list"], on_line=keep_out_of_log)
        return cls.from_pip_settings(context, lines)

    @classmethod
    def from_pip_settings(cls, context: Context, listing: Iterable[str]) -> "Uv":
        matches = [re.fullmatch(r"([^.]+)\.([\w-]+)=(['\"].*)", line) for line in listing]
        settings = {
            match[2]: str(ast.literal_eval(match[3]))
            for section in _SECTIONS
            for match in matches
            if match and match[1] == section
        }
        environment = {
            "UV_CACHE_DIR": str(context.cache / "uv"),
            "UV_INDEX_STRATEGY": "unsafe-best-match",  # How pip treats several indexes.
            "UV_SYSTEM_CERTS": "1",
        }
        for name, variables in _VARIABLES.items():
            if value := settings.get(name):
                if name in ("extra-index-url", "find-links", "trusted-host"):
                    value = ("," if name == "find-links" else " ").join(_usable(value.split()))
                environment |= dict.fromkeys(variables if value else (), value)
        # What the user has set for uv itself wins.
        unset = {name: v for name, v in environment.items() if name not in context.environ}
        no_index = settings.get("no-index", "").lower() in ("1", "true", "yes", "on")
        return cls(context, unset | {"UV_PYTHON_DOWNLOADS": "never"}, ("--no-index",) * no_index)

    def one_index_at_a_time(self) -> list["Uv"]:
        """uv takes a version's files from a single index, which may have only some of them."""
        extra = {**self.context.environ, **self.environment}.get("UV_EXTRA_INDEX_URL", "").split()
        alone = self.environment | {"UV_EXTRA_INDEX_URL": ""}
        alone.pop("UV_FIND_LINKS", None)
        settings = [alone, *(alone | {"UV_INDEX_URL": url} for url in extra)]
        return [replace(self, environment=environment) for environment in settings]

    def run(self, *arguments: str | Path, cwd: Path) -> process.ProcessResult:
        """`cwd` should be an empty folder, so that no project's settings apply."""
        command = [find_uv_bin(), "--color=never", "--no-progress", *arguments]
        return self.context.run(command, cwd=cwd, env=self.environment)

    def resolve(self, verb: str, *arguments: str | Path, cwd: Path) -> process.ProcessResult:
        """Runs `uv pip VERB`, for the verbs that use an index."""
        return self.run("pip", verb, *self.index_options, *arguments, cwd=cwd)


def _usable(locations: list[str]) -> list[str]:
    """pip passes over a local folder that is missing. uv would stop."""
    return [
        location
        for location in locations
        if not re.match(r"file://|/", location)
        or Path(unquote(location.removeprefix("file://"))).exists()
    ]


def run(context: Context, *arguments: str | Path, cwd: Path) -> process.ProcessResult:
    return Uv.configured(context).run(*arguments, cwd=cwd)


def pip(context: Context, verb: str, *arguments: str | Path, cwd: Path) -> process.ProcessResult:
    return Uv.configured(context).resolve(verb, *arguments, cwd=cwd)
