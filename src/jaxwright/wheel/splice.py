"""Makes a finished wheel of a base, our thin layer and an overlay, compressing almost nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from packaging.version import Version

from jaxwright.errors import BadWheelError, UsageError
from jaxwright.host.files import sha256_of
from jaxwright.wheel import metadata, provenance, tags, versions
from jaxwright.wheel.archive import Archive, Member, fingerprint_of
from jaxwright.wheel.contents import Contents
from jaxwright.wheel.distributions import Distribution
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.kernel_pack import PackedKernels
from jaxwright.wheel.overlay import PackedOverlay
from jaxwright.wheel.provenance import BaseRecord, PatchNote, Provenance
from jaxwright.wheel.symbols import Stripped


def splice(
    project: Distribution,
    base: WheelInfo,
    layer: Archive | None,
    output_folder: Path,
    *,
    overlay: PackedOverlay | None = None,
    kernels: Sequence[PackedKernels] = (),
    strip: Sequence[Path] = (),
    pins: Mapping[str, Version] = {},
    suffix: str | None = None,
    timestamp: int = 0,
) -> Path:
    """Writes the wheel into `output_folder`. With no `suffix` the version gets a fingerprint.

    `strip` is what `symbols.pack` made of the inputs. The symbols are written beside the wheel.
    """
    laid_over = dict(overlay.members) if overlay else {}
    noted = laid_over.pop(PatchNote.NAME, None)
    note = PatchNote.loads(noted.read()) if noted else PatchNote([], [])
    added = (layer.payload() if layer else {}) | {
        name: m for pack in kernels for name, m in pack.members.items()
    }
    added |= {name: laid_over.pop(name) for name in (overlay.in_layer if overlay else ())}
    renames = project.renames if layer else {}
    payload, overlaid = _merge_payloads(project, renames, base, added, laid_over, note.removed)
    compiled = [pack.library for pack in kernels if pack.library.path not in overlaid]
    stripped = Stripped.of(payload, strip)
    was_stripped = base.provenance.stripped if base.provenance else []
    earlier = base.provenance or PatchNote([], [])
    record = Provenance(
        base=_base_record(base),
        layer=sorted(added),
        entry_points=_entry_points(layer) if layer else {},
        compiled=compiled,
        overlay=sorted(overlaid),
        renamed=renames,
        stamped=[project.version_file],
        stripped=sorted(
            stripped.libraries.keys()
            | {n for n in was_stripped if payload.get(n) is base.archive.members.get(n)}
        ),
        patches=list(dict.fromkeys([*earlier.patches, *note.patches])),
        removed=sorted({*earlier.removed, *note.removed} - payload.keys()),
    )
    needs = [library.platform_needed for library in compiled]
    info = _merge_info(base, record, [*needs, *(overlay.platforms_needed if overlay else ())])
    contents = replace(
        Contents.of(base.archive), payload=payload | stripped.libraries, info=info, pins=pins
    )

    if suffix is None:
        fingerprint = fingerprint_of(contents.stamped(Version(base.base_version.public)))
        version = versions.with_fingerprint(base.base_version, fingerprint)
    else:
        version = versions.with_suffix(base.base_version, suffix)

    path = contents.write(output_folder, version, timestamp)
    stripped.write_symbols(path, timestamp)
    return path


def _merge_payloads(
    project: Distribution,
    renames: Mapping[str, str],
    base: WheelInfo,
    layer: dict[str, Member],
    overlay: dict[str, Member],
    removed: Sequence[str],
) -> tuple[dict[str, Member], set[str]]:
    """Every file outside .dist-info, and the names of those that came from an overlay."""
    payload = base.archive.payload()
    overlaid: dict[str, Member] = {}
    if earlier := base.provenance:
        # The base is one of ours. Its layer comes off, so layering twice equals layering
        # once. Its overlay stays, since what that replaced is gone.
        overlaid = {name: payload[name] for name in earlier.overlay if name in payload}
        payload = {name: m for name, m in payload.items() if name not in earlier.layer}
    moved = _moves(base, renames)
    payload = {moved.get(name, name): member for name, member in payload.items()}
    overlaid = {moved.get(name, name): member for name, member in overlaid.items()}

    for name in (renames.get(name, name) for name in removed):
        payload.pop(name, None)
        overlaid.pop(name, None)
    if shared := sorted(payload.keys() & layer.keys()):
        raise BadWheelError(
            f"The base of {project.name} has its own {shared[0]}, which we add.",
            "Build with --nolayer, or use another base.",
        )
    payload |= layer

    for name, member in overlay.items():
        name = renames.get(name, name)
        # A file that has to be executable stays so, however its replacement was saved.
        kept_mode = payload[name].mode if name in payload else 0
        overlaid[name] = replace(member, mode=member.mode | kept_mode) if kept_mode else member
    payload |= overlaid

    deepest = map(PurePosixPath, {name.rpartition("/")[0] for name in payload})
    folders = {str(folder) for path in deepest for folder in (path, *path.parents)}
    if clashes := sorted(folders & payload.keys()):
        raise UsageError(
            f"{clashes[0]} would be both a file and a folder in {project.name}.",
            "Rename or remove that path in your overlay.",
        )
    return payload, set(overlaid)


def _moves(base: WheelInfo, renames: Mapping[str, str]) -> dict[str, str]:
    """Return where the base's files go. A base of ours may have moved them already."""
    earlier = base.provenance.renamed if base.provenance else {}
    return {} if earlier == renames else {**{new: old for old, new in earlier.items()}, **renames}


def _merge_info(base: WheelInfo, record: Provenance, needs: Sequence[str]) -> dict[str, Member]:
    info = Contents.of(base.archive).info
    info.pop(provenance.SBOM_NAME, None)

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
    info["METADATA"] = info["METADATA"].with_text(core)
    info["WHEEL"] = info["WHEEL"].with_text(metadata.edit(info["WHEEL"].text(), "Tag", true_tag))
    for name, text in (
        ("entry_points.txt", metadata.format_entry_points(groups)),
        (provenance.FILE_NAME, record.dumps()),
    ):
        if text or name in info:
            info[name] = Member.from_bytes(name, text.encode())
    name = provenance.BASE_FILES_NAME
    # A base of ours has its own base's.
    had = provenance.base_files_in(info[name].text(), name) if name in info else None
    moved = _moves(base, record.renamed)
    files = {moved.get(file, file) for file in had or _base_files(base)} - set(record.removed)
    info[name] = Member.from_bytes(name, provenance.dump_base_files(files).encode())
    return info


def _base_files(base: WheelInfo) -> set[str]:
    """Under the names that they are installed by, so without those in a .data folder."""
    data_folder = Contents.of(base.archive).data_folder
    names = {name for name in base.archive.payload() if not name.startswith(data_folder)}
    return names - set(base.provenance.layer if base.provenance else ())


def _base_record(base: WheelInfo) -> BaseRecord:
    if base.provenance:
        return base.provenance.base
    return BaseRecord(base.name, str(base.version), sha256_of(base.archive.path))


def _entry_points(wheel: Archive) -> metadata.EntryPoints:
    member = wheel.info("entry_points.txt")
    return metadata.parse_entry_points(member.text()) if member else {}
