"""Refuses wheels that the metadata alone shows cannot work in the environment of `--install`."""

import contextlib
import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from jaxwright.errors import UsageError
from jaxwright.host.pythons import Interpreter
from jaxwright.pipeline.built import MatchingJax
from jaxwright.wheel.distributions import DISTRIBUTIONS, JAX
from jaxwright.wheel.info import WheelInfo

_OF_JAX = {distribution.name for distribution in (*DISTRIBUTIONS, JAX)}
_AFTER_THE_NUMBERS = re.compile(r"(?<=\d)(\.?(a|b|rc|post|dev)\d*|\+[\w.]+)+")

Versions = Mapping[str, Version]


def check(environment: Interpreter, wheels: Sequence[WheelInfo], jax: MatchingJax) -> None:
    installed = environment.importable()
    before = dict(_versions(installed))
    new = {str(canonicalize_name(wheel.name)): wheel for wheel in wheels}
    after = before | {name: wheel.version for name, wheel in new.items()}

    conflicts = list(_plugins_left_behind(before, after, new))
    for wheel in wheels:
        conflicts += _unmet(environment, wheel.name, wheel.requirements, after)
    for name, package in installed.items():
        lines = [line for line in package.requires or () if _names_any(line, new)]
        # The metadata of an editable install is from the day on which it was installed.
        if lines and name not in new and not _is_editable(package):
            had = list(_unmet(environment, name, lines, before))
            conflicts += [] if had else _unmet(environment, f"the installed {name}", lines, after)
    if conflicts:
        raise UsageError(
            f"These wheels cannot work in {environment.site_packages}, so nothing was changed:\n"
            + "\n".join(f"  {conflict}" for conflict in dict.fromkeys(conflicts)),
            _advice(environment, before, jax),
        )


def _versions(installed: Mapping[str, metadata.Distribution]) -> Iterator[tuple[str, Version]]:
    for name, package in installed.items():
        with contextlib.suppress(InvalidVersion):
            yield name, Version(package.version)


def _names_any(line: str, names: Iterable[str]) -> bool:
    """Parsing every requirement of a large environment would take a second."""
    return canonicalize_name(re.split(r"[^\w.-]", line, maxsplit=1)[0]) in names


def _is_editable(package: metadata.Distribution) -> bool:
    with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError):
        return bool(json.loads(package.read_text("direct_url.json") or "")["dir_info"]["editable"])
    return False


def _unmet(
    environment: Interpreter, owner: str, lines: Iterable[str], versions: Versions
) -> Iterator[str]:
    """A package that is missing is no conflict: the user is told how to add it."""
    markers = {
        "extra": "",
        "python_full_version": environment.version,
        "python_version": environment.version.rpartition(".")[0],
    }
    for line in lines:
        try:
            required = Requirement(line)
        except InvalidRequirement:
            continue
        name, wanted = canonicalize_name(required.name), required.specifier
        if name not in versions or (required.marker and not required.marker.evaluate(markers)):
            continue
        version = versions[name]
        if name in _OF_JAX:  # JAX compares only the leading numbers of its parts' versions.
            wanted = SpecifierSet(_AFTER_THE_NUMBERS.sub("", str(wanted)))
            version = Version(version.base_version)
        if not wanted.contains(version, prereleases=True):
            yield f"{owner} needs {name}{required.specifier}, not {versions[name].public}."


def _plugins_left_behind(before: Versions, after: Versions, new: Iterable[str]) -> Iterator[str]:
    """JAX does not load a CUDA plugin of another release than jaxlib's, and runs on the CPU."""
    for name in (d.name for d in DISTRIBUTIONS if d.cuda_major and d.name in after):
        if "jaxlib" not in after or after[name].release == after["jaxlib"].release:
            continue
        worked = name in before and "jaxlib" in before
        if name in new or (worked and before[name].release == before["jaxlib"].release):
            yield f"{name} {after[name].public} does not fit jaxlib {after['jaxlib'].public}."


def _advice(environment: Interpreter, installed: Versions, jax: MatchingJax) -> str:
    if jax.checkout:
        python = str(environment.executable)
        switch = shlex.join([python, "-m", "pip", "install", "--no-deps", "-e", str(jax.checkout)])
        return (
            "Build every part of JAX that the environment has, by naming each in --wheels. "
            f"To run the checkout's jax in place, first run: {switch}"
        )
    release = installed.get("jaxlib") or installed.get("jax")
    base = (
        f"Build for the environment's JAX, {release.public}. Or install" if release else "Install"
    )
    return f"{base} the versions that these wheels need first, or use another environment."
