"""The few requests that neither pip nor conda can make. pip's proxy and certificates apply."""

import base64
import contextlib
import hashlib
import http.client
import ssl
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from jaxwright.downloads.uv import Uv
from jaxwright.errors import JaxwrightError
from jaxwright.host.context import Context
from jaxwright.host.files import naming
from jaxwright.host.redact import redact

TIMEOUT = 5  # For how many seconds a server may be silent.
MAX_PAGE, MAX_FILE = 64 << 20, 1 << 30


class NotServedError(JaxwrightError):
    """The server answered that it has no such thing."""


class Client:
    def __init__(self, context: Context) -> None:
        settings = {**context.environ, **Uv.configured(context).environment}
        proxies = {
            scheme: proxy
            for scheme in ("http", "https")
            if (proxy := settings.get(f"{scheme.upper()}_PROXY") or settings.get(f"{scheme}_proxy"))
        }
        authorities, own = settings.get("SSL_CERT_FILE") or None, settings.get("SSL_CLIENT_CERT")
        try:
            is_folder = authorities and Path(authorities).is_dir()
            tls = ssl.create_default_context(
                cafile=None if is_folder else authorities, capath=authorities if is_folder else None
            )
            if own:
                tls.load_cert_chain(own)
        except OSError as error:
            raise JaxwrightError(
                f"The certificates in {' or '.join(filter(None, [authorities, own]))} cannot be "
                f"read: {error.strerror}.",
                "Check SSL_CERT_FILE, and the certificates in pip's configuration.",
            ) from None
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler(proxies), urllib.request.HTTPSHandler(context=tls)
        )

    def page(self, url: str) -> tuple[str, str]:
        """Return the text, and the address that it came from after any redirect."""
        with _explained(redact(url)), self._open(url) as response:
            return b"".join(_chunks(response, MAX_PAGE)).decode(errors="replace"), response.url

    def download(self, url: str, sha256: str, path: Path, scratch: Path) -> None:
        """`path` appears only if the file has that hash. `scratch` is on the same file system."""
        digest, partial = hashlib.sha256(), scratch / path.name
        with naming(path), partial.open("wb") as file:
            for chunk in self._body(url):
                digest.update(chunk)
                file.write(chunk)
        if digest.hexdigest() != sha256:
            raise JaxwrightError(
                f"{redact(url)} has the SHA-256 {digest.hexdigest()}, and should have {sha256}."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.replace(path)

    def _body(self, url: str) -> Iterator[bytes]:
        with _explained(redact(url)), self._open(url) as response:
            yield from _chunks(response, MAX_FILE)

    def _open(self, url: str) -> Any:
        parts = urlsplit(url)
        credentials, _, host = parts.netloc.rpartition("@")
        request = urllib.request.Request(parts._replace(netloc=host).geturl())
        request.add_header("Accept", "text/html, */*;q=0.1")
        if credentials:  # They do not follow a redirect, which may lead to another host.
            token = base64.b64encode(unquote(credentials).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        return self._opener.open(request, timeout=TIMEOUT)


def _chunks(response: Any, limit: int) -> Iterator[bytes]:
    while chunk := response.read(1 << 20):
        if (limit := limit - len(chunk)) < 0:
            raise ValueError("it is too large")
        yield chunk


@contextlib.contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except urllib.error.HTTPError as error:
        kind = NotServedError if error.code == http.client.NOT_FOUND else JaxwrightError
        raise kind(f"{url} answered {error.code} {error.reason}.") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", error)
        kind = NotServedError if isinstance(reason, FileNotFoundError) else JaxwrightError
        raise kind(
            f"{url} cannot be reached: {getattr(reason, 'strerror', 0) or reason}."
        ) from None
