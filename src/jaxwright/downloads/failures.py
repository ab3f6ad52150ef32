"""Finds the cause of a failed download in the output of pip, uv or rattler."""

import re

from jaxwright.downloads import offline
from jaxwright.errors import DiskFullError, JaxwrightError, reports_full_disk
from jaxwright.host.context import Context

PIP_SETTINGS = "pip's configuration"
_NOT_FOUND = "the package index does not have it"
_UNREACHABLE = "the network or the package index cannot be reached"

# How pip, uv, rattler and Git word an HTTP status.
_STATUS = r"(?:(?:error:? \(?|too many |failed: |status \(){0}\b|\b{0} (?:Client|Server) Error)"
# In order: pip also says that it found nothing when it could not ask.
_CAUSES = (
    (
        r"DO NOT MATCH THE HASHES|hash mismatch",
        "its SHA-256 is not the pinned one",
        "The mirror serves a different or damaged file, or the lock was edited.",
    ),
    (
        r"CERTIFICATE_VERIFY_FAILED|invalid peer certificate|UnknownIssuer",
        "the server's certificate is not trusted",
        "Name your CA bundle in {settings}.",
    ),
    (
        _STATUS.format("407") + "|proxy authentication required|proxy authorization required",
        "the proxy asks for credentials (407)",
        "Check the proxy in {settings}, and HTTPS_PROXY.",
    ),
    (
        _STATUS.format("(40[13])"),
        "the package index refused access ({status})",
        "Check the credentials in {settings}.",
    ),
    (
        _STATUS.format("(5[0-9][0-9]|429)"),
        "the package index answered with an error ({status})",
        "Try again later, or name another mirror in {settings}.",
    ),
    (
        r"timed out|ConnectionTimeoutError",
        f"{_UNREACHABLE}: it timed out",
        "Check the connection, and the proxy, mirror and time limit in {settings}.",
    ),
    (
        r"Connection ?(?:Failed)?Error|IncompleteDownload|ConnectTimeout|ProxyError"
        r"|connection broken|dns error|error sending request|Connection refused"
        r"|Failed to establish|unreachable"
        r"|Could not resolve host|Failed to connect|Request failed after",
        _UNREACHABLE,
        "Check the connection, and the proxy, mirror and certificates in {settings}.",
    ),
    (
        r"No matching distribution|404 Not Found|404 Client Error|FileNotFoundError"
        r"|no version of|not found in the",
        _NOT_FOUND,
        "Check the index or mirror in {settings}.",
    ),
)


class UnreachableError(JaxwrightError):
    """No server answered. A server that refuses us or answers with an error has been reached."""


def download_failure(
    context: Context, what: str, output: str, folder: object, settings: str = PIP_SETTINGS
) -> JaxwrightError:
    if reports_full_disk(output):
        return DiskFullError(folder)
    if context.offline and not re.search("hash mismatch|MATCH THE HASHES", output):
        return offline.missing(context, what)
    if found := _diagnose(output):
        cause, hint = found
        kind = UnreachableError if cause.startswith(_UNREACHABLE) else JaxwrightError
        return kind(f"Could not download {what}: {cause}.", hint.format(settings=settings))
    ending = "\n".join(output.strip().splitlines()[-5:])
    return JaxwrightError(f"Could not download {what}:\n{ending}")


def is_not_found(output: str) -> bool:
    found = _diagnose(output)
    return found is not None and found[0] == _NOT_FOUND


def is_about_access(output: str) -> bool:
    """Whether the fault is in the network or the disk, and not in what was asked for."""
    return reports_full_disk(output) or not (_diagnose(output) is None or is_not_found(output))


def _diagnose(output: str) -> tuple[str, str] | None:
    for pattern, cause, hint in _CAUSES:
        if match := re.search(pattern, output, re.IGNORECASE):
            return cause.format(status=next(filter(None, match.groups()), "")), hint
    return None
