"""Asks Git about a user's project: which files belong to it, and what its version is."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.host.files import write_if_changed

#: A Git hook has these set, and they would lead Git to the hook's own repository.
REDIRECTING = re.compile(r"GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|PREFIX)")

_OF_THE_REPOSITORY = ("config", "info", "packed-refs", "refs", "reftable", "shallow")


def is_repository(folder: Path) -> bool:
    return bool(_size(folder / ".git") or _size(folder / ".git/HEAD"))


def _size(path: Path) -> int | None:
    return path.stat().st_size if os.path.isfile(path) else None  # noqa: PTH113


def repository_of(folder: Path) -> Path | None:
    """An ignored folder or an unpacked sdist is no part of the repository that it lies in."""
    folder = folder.resolve()
    for top in (folder, *folder.parents):
        if _size(top / ".git") == 0:  # With this, uv's cache keeps Git from looking further.
            return None
        if top == folder and is_repository(top):
            return top
        if is_repository(top):
            is_sdist = (folder / "PKG-INFO").exists() and not tracked(folder)
            is_ignored = _ask(top, "check-ignore", "--", str(folder), may_say_no=True)
            return None if is_sdist or is_ignored else top
    return None


def tracked(folder: Path) -> list[str]:
    return _names(folder, "--cached")


def untracked(folder: Path) -> list[str]:
    """List those that Git does not ignore. A repository among them is one name."""
    return _names(folder, "--others", "--exclude-standard")


def ignored(folder: Path, paths: Iterable[Path]) -> set[Path]:
    """Return those that Git ignores in the repository of `folder`, or that link to such a file."""
    if not (paths := list(paths)) or not (top := repository_of(folder)):
        return set()
    asked: dict[Path, dict[str, list[Path]]] = {}  # By submodule, since Git answers for one alone.
    for path in paths:
        for real in {path.parent.resolve() / path.name, path.resolve()}:
            if real.is_relative_to(top):
                owner = next(filter(is_repository, real.parents))
                asked.setdefault(owner, {}).setdefault(str(real), []).append(path)
    found = set()
    for owner, by_name in asked.items():
        names = "".join(f"{name}\0" for name in by_name)
        answer = _ask(owner, "check-ignore", "-z", "--stdin", given=names, may_say_no=True)
        found |= {path for name in answer.split("\0") if name for path in by_name[name]}
    return found


def copy_metadata(repository: Path, copy: Path) -> None:
    """Give `copy` the same history, tags and index. Nothing that it does reaches the original."""
    answer = _ask(repository, "rev-parse", "--git-dir", "--git-common-dir")
    own, common = (repository / line for line in answer.splitlines())
    (ours := copy / ".git").mkdir(parents=True)
    shared = (common / name for name in _OF_THE_REPOSITORY)
    for path in (*shared, own / "HEAD", own / "index", *own.glob("sharedindex.*")):
        if path.is_dir():
            shutil.copytree(path, ours / path.name)
        elif path.exists():
            shutil.copy2(path, ours / path.name)
    write_if_changed(ours / "objects/info/alternates", f"{common.resolve() / 'objects'}\n")
    # Those of a submodule, or of a bare repository's worktree, are wrong for the copy.
    for key, value in {"bare": "false", "fsmonitor": "false", "worktree": ".."}.items():
        _ask(
            Path("/"), "config", f"--file={ours / 'config'}", "--replace-all", f"core.{key}", value
        )
    # A version would say "dirty" for a link that the copy had to change, or an absent submodule.
    names = [
        name
        for name in tracked(repository)
        if _link_text(repository / name) != _link_text(copy / name)
        or (os.path.isdir(repository / name) and not os.path.lexists(copy / name))  # noqa: PTH112
    ]
    if listed := "".join(f"{name}\0" for name in names):
        _ask(copy, "update-index", "--assume-unchanged", "-z", "--stdin", given=listed)


def _link_text(path: Path) -> str | None:
    return os.readlink(path) if path.is_symlink() else None  # noqa: PTH115 (As it is spelled.)


def describe(folder: Path) -> tuple[str, int, str, bool] | None:
    """Return the last version tag, the commits since, the commit, and whether files are edited."""
    if not _ask(folder, "rev-parse", "--verify", "--quiet", "HEAD", may_say_no=True):
        return None
    options = ("--tags", "--long", "--always", "--abbrev=9", "--match=v[0-9]*", "--match=[0-9]*")
    described = _ask(folder, "describe", *options).strip()
    is_edited = bool(_ask(folder, "status", "--porcelain", "--untracked-files=no"))
    if match := re.fullmatch(r"(.+)-(\d+)-g(\w+)", described):
        return match[1], int(match[2]), match[3], is_edited
    return "", int(_ask(folder, "rev-list", "--count", "HEAD")), described, is_edited


def _names(folder: Path, *options: str) -> list[str]:
    listing = _ask(folder, "ls-files", "-z", *options).split("\0")
    return list(dict.fromkeys(name.removesuffix("/") for name in listing if name))


def _ask(folder: Path, *arguments: str, given: str = "", may_say_no: bool = False) -> str:
    environment = {n: v for n, v in os.environ.items() if not REDIRECTING.fullmatch(n)}
    command = ["git", "--no-optional-locks", *arguments]
    try:
        result = subprocess.run(
            command, cwd=folder, env=environment, input=os.fsencode(given), capture_output=True
        )
    except FileNotFoundError:
        raise UsageError(
            f"{folder} is in a Git repository, and only Git can say which files may be shipped.",
            "Install Git.",
        ) from None
    if result.returncode not in (0, 1 if may_say_no else 0):
        why = result.stderr.decode(errors="replace").strip()
        raise UsageError(f"Git cannot read the repository of {folder}:\n{why}")
    return os.fsdecode(result.stdout)
