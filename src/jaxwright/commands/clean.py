"""Lists what the cache folder holds, and removes what is unused. Standard library only."""

import contextlib
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from jaxwright.bazel import rcfile, servers
from jaxwright.bazel.workspace import ORIGIN_FILE, SOURCE, Workspace
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.errors import JaxwrightError
from jaxwright.host.cache import SCRATCH, in_use, tools_folder
from jaxwright.host.console import table
from jaxwright.host.context import Context
from jaxwright.host.files import readable_size

UNUSED_AFTER_DAYS, NIGHTLY_UNUSED_AFTER_DAYS = 30, 7
_DIGEST, _TEMPORARY = "[0-9a-f]{12}", "[a-z0-9_]{8}"
#: Every name that we give in the cache folder, by kind. Anything else there is somebody else's.
_KINDS = {
    "tools": rf"tools/python3\.[0-9]+-{_DIGEST}(\.lock)?",
    "toolchains": rf"toolchains/[\w.-]+-{_DIGEST}(\.lock|\.json)?",
    "bases": "bases/[0-9a-f]{16}",
    "Bazel's output": rf"bazel/[0-9a-f]{{32}}|workspaces/{_DIGEST}",
    "Bazel's caches": "bazel/(cache|install)|disk-cache/(ac|cas|gc|tmp)",
    "JAX clones": rf"sources/{_DIGEST}(\.lock)?",
    "projects' wheels": rf"projects/{_DIGEST}(\.lock)?",
    "packages for smoke": r"uv/([a-z-]+-v[0-9]+|CACHEDIR\.TAG|\.gitignore|\.lock|\.tmp\w{6})",
    "scratch": (
        rf"(tools/)?{SCRATCH}{_TEMPORARY}|toolchains/[\w.-]+-{_DIGEST}\.download"
        rf"|checks/(tmp{_TEMPORARY}|bytecode-{_DIGEST})|events/{_DIGEST}\.json"
    ),
    "logs": r"logs/jaxwright-[0-9a-f-]+\.log",
    "notes and indexes": (
        rf"(checked|installs|jaxwright-ffi-headers|patched)/{_DIGEST}(\.json)?"
        r"|locks/(jax-)?[0-9]+\.[0-9][\w.-]*"
        rf"|locks/conda-(python3\.[0-9]+t?|packages-{_DIGEST})\.json"
        r"|repodata/([0-9a-f]{8}\.[\w.-]+|shards-v[0-9]+)"
        r"|placeholders/(apple_support|buildozer|platforms|protobuf|rules_\w+|zlib)"
        r"|placeholders/local_config_cc_toolchains"
    ),
}
_FOLDERS = """bases bazel checked checks disk-cache events installs jaxwright-ffi-headers locks logs
    patched placeholders projects repodata sources toolchains tools uv workspaces"""


@dataclass(frozen=True)
class CacheItem:
    """A file or folder that jaxwright put into the cache folder."""

    kind: str
    path: Path
    size: int  # On disk, in bytes.
    removed: bool  # In a dry run: whether it would be.


def clean(context: Context, *, everything: bool, dry_run: bool) -> list[CacheItem]:
    cache, console = context.cache, context.console
    if not cache.is_dir():
        console.say(f"There is no cache folder at {cache}.")
        return []
    with in_use(cache, alone=True) as is_alone:
        found = dict(_managed(cache))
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
        for name in () if dry_run or not is_alone else _FOLDERS.split():
            with contextlib.suppress(OSError):  # Only if it is empty.
                (cache / name).rmdir()

    console.say(f"In {cache}:", *_summary(items, "would go" if dry_run else "removed"))
    if stopped := len(running) - len(busy):
        verb = "Would stop" if dry_run else "Stopped"
        console.say(f"{verb} {stopped} Bazel server{'s' * (stopped > 1)}.")
    for path in busy:
        console.warn(f"The Bazel server of {servers.workspace_of(path)} is busy, and did not stop.")
    if busy or not is_alone:
        console.note("A build is running, so all that it could use stays. Run this again later.")
    return items


def _managed(cache: Path) -> Iterator[tuple[Path, str]]:
    """A linked folder is left out: builds that we cannot see may share it."""
    patterns = {kind: re.compile(pattern) for kind, pattern in _KINDS.items()}
    for top in sorted(path for path in cache.iterdir() if path.is_dir() and not path.is_symlink()):
        is_scratch = patterns["scratch"].fullmatch(top.name)
        for path in [top] if is_scratch else sorted(top.glob("*")):
            name = path.relative_to(cache).as_posix()
            if kind := next((k for k in patterns if patterns[k].fullmatch(name)), None):
                yield path, kind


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
        # jaxwright 0.1 had one folder for all requests.
        bases = request.glob("bases/*") if request else root.glob("build/inputs/*/base.whl")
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
        if kind not in ("tools", "toolchains", "bases", "projects' wheels"):
            return kind == "scratch"
        folder = path.with_name(re.sub(r"\.(lock|json)$", "", path.name))
        # Each use sets the folder's date.
        age = time.time() - folder.stat().st_mtime if folder.exists() else float("inf")
        # The lock of a project's packages may lie where we cannot see it.
        is_pinned = folder.name in pinned or folder.name.startswith(("bazel-release-", "packages-"))
        is_pinned |= kind == "projects' wheels"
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


def _summary(items: list[CacheItem], heading: str) -> list[str]:
    rows = [("kind", "size", heading)]
    groups = {kind: [item for item in items if item.kind == kind] for kind in _KINDS}
    for kind, group in (*(pair for pair in groups.items() if pair[1]), ("total", items)):
        removed = [item.size for item in group if item.removed]
        size = readable_size(sum(item.size for item in group))
        rows.append((kind, size, readable_size(sum(removed)) if removed else "-"))
    return table(rows)
