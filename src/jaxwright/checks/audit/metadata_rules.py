"""What installers demand of a wheel's name and its .dist-info folder."""

import contextlib
import email
import re
from collections.abc import Callable, Iterator
from dataclasses import field
from email.message import Message
from pathlib import PurePosixPath
from typing import TypeVar

from packaging.metadata import Metadata
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from jaxwright.checks.audit.findings import Findings
from jaxwright.errors import BadWheelError
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python
from jaxwright.wheel import metadata
from jaxwright.wheel.archive import Archive
from jaxwright.wheel.names import installed_name

SCHEMES = ("purelib", "platlib", "headers", "scripts", "data")
_DOTTED = r"(?!\d)\w+(?:\.(?!\d)\w+)*"
_REFERENCE = re.compile(r"([\w.]+)\s*(:\s*[\w.]+)?\s*(\[.*\])?")
_CALLABLE = re.compile(rf"{_DOTTED}\s*:\s*{_DOTTED}\s*(\[\s*[\w.-]+(\s*,\s*[\w.-]+)*\s*\])?")
_SCRIPT_GROUPS = ("console_scripts", "gui_scripts")

T = TypeVar("T")


@frozen
class Claims:
    """What the file name and METADATA say of a wheel."""

    name: str
    version: Version
    tags: frozenset[Tag]
    requirements: list[Requirement] = field(default_factory=list)

    @classmethod
    def of_file(cls, file: str) -> "Claims":
        name, version, _, tags = parse_wheel_filename(file)
        return cls(name, version, tags)

    @property
    def platforms(self) -> list[str]:
        return sorted({tag.platform for tag in self.tags})


def check(wheel: Archive, claims: Claims, found: Findings) -> None:
    """Adds the requirements to `claims`."""
    _check_folders(wheel, claims, found)
    if (text := _text(wheel, "WHEEL", "metadata.wheel", found)) is not None:
        _check_wheel_file(
            f"{wheel.dist_info}/WHEEL", email.message_from_string(text), claims, found
        )
    if (text := _text(wheel, "METADATA", "metadata.core", found)) is not None:
        _check_core(f"{wheel.dist_info}/METADATA", email.message_from_string(text), claims, found)
        for rule in _pypi_rules(text, claims):
            found.note("metadata.pypi", f"PyPI would refuse {rule}.")
    else:
        found.skip("metadata.pypi", "METADATA cannot be read")
    if wheel.info("entry_points.txt"):
        _check_entry_points(wheel, found)


def installed_names(wheel: Archive) -> set[str]:
    return set(map(installed_name, wheel.payload()))


def _text(wheel: Archive, name: str, check: str, found: Findings) -> str | None:
    try:
        return wheel.required_info(name).text()
    except BadWheelError as error:
        found.fail(check, error.why)
        return None


def _parsed(parse: Callable[[str], T], text: str | None) -> T | None:
    with contextlib.suppress(ValueError, RecursionError):
        return parse(" ".join(text.split())) if text is not None else None
    return None


def _check_folders(wheel: Archive, claims: Claims, found: Findings) -> None:
    stem = wheel.dist_info.removesuffix(".dist-info")
    name, _, version = stem.rpartition("-")
    if (canonicalize_name(name), _parsed(Version, version)) != (claims.name, claims.version):
        found.fail(
            "metadata.wheel", f"{wheel.dist_info} is not for {claims.name} {claims.version}."
        )
    seen = {name: name for name in wheel.members.keys() - wheel.payload().keys()}
    for member in wheel.payload():
        top, _, rest = member.partition("/")
        scheme, _, inside = rest.partition("/")
        place = member
        if top.endswith(".dist-info"):
            found.fail(
                "metadata.wheel", f"{member} is taken by pip for a second .dist-info folder."
            )
        elif top.endswith(".data"):
            place = inside if scheme in ("purelib", "platlib") else member
            if top != f"{stem}.data" or scheme not in SCHEMES or not inside:
                schemes = ", ".join(SCHEMES)
                found.fail("metadata.wheel", f"{member} is in none of {stem}.data/{{{schemes}}}")
            elif scheme == "scripts" and "/" in inside:
                found.fail(
                    "metadata.wheel", f"{member} is in a folder of scripts, which uv refuses."
                )
        if (other := seen.setdefault(place, member)) != member:
            found.fail("metadata.wheel", f"{member} and {other} install to one place.")
    for place, member in seen.items():
        for other in filter(None, (seen.get(str(p)) for p in PurePosixPath(place).parents)):
            if not member.startswith(f"{other}/"):  # archive.names has that case.
                found.fail("metadata.wheel", f"{other} installs where {member} needs a folder.")


def _check_wheel_file(member: str, fields: Message, claims: Claims, found: Findings) -> None:
    version = str(dict(fields.items()).get("Wheel-Version")).strip()  # uv minds the case.
    if not re.fullmatch(r"1\.[0-9]+", version):
        found.fail("metadata.wheel", f"{member} has the Wheel-Version {version}, not 1.x.")
    if str(fields["Root-Is-Purelib"]).strip().lower() not in ("true", "false"):
        found.fail("metadata.wheel", f"{member} has no Root-Is-Purelib of true or false.")
    tags = {
        tag for line in fields.get_all("Tag", ()) for tag in _parsed(parse_tag, str(line)) or ()
    }
    if tags != claims.tags:
        listed = " ".join(sorted(map(str, tags))) or "none"
        found.fail("metadata.wheel", f"{member} has other tags than the file name: {listed}.")


def _check_core(member: str, fields: Message, claims: Claims, found: Findings) -> None:
    def fail(text: str) -> None:
        found.fail("metadata.core", f"{member} {text}")

    for name in ("Metadata-Version", "Name", "Version"):
        if (count := len(fields.get_all(name, ()))) != 1:
            fail(f"has {count} {name} fields instead of one")
            return
    if not re.fullmatch(r"[12]\.[0-9]+", str(fields["Metadata-Version"]).strip()):
        fail(f"has the unknown Metadata-Version {fields['Metadata-Version']}")
    if canonicalize_name(str(fields["Name"])) != claims.name:
        fail(f"has the name {str(fields['Name'])!r}, and the file {claims.name}")
    if _parsed(Version, str(fields["Version"])) != claims.version:
        fail(f"has the version {fields['Version']}, and the file {claims.version}")
    for line in fields.get_all("Requires-Dist", ()):
        if requirement := _parsed(_requirement, str(line)):
            claims.requirements.append(requirement)
        else:
            fail(f"has the invalid requirement {line}")
    if text := fields["Requires-Python"]:
        pythons, python = _parsed(SpecifierSet, str(text)), Python.required_by(claims.tags)
        if pythons is None:
            fail(f"has the invalid Requires-Python {text}")
        elif python and not any(f"3.{python.minor}.{patch}" in pythons for patch in range(30)):
            fail(f"requires Python {text}, and the wheel's tag is for {python}")


def _requirement(text: str) -> Requirement:
    """It also refuses what `packaging` parses, but pip or uv then stop at."""
    requirement = Requirement(text)
    if requirement.url and not re.match(r"[A-Za-z][\w+.-]*:|/", requirement.url):
        raise ValueError("a relative path")
    for specifier in requirement.specifier:
        Version(specifier.version.removesuffix(".*"))  # `===` takes any text.
    if requirement.marker:
        with contextlib.suppress(KeyError):
            requirement.marker.evaluate({"extra": ""})
    return requirement


def _pypi_rules(core: str, claims: Claims) -> Iterator[str]:
    if claims.version.local:
        yield f"the local version {claims.version}"
    yield from (
        f"the tag {p}" for p in claims.platforms if p.startswith("linux_") and "armv" not in p
    )
    yield from (f"the URL in the requirement on {r.name}" for r in claims.requirements if r.url)
    try:
        Metadata.from_email(core)
    except ExceptionGroup as group:
        yield from (f"METADATA: {error}" for error in group.exceptions)


def _check_entry_points(wheel: Archive, found: Findings) -> None:
    check, member = "metadata.entry_points", f"{wheel.dist_info}/entry_points.txt"
    try:
        groups = metadata.parse_entry_points(_text(wheel, "entry_points.txt", check, found) or "")
    except BadWheelError as error:
        found.fail(check, f"{member}: {' '.join(error.message.split())}.")
        return
    modules = {re.sub(r"(/__init__)?\.[^/]*$", "", name) for name in installed_names(wheel)}
    scripts = {name.partition(".data/scripts/")[2] for name in wheel.payload()}
    for group, entries in groups.items():
        for name, target in entries.items():
            match, is_script = _REFERENCE.fullmatch(target), group in _SCRIPT_GROUPS
            if not match or (is_script and not _CALLABLE.fullmatch(target)):
                found.fail(check, f"{member}: {name} = {target} is not like module:function.")
            elif is_script and re.search(r"[/\\]|^\.\.?$", name):
                found.fail(check, f"{member}: the script {name} would be written outside bin.")
            elif is_script and re.fullmatch(r"pythonw?([23](\.[0-9]+)?)?", name):
                found.fail(check, f"{member}: the script {name} would replace the interpreter.")
            elif is_script and name in scripts:
                found.warn(check, f"{member}: the script {name} would be written twice.")
            elif match[1].replace(".", "/") not in modules and (
                is_script or group == "jax_plugins"
            ):
                found.warn(check, f"{member}: {name} starts {match[1]}, which is not in the wheel.")
        if group in _SCRIPT_GROUPS:
            scripts |= entries.keys()
