"""Audits wheels. Each is read once, a member at a time."""

import contextlib
import functools
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from jaxwright.checks.audit import archive_rules, elf_rules, findings, metadata_rules, set_rules
from jaxwright.checks.audit.budgets import Budgets, check_each_is_used
from jaxwright.checks.audit.findings import Findings
from jaxwright.checks.audit.metadata_rules import Claims
from jaxwright.checks.audit.set_rules import Audited
from jaxwright.checks.report import Report
from jaxwright.errors import BadWheelError
from jaxwright.host.context import Context
from jaxwright.host.files import naming, readable_size
from jaxwright.wheel import elf, fatbin, provenance
from jaxwright.wheel.archive import Archive, Member, dist_info_among, read_directory
from jaxwright.wheel.names import installed_name

PYPI_LIMIT = 100 << 20

_LARGEST_SHOWN = 3
_NOT_FOR_PYPI = "The wheel is not for PyPI."


def run_audit(
    context: Context,
    paths: Sequence[Path],
    budgets: Budgets,
    *,
    brief: bool = False,
    for_pypi: bool = True,
) -> Report:
    """`brief` shows only what is amiss."""
    check_each_is_used(budgets, (path.name.partition("-")[0] for path in paths))
    names = [path.name for path in paths]
    found = {p: Findings(p.name if names.count(p.name) == 1 else str(p)) for p in paths}
    audited: dict[Path, Audited] = {}

    def audit_one(path: Path) -> None:
        if wheel := _audit(context, path, budgets, found[path]):
            audited[path] = wheel
        else:
            found[path].skip("", "The wheel cannot be read.")

    with context.console.step("Auditing"):
        largest_first = sorted(paths, key=lambda path: -path.stat().st_size)
        jobs = [functools.partial(audit_one, path) for path in largest_first]
        context.children.in_parallel(jobs, min(os.cpu_count() or 1, 4))
    for path, one in found.items():
        if not for_pypi or "+" in path.name:  # PyPI takes no version that has a label.
            one.withdraw("size.pypi", _NOT_FOR_PYPI)
        if not for_pypi:
            one.withdraw("metadata.pypi", _NOT_FOR_PYPI)
    set_rules.check([audited[path] for path in paths if path in audited])
    if len(audited) == 1:
        next(iter(audited.values())).found.skip("set.", "There is only one wheel.")
    report = Report(tuple(findings.results(list(found.values()))))
    report.show(context, "audit", brief=brief)
    return report


def _audit(context: Context, path: Path, budgets: Budgets, found: Findings) -> Audited | None:
    try:
        claims = Claims.of_file(path.name)
    except ValueError as error:
        found.fail("metadata.wheel", f"Installers refuse the file's name: {error}")
        return None
    try:
        with path.open("rb") as file:
            entries = read_directory(path, file)
        members = archive_rules.members_of(path, entries, found)
        dist_info = dist_info_among(path, members)
    except BadWheelError as error:
        found.fail("archive.zip", error.why)
        return None
    if "archive.zip" in found.lines:  # Members that overlap could unpack to any size.
        return None

    archive_rules.check_names(members, claims.platforms, found)
    wheel = Archive(path, dist_info, members)
    archive_rules.check_folders(entries, wheel, found)
    metadata_rules.check(wheel, claims, found)
    native = _read_all(
        context, archive_rules.with_digests(members, dist_info, found).values(), claims, found
    )
    installed = metadata_rules.installed_names(wheel)
    found.upstream = _upstream(wheel, claims, native)
    elf_rules.check(native, installed, claims, found)
    if not native:
        found.skip("elf.", findings.NO_ELF)
    _check_size(wheel, budgets.get(claims.name, budgets.get("")), found)
    return Audited(claims, installed, found)


def _upstream(wheel: Archive, claims: Claims, native: Iterable[str]) -> set[str]:
    """The libraries that JAX's own build linked. jaxwright's record names those that it did not."""
    if not re.fullmatch(r"jaxlib|jax-(cuda|rocm|oneapi)\d*-(pjrt|plugin)", claims.name):
        return set()
    record = b""
    with contextlib.suppress(KeyError, BadWheelError):
        record = wheel.members[f"{wheel.dist_info}/{provenance.FILE_NAME}"].read()
    return {name for name in native if json.dumps(name).encode() not in record}


def _read_all(
    context: Context, members: Iterable[Member], claims: Claims, found: Findings
) -> dict[str, elf.Facts]:
    native, gpus = {}, defaultdict(list)
    is_for_linux = any("linux" in platform for platform in claims.platforms)
    with context.scratch() as scratch:
        copy = scratch / "member"
        for member in members:
            try:
                if not _copy_if_elf(member, copy):
                    if is_for_linux and member.name.endswith(".so"):
                        found.fail("elf.loading", f"{member.name} is not an ELF file.")
                    continue
                if facts := elf.describe(copy):
                    native[installed_name(member.name)] = facts
                with copy.open("rb") as file:
                    held = set(fatbin.architectures_of(file))
                    if held := held | (fatbin.offload_targets(file) if facts else set()):
                        gpus[" ".join(sorted(held, key=_by_number))].append(member.name)
            except BadWheelError as error:
                found.fail("archive.record" if "RECORD" in error.why else "archive.zip", error.why)
            except ValueError as error:
                found.fail("elf.loading", f"{member.name} is a damaged ELF file: {error}")
    for architectures, names in gpus.items():
        found.note("elf.gpus", f"There is code for {architectures} in {', '.join(names)}")
    return native


def _by_number(architecture: str) -> tuple[int, bool, str]:
    return int("0" + re.sub(r"\D", "", architecture)), architecture[0] == "c", architecture


def _copy_if_elf(member: Member, path: Path) -> bool:
    """Reads it to the end either way, which checks its hash."""
    chunks = member.chunks()
    first = next(chunks, b"")
    if not first.startswith(elf.MAGIC):
        for _ in chunks:
            pass
        return False
    with naming(path), path.open("wb") as file:
        file.write(first)
        file.writelines(chunks)
    return True


def _check_size(wheel: Archive, budget: int | None, found: Findings) -> None:
    size = wheel.path.stat().st_size
    largest = sorted(wheel.members.values(), key=lambda member: -member.compressed_size)
    if budget is None:
        found.skip("size.budget", "No --budget is given.")
    elif size > budget:
        over = f"{readable_size(size)} is over the budget of {readable_size(budget)}"
        text = f"{over}. Its largest member is {largest[0].name}"
        found.fail("size.budget", text)
    else:
        found.note("size.budget", f"{readable_size(size)} of {readable_size(budget)}")
    if size > PYPI_LIMIT:
        found.warn(
            "size.pypi",
            f"{readable_size(size)} is over PyPI's default limit of {PYPI_LIMIT >> 20} MiB",
        )
    for member in largest[:_LARGEST_SHOWN]:
        found.note(
            "size.largest",
            f"{member.name}: {readable_size(member.compressed_size)}, "
            f"{readable_size(member.size)} unpacked",
        )
