"""Makes an environment's copy of a wheel equal to the wheel.

An installer unpacks a whole wheel again, 300 MB for an edit to one line, and one that is killed
leaves files that no RECORD lists. So only what differs is written, under a note of what that is.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from jaxwright.errors import JaxwrightError
from jaxwright.host.context import Context
from jaxwright.host.files import dump_document, short_digest, signature_of, write_if_changed
from jaxwright.host.pythons import Interpreter
from jaxwright.pipeline import tree
from jaxwright.pipeline.undo import Undo
from jaxwright.wheel.archive import Archive, Member, is_safe_name, parse_record, record_of
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.names import module_of


def has(environment: Interpreter, name: str) -> bool:
    """Whether the environment has that distribution, or part of it from an interrupted run."""
    root = Path(environment.site_packages)
    return bool(environment.installed(name) or tree.unfinished(root, name))


def install(
    context: Context,
    environment: Interpreter,
    wheel: WheelInfo,
    editable: Path | None,
    undo: Undo,
) -> str:
    """Install the wheel, or a link to its `editable` folder, and say what that took."""
    root, archive = Path(environment.site_packages), wheel.archive
    suspect, folders = tree.unfinished(root, wheel.name), _info_folders(root, wheel.name)
    records = [folder / "RECORD" for folder in folders if (folder / "RECORD").is_file()]
    recorded = {name: digest for path in records for name, digest in _rows(path).items()}
    old = {*filter(is_safe_name, recorded), *_not_another_wheels(root, suspect, folders)}
    old |= {str(p.relative_to(root)) for f in folders for p in f.rglob("*") if not p.is_dir()}
    members = _members(wheel, editable)
    for folder in tree.unshare(root, [*old, *members, *(f"{f.name}/RECORD" for f in folders)]):
        context.console.note(f"{folder} was a link. It is now a copy, and its target is unchanged.")
    for folder in (folder for folder in folders if not any(folder.iterdir())):
        folder.rmdir()

    def prepare(names: Collection[str]) -> AbstractContextManager[None]:
        """Keep hand edits and all that `undo` needs, and note what is about to change."""
        expected = {
            n: [recorded.get(n, ""), members[n].digest if n in members else ""] for n in names
        }
        for name, digests in expected.items():
            _keep_hand_edit(context, root, name, [*digests, *suspect.get(name, ())])
        undo.save(wheel.name, names)
        return tree.changing(root, wheel.name, expected)

    is_unlisted = not suspect and len(records) < len(environment.installed(wheel.name))
    if is_unlisted or _has_files_elsewhere(archive) or not all(map(is_safe_name, recorded)):
        with prepare({*old, *members, *recorded}):
            tree.update(root, [], old if suspect else ())
            _by_uv(context, environment, *(("-e", editable) if editable else (archive.path,)))
        undo.added(wheel.name, _rows(root / archive.dist_info / "RECORD"))
        return "installed"

    receipt = context.cache / "installs" / f"{short_digest(str(root), wheel.name)}.json"
    known = tree.read_files(receipt)
    changed = [
        member
        for name, member in members.items()
        if name in suspect
        or recorded.get(name) != member.digest
        or tree.digest_now(root, name, {name: known.get(name, [member.digest])}) != member.digest
        or not tree.has_mode_of(root, member)
    ]
    added = _installers_files(archive, members, editable)
    # Bytecode goes with its source.
    stale = {name for name in old - members.keys() - added.keys() if not name.endswith(".pyc")}
    was_editable = any(name.endswith(".pth") and "editable" in name for name in recorded)
    write = [*changed, *added.values()] if changed or stale or suspect else []
    # The old .dist-info goes last, so that the environment is never without one.
    last = {name for name in stale if name.partition("/")[0].endswith(".dist-info")}
    with prepare([*stale, *(member.name for member in write)]):
        tree.update(root, write, stale - last)
        tree.update(root, [], last)
    files = {name: [member.digest, signature_of(root / name)] for name, member in members.items()}
    write_if_changed(receipt, dump_document(tree.SCHEMA, {"files": files}))

    if not recorded or was_editable != bool(editable):
        return "installed"
    count = sum(not member.name.startswith(f"{archive.dist_info}/") for member in changed)
    return f"{count} file{'s' * (count != 1)} replaced" if changed or stale else "already installed"


def _keep_hand_edit(context: Context, root: Path, name: str, expected: Sequence[str]) -> None:
    """`expected` has the digest that was recorded for the file, then those that are ours."""
    if name.endswith(".pyc") or name.partition("/")[0].endswith((".dist-info", ".egg-info")):
        return
    if tree.digest_now(root, name, {name: [expected[0]]}) not in (None, *expected):
        kept = tree.keep_edits(root / name)
        context.console.warn(f"{root / name} had your edits. They are now in {kept.name}.")


def _info_folders(root: Path, name: str) -> list[Path]:
    found = root.glob("*.dist-info")
    return [path for path in found if module_of(path.stem.rpartition("-")[0]) == module_of(name)]


def _rows(record: Path) -> dict[str, str]:
    return parse_record(record, record.read_text(encoding="utf-8", errors="replace"))


def _not_another_wheels(root: Path, names: tree.Files, own: Sequence[Path]) -> set[str]:
    """Since the interrupted run, pip may have installed a file under one of its names."""
    records = root.glob("*.dist-info/RECORD") if names else ()
    return set(names).difference(*(_rows(path) for path in records if path.parent not in own))


def _members(wheel: WheelInfo, editable: Path | None) -> Mapping[str, Member]:
    members, payload = wheel.archive.members, wheel.archive.payload()
    if not editable:
        return members
    link = Member.from_bytes(f"__editable__.{module_of(wheel.name)}.pth", bytes(editable) + b"\n")
    return {link.name: link} | {name: m for name, m in members.items() if name not in payload}


def _installers_files(
    archive: Archive, members: Mapping[str, Member], editable: Path | None
) -> dict[str, Member]:
    kind = {"dir_info": {"editable": True}} if editable else {"archive_info": {}}
    origin = json.dumps({"url": (editable or archive.path).absolute().as_uri(), **kind})
    texts = {"INSTALLER": "jaxwright\n", "REQUESTED": "", "direct_url.json": origin}
    added = [Member.from_bytes(f"{archive.dist_info}/{n}", t.encode()) for n, t in texts.items()]
    added.append(record_of([*members.values(), *added], archive.dist_info))
    return {member.name: member for member in added}


def _has_files_elsewhere(wheel: Archive) -> bool:
    entry_points = wheel.info("entry_points.txt")
    has_scripts = bool(entry_points and "_scripts]" in entry_points.text())
    return has_scripts or any(name.partition("/")[0].endswith(".data") for name in wheel.members)


def _by_uv(context: Context, environment: Interpreter, *what: str | Path) -> None:
    from jaxwright.downloads import uv

    options = [f"--python={environment.executable}", "--no-deps", "--reinstall", "--no-cache"]
    with context.scratch() as scratch:
        command = [*uv.command(context), "pip", "install", "--offline", *options, *what]
        result = context.run(command, cwd=scratch, env={"TMPDIR": str(scratch)})
    if result.status:
        raise JaxwrightError(f"{what[-1]} could not be installed:\n{result.last_lines(6)}")
