"""A copy of a JAX checkout with patches in it, so that the user's own is never changed."""

import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from jaxwright.bazel.rcfile import GENERATED
from jaxwright.errors import JaxwrightError
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest, write_if_changed
from jaxwright.jax_wheels.checkout.checkout import USER_RC
from jaxwright.jax_wheels.patches.applying import Changes, File

_IGNORED_BUT_READ = (USER_RC, "MODULE.bazel.lock")


def folder_for(cache: Path, root: Path) -> Path:
    """Always the same for one checkout, so that its Bazel stays warm."""
    return cache / "sources" / short_digest(str(root), "patched")


def file_in(root: Path, name: str) -> File | None:
    if not (path := root / name).is_file():
        return None
    return File(path.read_bytes(), bool(path.stat().st_mode & stat.S_IXUSR))


def update(
    context: Context, root: Path, copy: Path, changes: Changes, ignored: Collection[Path]
) -> None:
    """Write only what differs, so that the copy's Bazel compiles only that."""
    outputs = [path.resolve() for path in ignored]
    skipped = tuple(f"{p.relative_to(root)}/" for p in outputs if root in p.parents)
    names = {name for name in _sources(context, root) if not name.startswith(skipped)}
    gone = {name for name, file in changes.items() if file is None}
    wanted = (names | changes.keys()) - gone
    for name in set(_files_under(copy)) - wanted:
        (copy / name).unlink()
    for name in sorted(wanted):
        source, target = root / name, copy / name
        is_link = name not in changes and source.is_symlink()
        if is_link or target.is_symlink():
            target.unlink(missing_ok=True)
        if is_link:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.symlink_to(source.readlink())
        elif file := changes.get(name) or file_in(root, name):
            write_if_changed(target, file.content)
            if os.access(target, os.X_OK) != file.executable:
                target.chmod(0o755 if file.executable else 0o644)
    _share_history(context, root, copy)


def _sources(context: Context, root: Path) -> Iterator[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listing = context.output_of(command, cwd=root) if (root / ".git").exists() else None
    if listing is None:
        yield from _files_under(root)
        return
    for name in (*filter(None, os.fsdecode(listing).split("\0")), *_IGNORED_BUT_READ):
        if (root / name).is_dir() and not (root / name).is_symlink():  # A submodule.
            yield from (f"{name.rstrip('/')}/{inner}" for inner in _files_under(root / name))
        elif os.path.lexists(root / name) and not _is_of_a_build(root, name):
            yield name


def _files_under(root: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        links = (name for name in folders if Path(parent, name).is_symlink())
        names = (os.path.relpath(f"{parent}/{name}", root) for name in (*files, *links))
        yield from (name for name in names if not _is_of_a_build(root, name))


def _is_of_a_build(root: Path, name: str) -> bool:
    return name in (GENERATED, ".git") or (name.startswith("bazel-") and (root / name).is_symlink())


def _share_history(context: Context, root: Path, copy: Path) -> None:
    """Lay it out as a linked worktree that the checkout knows nothing of (gitrepository-layout)."""
    command = ["git", "rev-parse", "--git-common-dir", "HEAD"]
    answer = context.output_of(command, cwd=root) if (root / ".git").exists() else None
    if answer is None:
        (copy / ".git/HEAD").unlink(missing_ok=True)
        return
    common, head = os.fsdecode(answer).splitlines()
    write_if_changed(copy / ".git/commondir", f"{root / common}\n")
    write_if_changed(copy / ".git/HEAD", f"{head}\n")
    (copy / ".git/index.lock").unlink(missing_ok=True)  # Left by a Git that was killed.
    git = ["git", "-c", "core.sparseCheckout=false", "-c", f"core.hooksPath={os.devnull}"]
    for arguments in (["read-tree", "--reset", "HEAD"], ["update-index", "-q", "--refresh"]):
        if (result := context.run([*git, *arguments], cwd=copy)).status:
            raise JaxwrightError(f"Could not copy {root}:\n{result.last_lines(5)}")
