"""Makes a finished wheel of a base, our thin layer and an overlay, compressing almost nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from packaging.tags import Tag, parse_tag
from packaging.version import Version

from jaxwright.errors import BadWheelError, UsageError
from jaxwright.files import sha256_of
from jaxwright.wheel import metadata, provenance, tags, versions
from jaxwright.wheel.archive import Archive, Member, fingerprint_of, write_wheel
from jaxwright.wheel.identity import Identity
from jaxwright.wheel.kinds import Kind, Project
from jaxwright.wheel.overlay import PackedOverlay
from jaxwright.wheel.provenance import BaseRecord, CompiledLibrary, Provenance


@dataclass(frozen=True)
class _Contents:
    """A wheel that has no version yet."""

    project: Project
    payload: dict[str, Member]
    info: dict[str, Member]  # By path within the .dist-info folder.
    base_data_folder: str

    def stamped(self, version: Version) -> list[Member]:
        prefix = f"{self.project.stem}-{version}"
        payload, info = dict(self.payload), dict(self.info)

        name = _version_file(self.project)
        payload[name] = _with_text(
            payload[name], versions.stamp(payload[name].text(), version, name)
        )

        core = metadata.edit(info["METADATA"].text(), "Version", lambda _: str(version))
        if self.project.kind is Kind.KERNELS:
            # No fingerprint in the pin: a kernel edit must not make anyone reinstall PJRT.
            pjrt = Project(Kind.PJRT, self.project.cuda_major)
            core = metadata.repin(core, pjrt.name, version.public)
        info["METADATA"] = _with_text(info["METADATA"], core)

        members = [replace(m, name=f"{prefix}.dist-info/{name}") for name, m in info.items()]
        for name, member in payload.items():
            if name.startswith(self.base_data_folder):
                name = f"{prefix}.data/{name.removeprefix(self.base_data_folder)}"
            members.append(replace(member, name=name))
        return members


def splice(
    project: Project,
    base: Identity,
    layer: Archive,
    output_folder: Path,
    *,
    overlay: PackedOverlay | None = None,
    compiled: Sequence[CompiledLibrary] = (),
    suffix: str | None = None,
    timestamp: int = 0,
) -> Path:
    """Writes the wheel into `output_folder`. With no `suffix` the version gets a fingerprint."""
    laid_over = dict(overlay.members) if overlay else {}
    added = layer.payload() | {n: laid_over.pop(n) for n in (overlay.in_layer if overlay else ())}
    payload, overlaid = _merge_payloads(project, base, added, laid_over)
    compiled = [library for library in compiled if library.path not in overlaid]
    record = Provenance(
        base=_base_record(base),
        layer=sorted(added),
        entry_points=_entry_points(layer),
        compiled=list(compiled),
        overlay=sorted(overlaid),
        renamed=project.renames,
        stamped=[_version_file(project)],
    )
    needs = [library.platform_needed for library in compiled]
    info = _merge_info(base, record, [*needs, *(overlay.platforms_needed if overlay else ())])
    data_folder = base.archive.dist_info.removesuffix("dist-info") + "data/"
    contents = _Contents(project, payload, info, data_folder)

    if suffix is None:
        fingerprint = fingerprint_of(contents.stamped(Version(base.base_version.public)))
        version = versions.with_fingerprint(base.base_version, fingerprint)
    else:
        version = versions.with_suffix(base.base_version, suffix)

    prefix = f"{project.stem}-{version}"
    path = output_folder / f"{prefix}-{_tags_in_file_name(info['WHEEL'].text())}.whl"
    write_wheel(path, contents.stamped(version), f"{prefix}.dist-info", timestamp)
    return path


def _merge_payloads(
    project: Project, base: Identity, layer: dict[str, Member], overlay: dict[str, Member]
) -> tuple[dict[str, Member], set[str]]:
    """Every file outside .dist-info, and the names of those that came from an overlay."""
    payload = base.archive.payload()
    overlaid: dict[str, Member] = {}
    if earlier := base.provenance:
        # The base is one of ours. Its layer comes off, so layering twice equals layering
        # once. Its overlay stays, since what that replaced is gone.
        overlaid = {name: payload[name] for name in earlier.overlay if name in payload}
        payload = {name: m for name, m in payload.items() if name not in earlier.layer}
    else:
        payload = {project.renames.get(name, name): m for name, m in payload.items()}

    if shared := sorted(payload.keys() & layer.keys()):
        raise BadWheelError(f"The base of {project.name} has its own {shared[0]}, which we add.")
    payload |= layer

    for name, member in overlay.items():
        name = project.renames.get(name, name)
        # A file that has to be executable stays so, however its replacement was saved.
        kept_mode = payload[name].mode if name in payload else 0
        overlaid[name] = replace(member, mode=member.mode | kept_mode)
    payload |= overlaid

    folders = {str(parent) for name in payload for parent in PurePosixPath(name).parents}
    if clashes := sorted(folders & payload.keys()):
        raise UsageError(f"{clashes[0]} would be both a file and a folder in {project.name}.")
    return payload, set(overlaid)


def _merge_info(base: Identity, record: Provenance, needs: Sequence[str]) -> dict[str, Member]:
    prefix = f"{base.archive.dist_info}/"
    info = {
        name.removeprefix(prefix): member
        for name, member in base.archive.members.items()
        if name.startswith(prefix)
    }

    groups = _entry_points(base.archive)
    for group, entries in (base.provenance.entry_points if base.provenance else {}).items():
        groups[group] = {k: v for k, v in groups.get(group, {}).items() if k not in entries}
    for group, entries in record.entry_points.items():
        groups[group] = groups.get(group, {}) | entries

    def true_tag(line: str) -> str:
        python_and_abi, _, platform = line.strip().rpartition("-")
        return f"{python_and_abi}-{tags.raised_to(platform, needs)}"

    core = info["METADATA"].text()
    if base.provenance:
        core = metadata.without_requirements(core, base.provenance.requirements)
    core = metadata.with_requirements(core, record.requirements)
    info["METADATA"] = _with_text(info["METADATA"], core)
    info["WHEEL"] = _with_text(info["WHEEL"], metadata.edit(info["WHEEL"].text(), "Tag", true_tag))
    for name, text in (
        ("entry_points.txt", metadata.format_entry_points(groups)),
        (provenance.FILE_NAME, record.dumps()),
    ):
        info[name] = Member.from_bytes(name, text.encode())
    return info


def _base_record(base: Identity) -> BaseRecord:
    if base.provenance:
        return base.provenance.base
    return BaseRecord(base.name, str(base.version), sha256_of(base.archive.path))


def _entry_points(wheel: Archive) -> metadata.EntryPoints:
    member = wheel.info("entry_points.txt")
    return metadata.parse_entry_points(member.text()) if member else {}


def _version_file(project: Project) -> str:
    return f"{project.package}/version.py"


def _with_text(member: Member, text: str) -> Member:
    return Member.from_bytes(member.name, text.encode(), member.mode)


def _tags_in_file_name(wheel_file: str) -> str:
    found: list[Tag] = [t for line in metadata.values(wheel_file, "Tag") for t in parse_tag(line)]
    columns = zip(*((tag.interpreter, tag.abi, tag.platform) for tag in found), strict=True)
    return "-".join(".".join(sorted(set(column))) for column in columns)
