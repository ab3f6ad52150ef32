"""What installers demand of the zip file, its members' names and its RECORD."""

import csv
import functools
import io
import re
import stat
import unicodedata
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from jaxwright.checks.audit.findings import Findings
from jaxwright.checks.audit.metadata_rules import SCHEMES
from jaxwright.errors import BadWheelError
from jaxwright.wheel import zip_layout
from jaxwright.wheel.archive import RECORD_HASH, Archive, Member, is_safe_name, member_at

_NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*]|[ .](/|$)|(^|/)(con|prn|aux|nul|com[1-9]|lpt[1-9])(\.|/|$)', re.IGNORECASE
)


def members_of(
    path: Path, entries: Sequence[zipfile.ZipInfo], found: Findings
) -> dict[str, Member]:
    """Those that can be read. They have no digest yet."""
    members = {}
    with path.open("rb") as file:
        for fault in zip_layout.faults(file, entries):
            found.fail("archive.zip", fault)
        for entry in entries:
            name, kind = entry.orig_filename, stat.S_IFMT(entry.external_attr >> 16)
            if not is_safe_name(name.removesuffix("/")):
                found.fail("archive.names", f"{name} is not a plain path inside the wheel.")
            elif kind not in (0, stat.S_IFREG, stat.S_IFDIR):
                found.fail(
                    "archive.names",
                    f"{name} is a link or a device, and would be installed as a file.",
                )
            elif name in members:
                found.fail("archive.names", f"{name} is there twice.")
            if not name.endswith("/"):
                try:
                    members[name] = member_at(path, file, entry, "")
                except BadWheelError as error:
                    found.fail("archive.zip", error.why)
    return members


def check_folders(entries: Iterable[zipfile.ZipInfo], wheel: Archive, found: Findings) -> None:
    """A folder's own entry installs nothing, but installers still judge it."""
    for name in (entry.orig_filename for entry in entries if entry.orig_filename.endswith("/")):
        top, scheme, *_ = name.split("/")
        if name[:-1] in wheel.members:
            found.fail("archive.names", f"{name[:-1]} is both a file and a folder.")
        elif top.endswith(".dist-info") and top != wheel.dist_info:
            found.fail("archive.names", f"{name} is a second .dist-info folder.")
        elif top.endswith(".data") and scheme not in ("", *SCHEMES):
            found.fail("archive.names", f"{name} is in none of {top}/{{{', '.join(SCHEMES)}}}")


def check_names(names: Iterable[str], platforms: Iterable[str], found: Findings) -> None:
    names, platforms = list(names), list(platforms)
    folders = {str(parent) for name in names for parent in PurePosixPath(name).parents}
    on_windows = any(platform.startswith("win") for platform in platforms)
    folds_case = on_windows or any(platform.startswith("macosx") for platform in platforms)
    folded: dict[str, str] = {}
    for name in names:
        if name in folders:
            found.fail("archive.names", f"{name} is both a file and a folder.")
        if max(len(part.encode(errors="replace")) for part in name.split("/")) > 255:
            found.fail("archive.names", f"{name[:100]}... is longer than file systems allow.")
        if (other := folded.setdefault(unicodedata.normalize("NFC", name).lower(), name)) != name:
            report = found.fail if folds_case else found.warn
            report("archive.names", f"{name} and {other} are one file where case is ignored")
        if _NOT_ON_WINDOWS.search(name) and (on_windows or "any" in platforms):
            report = found.fail if on_windows else found.warn
            report("archive.names", f"{name} cannot be a file on Windows")
        if "__pycache__" in name.split("/"):
            found.warn("archive.names", f"{name} is bytecode, which strict installers leave out.")


def with_digests(
    members: Mapping[str, Member], dist_info: str, found: Findings
) -> dict[str, Member]:
    """Each member with the digest that RECORD gives it, to be checked as it is read."""
    fail = functools.partial(found.fail, "archive.record")
    record, result = f"{dist_info}/RECORD", dict(members)
    if record not in members:
        fail(f"{record} is missing")
        return result
    try:
        rows = list(csv.reader(io.StringIO(members[record].text())))
    except (BadWheelError, csv.Error) as error:
        fail(f"{record} cannot be read: {getattr(error, 'why', error)}")
        return result

    unhashed = {record, f"{record}.jws", f"{record}.p7s"}
    listed = set(unhashed)
    if [] in rows:
        fail(f"{record} has an empty line, which stops pip")
    for row in filter(None, rows):
        name, digest, size = [*row, "", ""][:3]
        if len(row) != 3:
            fail(f"the row of {name} in RECORD has {len(row)} fields, not 3")
        if name in unhashed or name.endswith("/"):
            if not re.fullmatch("[0-9]*", size):
                fail(f"{name} has the size {size!r} in RECORD")
            continue
        if name in listed:
            fail(f"{name} is in RECORD twice")
        elif name not in members:
            fail(f"{name} is in RECORD, but not in the wheel")
        elif not RECORD_HASH.fullmatch(digest.rstrip("=")):
            fail(f"{name} has no SHA-256 or stronger hash in RECORD")
        else:
            result[name] = replace(members[name], digest=digest.rstrip("="))
            if size not in ("", str(members[name].size)):
                fail(f"{name} has {members[name].size} bytes, and RECORD says {size}")
        listed.add(name)
    for name in sorted(members.keys() - listed):
        fail(f"{name} is not in RECORD")
    return result
