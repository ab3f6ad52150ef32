"""The conda settings that say where conda-forge is and how to reach it. rattler reads none."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.files import expand_home

_CHANNEL = "conda-forge"
_TIMEOUT = "remote_read_timeout_secs"
_FALSE = ("false", "no", "off", "0")
_MAPPINGS = ("custom_channels", "custom_multichannels", "mirrored_channels", "proxy_servers")


@frozen
class CondaSettings:
    channel: str  # A URL, or the channel's bare name.
    verify_certificates: bool
    timeout: float  # How long a server may stay silent, in seconds.
    environment: dict[str, str]  # The rest, in the form that rattler's HTTP client reads.


def read(environment: Mapping[str, str]) -> CondaSettings:
    settings: dict[str, Any] = {name: {} for name in _MAPPINGS}
    for path in _files(environment):
        for name, value in _load(path).items():
            if name not in _MAPPINGS:
                settings[name] = value
            elif isinstance(value, dict):
                settings[name] |= value
            elif value is not None:
                raise UsageError(f"{name} in {path} must be a mapping.")
    for name in ("channel_alias", "ssl_verify", _TIMEOUT):
        settings[name] = environment.get(f"CONDA_{name.upper()}") or settings.get(name)

    variables = {
        name: str(url)
        for scheme, url in settings["proxy_servers"].items()
        if scheme in ("http", "https") and url
        for name in (f"{scheme}_proxy", f"{scheme.upper()}_PROXY")
    }
    verify = str(settings["ssl_verify"])
    if verify.lower() not in ("none", "true", "yes", "on", "1", "truststore", *_FALSE):
        variables["SSL_CERT_FILE"] = str(expand_home(verify))
    channel = os.path.expandvars(_channel(settings))
    try:
        timeout = float(settings[_TIMEOUT] or 60)
    except (TypeError, ValueError):
        raise UsageError(f"conda's {_TIMEOUT} must be a number of seconds.") from None
    return CondaSettings(channel, verify.lower() not in _FALSE, timeout, variables)


def _channel(settings: Mapping[str, Any]) -> str:
    for name in ("mirrored_channels", "custom_multichannels"):
        if urls := settings[name].get(_CHANNEL):
            return str(urls[0] if isinstance(urls, list) else urls)
    if server := settings["custom_channels"].get(_CHANNEL) or settings["channel_alias"]:
        return f"{str(server).rstrip('/')}/{_CHANNEL}"
    for url in map(str, settings.get("channels") or ()):
        if "://" in url and url.rstrip("/").endswith(f"/{_CHANNEL}"):
            return url
    return _CHANNEL


def _files(environment: Mapping[str, str]) -> Iterator[Path]:
    """conda's search path, weakest first."""
    home = expand_home(environment.get("HOME") or "~")
    config = Path(environment.get("XDG_CONFIG_HOME") or home / ".config")
    folders = ["/etc/conda", "/var/lib/conda", environment.get("CONDA_ROOT")]
    paths = []
    for folder in filter(None, [*folders, config / "conda", home / ".conda"]):
        paths += [Path(folder, ".condarc"), Path(folder, "condarc")]
        paths += sorted(Path(folder, "condarc.d").glob("*.y*ml"))
    paths += [home / ".condarc", home / ".mambarc"]
    if prefix := environment.get("CONDA_PREFIX"):
        paths.append(Path(prefix, ".condarc"))
    if named := environment.get("CONDARC"):
        paths.append(Path(named))
    return (path for path in paths if os.access(path, os.R_OK) and path.is_file())


def _load(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        # Its text quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise UsageError(f"{path} is not valid YAML{place}.") from None
    if not isinstance(settings, dict):
        raise UsageError(f"{path} must hold `name: value` settings.")
    return settings
