"""Runs pip, and asks it for the user's network settings. Standard library only."""

import json
import os
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxwright.downloads.failures import is_not_found
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.host.files import expand_home, short_digest, write_if_changed
from jaxwright.host.process import Children, ProcessResult

# What we download is kept in our own cache folder, so a copy in pip's would be waste.
OPTIONS = ("--no-input", "--disable-pip-version-check", "--no-cache-dir")
# Isolated, because a checkout's build/ and jaxlib/ folders would shadow packages.
PIP = (sys.executable, "-I", "-m", "pip", *OPTIONS)
WORKER = (sys.executable, "-I", str(Path(__file__).with_name("pip_worker.py")))

# pip is asked once in each run, however many threads want the answer.
_asked = weakref.WeakKeyDictionary[Children, tuple[threading.Lock, dict[Path | None, "Settings"]]]()


@frozen
class Settings:
    """What `pip install` would use, from all of pip's files and variables."""

    index_url: str
    extra_index_urls: list[str]
    find_links: list[str]
    no_index: bool
    trusted_hosts: list[str]
    cert: str | None
    client_cert: str | None
    proxy: str | None
    keyring_provider: str
    timeout: float
    has_default_index: bool

    __repr__ = object.__repr__  # The addresses may hold passwords.

    @classmethod
    def of(cls, context: Context) -> "Settings":
        asking, known = _asked.setdefault(context.children, (threading.Lock(), {}))
        with asking:
            if context.offline not in known:
                known[context.offline] = cls(**ask(context, "settings"))
        return known[context.offline]

    def for_pip_download(self) -> dict[str, str]:
        """Return the settings as variables, because `pip download` does not read `[install]`."""
        return {
            f"PIP_{name.upper().replace('URLS', 'URL').replace('HOSTS', 'HOST')}": (
                " ".join(value) if isinstance(value, list) else str(value)
            )
            for name, value in vars(self).items()
            if value and name != "has_default_index"
        }

    def for_other_clients(self, context: Context) -> dict[str, str]:
        """Return the proxy and certificates as the variables that uv and rattler read."""
        proxies = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
        variables = dict.fromkeys(proxies, self.proxy) if self.proxy else {}
        if self.client_cert:
            variables["SSL_CLIENT_CERT"] = self.client_cert
        given = map(context.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))
        if bundles := {expand_home(name) for name in (self.cert, *given) if name}:
            import ssl

            # pip trusts these as well as the system's. The others trust one file, and no more.
            system = ssl.get_default_verify_paths()
            bundles |= {Path(name) for name in (system.cafile, system.openssl_cafile) if name}
            variables["SSL_CERT_FILE"] = str(_joined(context, bundles))
        return variables


def _joined(context: Context, bundles: set[Path]) -> Path:
    files = sorted({f.resolve() for b in bundles for f in (b, *b.glob("*")) if f.is_file()})
    if len(files) == 1:
        return files[0]
    content = b"\n".join(file.read_bytes() for file in files)
    write_if_changed(
        path := context.cache / "jaxwright-uv" / f"{short_digest(content)}.pem", content
    )
    return path


def worker_variables(index_url: str = "", url: str = "") -> dict[str, str]:
    named = {"JAXWRIGHT_WORKER_INDEX": index_url, "JAXWRIGHT_WORKER_URL": url}
    return {name: value for name, value in named.items() if value}


def ask(context: Context, *arguments: str, env: Mapping[str, str] = {}) -> Any:
    """Return the worker's answer. It may hold passwords, so it is kept out of the log."""
    answers = []

    def on_line(line: str) -> bool:
        if is_answer := line.startswith("answer "):
            answers.append(json.loads(line.removeprefix("answer ")))
        return is_answer

    result = context.run([*WORKER, *arguments], env=env, on_line=on_line)
    if not answers:
        raise UsageError(
            f"pip cannot use its configuration:\n{result.last_lines(3)}",
            "`pip config debug` lists the files and variables that pip reads.",
        )
    return answers[0]


def run(
    context: Context, command: Sequence[str | Path], scratch: Path, env: Mapping[str, str] = {}
) -> ProcessResult:
    """Run a pip command on pinned versions, to which the user's constraints do not apply."""
    context = replace(context, environ={**context.environ, **env})
    env = {"TMPDIR": str(scratch), "PIP_CONSTRAINT": os.devnull}
    result = context.run(command, env=env)
    if result.status and is_not_found(result.output):
        # pip takes an index that answers with an error for an empty one, and says so only in -vv.
        again = [*command, "-vv", "--retries=0"]
        answers = context.run(
            again, env=env, on_line=lambda line: "Could not fetch URL" not in line
        )
        return replace(result, output=f"{result.output}\n{answers.output}")
    return result
