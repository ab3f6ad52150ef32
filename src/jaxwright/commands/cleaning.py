"""Lists what the cache folder holds, and removes what is unused. Standard library only."""

import contextlib
import os
import re
import shutil
import stat
import time
from collections.abc import Callable
from pathlib import Path

from jaxwright.bazel import rcfile, servers
from jaxwright.bazel.workspace import ORIGIN_FILE, SOURCE, Workspace
from jaxwright.commands import cache_contents
from jaxwright.commands.session import session
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.errors import JaxwrightError
from jaxwright.frozen import frozen
from jaxwright.host.cache import FOLDERS, MARKER, in_use
from jaxwright.host.console import table
from jaxwright.host.context import Context
from jaxwright.host.files import readable_size
from jaxwright.host.tool_folder import tools_folder
from jaxwright.request.flags import CleanFlags

UNUSED_AFTER_DAYS, NIGHTLY_UNUSED_AFTER_DAYS = 30, 7
_OTHERS_NAMED = 20
_NEVER_NEEDED = ("scratch", "packages for bisect", "projects' wheels", "wheels that failed a check")


@frozen
class CacheItem:
    """A file or folder that jaxwright put into the cache folder."""

    kind: str
    path: Path
    size: int  # On disk, in bytes.
    removed: bool  # In a dry run: whether it would be.


def clean(flags: CleanFlags) -> list[CacheItem]:
    with session("clean", flags) as context:
        return _clean(context, everything=bool(flags.all), dry_run=bool(flags.dry_run))


def _clean(context: Context, *, everything: bool, dry_run: bool) -> list[CacheItem]:
    cache, console = context.cache, context.console
    if not cache.is_dir():
        console.say(f"There is no cache folder at {cache}.")
        return []
    with in_use(cache, alone=True) as is_alone:
        found, others = cache_contents.read(cache)
        output_bases = [path for path in found if re.fullmatch("[0-9a-f]{32}", path.name)]
        # While another jaxwright runs, it may need anything but the leavings of a deleted checkout.
        running = [
            path
            for path in output_bases
            if servers.is_running(path) and (is_alone or _is_orphan(path))
        ]
        busy = [] if dry_run else [path for path in running if not servers.stop(context, path)]
        if is_alone and not busy:
            is_unwanted = (lambda *_: True) if everything else _unused(context, output_bases)
        else:

            def is_unwanted(path: Path, kind: str) -> bool:
                return path in output_bases and path not in busy and _is_orphan(path)

        counted: set[tuple[int, int]] = set()
        items = [CacheItem(k, p, _size(p, counted), is_unwanted(p, k)) for p, k in found.items()]
        for item in (item for item in items if item.removed and not dry_run):
            _remove(item.path)
        for name in () if dry_run or not is_alone else FOLDERS:
            _give_up(cache / name, is_cleared=everything and not busy)

    console.say(f"In {cache}:", *_summary(items, "would go" if dry_run else "removed"))
    if others:
        listing = [f"  {path.relative_to(cache)}" for path in others[:_OTHERS_NAMED]]
        listing += [f"  and {len(others) - _OTHERS_NAMED} more"] * (len(others) > _OTHERS_NAMED)
        console.say("Nothing shows that jaxwright made these, so they stay:", *listing)
    if stopped := len(running) - len(busy):
        verb = "Would stop" if dry_run else "Stopped"
        console.say(f"{verb} {stopped} Bazel server{'s' * (stopped > 1)}.")
    for path in busy:
        console.warn(f"The Bazel server of {servers.workspace_of(path)} is busy, and did not stop.")
    if busy or not is_alone:
        console.note("A build is running, so its files were not removed. Run `clean` again later.")
    return items


def _is_orphan(path: Path) -> bool:
    """Whether an output base, or a copy of our workspace, belongs to something that is gone."""
    workspace = path if path.parent.name == "workspaces" else servers.workspace_of(path)
    if workspace and (origin := workspace / ORIGIN_FILE).is_file():
        workspace = Path(os.fsdecode(origin.read_bytes()))
    return not (workspace and workspace.is_dir())


def _unused(context: Context, output_bases: list[Path]) -> Callable[[Path, str], bool]:
    """Return the test for what no checkout is configured with, and no current lock is using."""
    configured = ""
    for output_base in (path for path in output_bases if not _is_orphan(path)):
        root = servers.workspace_of(output_base) or SOURCE
        request = rcfile.request_in(root)
        bases = request.glob("bases/*") if request else ()
        links = [output_base / "install", *bases]
        configured += "".join(f"{link.readlink()}\n" for link in links if link.is_symlink())
        for file in filter(Path.is_file, [root / rcfile.GENERATED]):
            configured += os.fsdecode(file.read_bytes())
    pinned = tools_folder(context.cache).name
    lock_folders = (*Workspace.find(context).lock_folders, *context.cache.glob("locks/**"))
    for lock in (path for folder in lock_folders for path in folder.glob("*.json")):
        with contextlib.suppress(JaxwrightError):
            is_toolchain = lock.name.startswith("conda-")
            pinned += (
                CondaLock.read(lock).folder_name if is_toolchain else lock.read_text("latin-1")
            )

    def is_unused(path: Path, kind: str) -> bool:
        if kind == "Bazel's output":
            return _is_orphan(path)
        if kind not in ("tools", "toolchains", "bases", "projects' objects"):
            return kind in _NEVER_NEEDED
        folder = path.with_name(re.sub(r"\.(lock|json)$", "", path.name))
        # Each use sets the folder's date.
        age = time.time() - folder.stat().st_mtime if folder.exists() else float("inf")
        # The lock of a project's packages may lie where we cannot see it.
        is_pinned = folder.name in pinned or folder.name.startswith(("bazel-release-", "packages-"))
        is_pinned |= kind == "projects' objects"
        days = NIGHTLY_UNUSED_AFTER_DAYS if any(folder.glob("*.dev*.whl")) else UNUSED_AFTER_DAYS
        is_current = is_pinned and age < days * 24 * 3600
        return not (is_current or folder.name in configured)

    return is_unused


def _size(path: Path, counted: set[tuple[int, int]]) -> int:
    """A file that has several names counts once."""
    size = 0
    inside = () if path.is_symlink() else os.walk(path)
    for name in (
        str(path),
        *(f"{parent}/{n}" for parent, dirs, files in inside for n in dirs + files),
    ):
        with contextlib.suppress(FileNotFoundError):  # A build may be running.
            status = os.lstat(name)
            if (status.st_dev, status.st_ino) not in counted:
                counted.add((status.st_dev, status.st_ino))
                size += status.st_size
    return size


def _remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink()
        return
    # Bazel makes its outputs read-only, folders included.
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(stat.S_IRWXU)
    shutil.rmtree(path)


def _give_up(folder: Path, *, is_cleared: bool) -> None:
    """Remove a folder that holds nothing, and our marker from one that holds nothing of ours."""
    if folder.is_dir() and not folder.is_symlink():
        is_empty = {path.name for path in folder.iterdir()} <= {MARKER}
        if is_empty or is_cleared:
            (folder / MARKER).unlink(missing_ok=True)
        if is_empty:
            folder.rmdir()


def _summary(items: list[CacheItem], heading: str) -> list[str]:
    rows = [("kind", "size", heading)]
    groups = {kind: [item for item in items if item.kind == kind] for kind in cache_contents.KINDS}
    for kind, group in (*(pair for pair in groups.items() if pair[1]), ("total", items)):
        removed = [item.size for item in group if item.removed]
        size = readable_size(sum(item.size for item in group))
        rows.append((kind, size, readable_size(sum(removed)) if removed else "-"))
    return table(rows)
