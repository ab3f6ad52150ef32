"""`init`, which writes a small working project."""

import json
import os
import sys
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path

from jaxwright import PACKAGE
from jaxwright.bazel.workspace import IS_CHECKOUT, SOURCE
from jaxwright.commands.session import session
from jaxwright.errors import UsageError
from jaxwright.host.abi import Python
from jaxwright.host.files import write_if_changed
from jaxwright.host.redact import without_credentials
from jaxwright.jax_wheels.bases import default_version
from jaxwright.request import fields
from jaxwright.request.flags import InitFlags
from jaxwright.wheel import names
from jaxwright.wheel.ffi import OLDEST_JAXLIB

#: The text of each file by its path, and what the user does next.
Project = tuple[Mapping[str, str], str]


def init(flags: InitFlags) -> list[Path]:
    if flags.template not in _TEMPLATES:
        raise UsageError(f"`init` takes {' or '.join(_TEMPLATES)}, not {flags.template}.")
    folder = fields.path("DIR", flags.folder)
    with session("init", flags) as context:
        files, next_steps = _TEMPLATES[flags.template](folder)
        if taken := [name for name in files if os.path.lexists(folder / name)]:
            raise UsageError(
                f"{folder} has {', '.join(taken)} already, so nothing was written.",
                "Name a new folder, or move those files away.",
            )
        for name, text in files.items():
            write_if_changed(folder / name, text)
        context.console.say(f"Wrote into {folder}:", *(f"  {name}" for name in files), next_steps)
    return [folder / name for name in files]


def own_requirement() -> str:
    """Say how to install this jaxwright. It is on no index, so its bare name must not be used."""
    if IS_CHECKOUT:
        return f"jaxwright @ {SOURCE.as_uri()}"
    found = metadata.Distribution.discover(name="jaxwright", path=[str(PACKAGE.parent)])
    text = next((package.read_text("direct_url.json") for package in found), None)
    if not text:
        raise UsageError(
            "This jaxwright has no record of where it came from, so a project cannot name it.",
            "Install it again from its path or its Git URL.",
        )
    origin = json.loads(text)
    url = without_credentials(origin["url"])
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if inner := origin.get("subdirectory"):
        url = f"{url}#subdirectory={inner}"
    return f"jaxwright @ {url}"


def _from_template(template: str, values: Mapping[str, str]) -> dict[str, str]:
    """A file called dot-x becomes .x. Under that name, packaging would leave it out or obey it."""
    root, files = PACKAGE / "templates" / template, {}
    for path in sorted(root.rglob("*.in")):
        name = path.relative_to(root).as_posix().replace("dot-", ".").removesuffix(".in")
        text = path.read_text(encoding="utf-8")
        for key, value in values.items():
            name, text = (one.replace(f"@{key}@", value) for one in (name, text))
        files[name] = text
    return dict(sorted(files.items()))


def _kernels(folder: Path) -> Project:
    name = folder.resolve().name
    try:
        names.check_distribution(name)
        names.check_package(names.module_of(name))
    except UsageError as error:
        error.message = f"The package is named after its folder, but {error.message}"
        raise
    values = {
        "NAME": name,
        "MODULE": names.module_of(name),
        "OLDEST_JAX": str(OLDEST_JAXLIB),
        "JAXWRIGHT": json.dumps(own_requirement()),
    }
    steps = "In that folder, run `jaxwright kernels . --test_command=pytest`, or `pip install .`."
    return _from_template("kernels", values), steps


def _release(folder: Path) -> Project:
    python = Python(sys.version_info.minor)
    values = {
        "BASE_VERSION": str(default_version(python)),
        "PYTHON": str(python),
        "JAXWRIGHT": json.dumps(own_requirement()),
    }
    steps = "In that folder, run `jaxwright patch edit jax-src`, or `jaxwright release`."
    return _from_template("release", values), steps


_TEMPLATES: dict[str, Callable[[Path], Project]] = {"kernels": _kernels, "release": _release}
