"""The commands that mend an environment, as its owner would type them."""

import json
import shlex
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote, urlparse

from jaxwright.checks.inspection.installation import Installation, Package


def pip(installation: Installation, verb: str, *arguments: str) -> str:
    python = str(installation.python)
    if "pip" in installation.packages:
        words = [python, "-m", "pip", verb, *["-y"] * (verb == "uninstall")]
    elif any(package.installer == "uv" for package in installation.of_jax):
        words = ["uv", "pip", verb, f"--python={python}"]
    else:
        words = ["pip", f"--python={python}", verb, *["-y"] * (verb == "uninstall")]
    return shlex.join([*words, *arguments])


def reinstall(installation: Installation, packages: Iterable[Package]) -> str:
    """With --no-deps, or the installer would swap other wheels of the set for the index's."""
    packages = list(packages)
    options = ["--force-reinstall", "--no-deps"]
    if any(package.installer == "conda" for package in packages):
        return shlex.join(["conda", "install", options[0], *(p.name for p in packages)])
    if any(package.installer == "uv" for package in packages):
        # uv links files to its cache, so an edit in place has changed the cached copy too.
        options.append("--no-cache-dir")
    return pip(installation, "install", *options, *map(_source_of, packages))


def of_plugin(installation: Installation, package: Package) -> str:
    """For one that does not start. Somebody else's is likelier to be out of date than damaged."""
    if package.project:
        return reinstall(installation, [package])
    upgrade = pip(installation, "install", "--upgrade", package.name)
    return f"{upgrade}  # or: {pip(installation, 'uninstall', package.name)}"


def setting(variable: str, value: str) -> str:
    return f"export {variable}={shlex.quote(value)}" if value else f"unset {variable}"


def _source_of(package: Package) -> str:
    """The file that it was installed from, if that is still there."""
    try:
        origin = json.loads(package.read("direct_url.json"))
        url = urlparse(origin["url"])
        if url.scheme == "file" and Path(path := unquote(url.path)).is_file():
            return path
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    return f"{package.name}=={package.version}"
