"""The commands that change packages, each with the tool that owns them."""

import contextlib
import json
import os
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlparse

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from jaxwright.checks.inspection import conda
from jaxwright.checks.inspection.findings import (
    Install,
    PackageStep,
    Reinstall,
    Uninstall,
    unused_name,
)
from jaxwright.checks.inspection.installation import Installation, Package
from jaxwright.downloads import uv
from jaxwright.errors import JaxwrightError
from jaxwright.host.console import Console
from jaxwright.host.context import Context
from jaxwright.host.redact import redact

#: "user" is pip in the user site.
Tool = Literal["conda", "pip", "user"]

# These keep no record but the one that pip reads.
_LIKE_PIP = ("pip", "uv", "poetry", "pdm", "jaxwright")


@dataclass
class _Changes:
    uninstall: list[Package] = field(default_factory=list)
    reinstall: list[Package] = field(default_factory=list)
    install: list[Requirement] = field(default_factory=list)


def tool_of(installation: Installation, package: Package) -> Tool | None:
    """None if it is the system's, or we cannot tell whose it is."""
    if not os.access(package.root, os.W_OK):
        return None
    if package.conda:
        return "conda"
    installer = package.installer.lower().partition(" ")[0]
    if installation.is_externally_managed or installer not in _LIKE_PIP or not package.record:
        return None
    if package.root == installation.user_site:
        return "user" if "pip" in installation.packages else None
    return "pip" if package.root.is_relative_to(installation.prefix) else None


def commands_for(
    installation: Installation, environ: Mapping[str, str], steps: Sequence[PackageStep]
) -> tuple[list[str], list[str]]:
    """Returns the commands, and a remark on each step that there is none for."""
    changes: dict[Tool, _Changes] = {}
    remarks = []
    for step in _without_overruled(steps):
        if isinstance(step, Install):
            wanted = Requirement(step.requirement)
            owner = _owner_to_be(installation, wanted)
            what = f"Install {wanted}"
        else:
            owner = step.package
            what = f"{type(step).__name__} {owner}"
        tool = tool_of(installation, owner)
        if why := _obstacle(installation, environ, step, owner, tool):
            remarks.append(f"{what} yourself, because {why}.")
        elif tool:
            to_do = changes.setdefault(tool, _Changes())
            if isinstance(step, Install):
                to_do.install.append(wanted)
            else:
                (to_do.uninstall if isinstance(step, Uninstall) else to_do.reinstall).append(owner)

    kept = {path for step in steps if isinstance(step, Reinstall) for path in _to_keep(step)}
    commands = [_line(["cp", "-Rp", p, unused_name(p, ".edited")]) for p in sorted(kept) if changes]
    for tool, to_do in sorted(changes.items()):
        if tool == "conda":
            commands += _by_conda(installation, environ, to_do)
        else:
            commands += map(_line, _by_pip(installation, environ, to_do, tool))
    return commands, remarks


def _to_keep(step: Reinstall) -> list[Path]:
    """Somebody may have edited Python files on purpose. Of many, the whole folder is copied."""
    root, edited = step.package.root, [file for file in step.changed if file.suffix == ".py"]
    return edited if len(edited) <= 5 else [root / f.relative_to(root).parts[0] for f in edited]


def _line(words: Sequence[str | Path]) -> str:
    return shlex.join(map(str, words))


def _without_overruled(steps: Sequence[PackageStep]) -> Iterator[PackageStep]:
    """What is uninstalled is not installed, and what gets another version is not reinstalled."""
    removed = {step.package.name for step in steps if isinstance(step, Uninstall)}
    wanted = [Requirement(step.requirement) for step in steps if isinstance(step, Install)]
    for step in dict.fromkeys(steps):
        if isinstance(step, Install):
            is_overruled = canonicalize_name(Requirement(step.requirement).name) in removed
        else:
            package = step.package
            named = [r for r in wanted if canonicalize_name(r.name) == package.name]
            is_replaced = not all(r.specifier.contains(package.version, True) for r in named)
            is_overruled = isinstance(step, Reinstall) and (is_replaced or package.name in removed)
        if not is_overruled:
            yield step


def _owner_to_be(installation: Installation, wanted: Requirement) -> Package:
    """The package whose tool is to install this: itself, or else JAX."""
    names = (canonicalize_name(wanted.name), "jaxlib", "jax")
    return next(filter(None, map(installation.packages.get, names)), installation.of_jax[0])


def _obstacle(
    installation: Installation,
    environ: Mapping[str, str],
    step: PackageStep,
    owner: Package,
    tool: Tool | None,
) -> str:
    if not tool:
        by = f"by {owner.installer}" if owner.installer else "by an unknown tool"
        return f"{owner} was put in {owner.root} {by}, and may not be pip's to change"
    if not owner.conda:
        has_no_source = isinstance(step, Reinstall) and not _source_of(owner)
        return "it is not from an index, and its wheel is not at hand" if has_no_source else ""
    if not conda.tool_for(owner.conda.prefix, environ):
        return f"{owner.conda.prefix} is pixi's, or no conda, mamba or micromamba is on PATH"
    is_for_gpu = isinstance(step, Install) and any(
        w in step.requirement for w in ("cuda", "nvidia")
    )
    return "conda has other names for it, such as 'jaxlib=*=cuda*'" if is_for_gpu else ""


def _by_conda(
    installation: Installation, environ: Mapping[str, str], to_do: _Changes
) -> Iterator[str]:
    owners = [_owner_to_be(installation, wanted) for wanted in to_do.install]
    records = [p.conda for p in (*to_do.uninstall, *to_do.reinstall, *owners) if p.conda]
    tool, prefix = str(conda.tool_for(records[0].prefix, environ)), records[0].prefix
    if names := [package.conda.name for package in to_do.uninstall if package.conda]:
        yield _line([tool, "remove", "--yes", f"--prefix={prefix}", *names])
    again, specs = [package.conda for package in to_do.reinstall if package.conda], []
    for wanted, owner in zip(to_do.install, owners, strict=True):
        record = next(conda.records_in(owner.root, wanted.name), None)
        is_gone = canonicalize_name(wanted.name) not in installation.packages
        # conda trusts its records, even where pip has removed the files.
        if record and is_gone and wanted.specifier.contains(record.version, True):
            again.append(record)
        else:
            specs.append(f"{record.name if record else wanted.name}{wanted.specifier}")
    # One that holds a token is left to the user's settings.
    channels = {
        r.channel for r in (*records, *again) if r.channel and redact(r.channel) == r.channel
    }
    options = ["--yes", *(f"--channel={name}" for name in sorted(channels))]
    install = [tool, "install", f"--prefix={prefix}", *options]
    if builds := [*dict.fromkeys(f"{r.name}={r.version}={r.build}" for r in again)]:
        # The download comes first: micromamba's --force-reinstall removes a package and then fails
        # unless it is cached. The cache is a new one, since an edit in place changes the old too.
        fetch = _line([tool, "create", *options, "--download-only", "--no-deps", *builds])
        fetch += ' --prefix="$CONDA_PKGS_DIRS/env"'
        relink = _line([*install, "--force-reinstall", *builds])
        yield f'(export CONDA_PKGS_DIRS="$(mktemp -d)" && {fetch} && {relink})'
    if specs:
        yield _line([*install, *dict.fromkeys(specs)])


def _uv(environ: Mapping[str, str]) -> str | Path:
    if not shutil.which("uv", path=environ.get("PATH")):
        with contextlib.suppress(JaxwrightError):  # With no network, a checkout cannot get it.
            return uv.program(Context(Console(quiet=True), environ=environ))
    return "uv"


def _by_pip(
    installation: Installation, environ: Mapping[str, str], to_do: _Changes, tool: Tool
) -> Iterator[list[str | Path]]:
    python = installation.python
    install: list[str | Path]
    uninstall: list[str | Path]
    if "pip" in installation.packages:
        install = [python, "-m", "pip", "install", *["--user"] * (tool == "user")]
        uninstall = [python, "-m", "pip", "uninstall", "-y"]
    else:
        install = [program := _uv(environ), "pip", "install", f"--python={python}"]
        uninstall = [program, "pip", "uninstall", f"--python={python}"]
    if to_do.uninstall:
        yield [*uninstall, *(package.name for package in to_do.uninstall)]
    # Before the install, which may move any version on. With --no-deps, or the installer would
    # swap other wheels of the set for the index's.
    if to_do.reinstall:
        # uv links files to its cache, so an edit in place has changed the cached copy too.
        options = ["--no-cache-dir"] * any(p.installer == "uv" for p in to_do.reinstall)
        yield [
            *install,
            "--force-reinstall",
            "--no-deps",
            *options,
            *map(_source_of, to_do.reinstall),
        ]
    if to_do.install:
        yield [*install, *map(str, to_do.install), *_anchor(installation, to_do, tool)]


def _anchor(installation: Installation, to_do: _Changes, tool: Tool) -> list[str]:
    """Naming jax makes the installer keep all that jax needs in order, and jax as it is."""
    jax = installation.packages.get("jax")
    if not jax or tool_of(installation, jax) != tool or jax.read("direct_url.json"):
        return []
    is_changed = any(r.name in ("jax", "jaxlib") for r in to_do.install)
    return [] if is_changed else [f"jax=={jax.version}"]


def _source_of(package: Package) -> str:
    """What gives the same files again. Empty if nothing does, as for an editable install."""
    try:
        url = urlparse(json.loads(package.read("direct_url.json"))["url"])
        path = unquote(url.path)
    except (AttributeError, KeyError, TypeError, ValueError):
        return "" if package.version.local else f"{package.name}=={package.version}"
    if url.scheme == "file":
        return path if Path(path).is_file() else ""
    return url.geturl() if path.endswith(".whl") else ""
