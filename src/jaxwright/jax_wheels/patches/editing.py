"""`patch edit`, `patch save` and `patch rebase`: patch files as Git commits, and back."""

import contextlib
import functools
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.host.files import replacing, sha256_of
from jaxwright.jax_wheels.archives import Archives
from jaxwright.jax_wheels.bases import JAXLIB
from jaxwright.jax_wheels.patches import series as listing
from jaxwright.jax_wheels.patches.applying import Changes, File, Tree
from jaxwright.jax_wheels.patches.reading import Patch
from jaxwright.jax_wheels.patches.repository import BRANCH, CARRIED, Commit, Repository
from jaxwright.jax_wheels.patches.series import Entry, Series
from jaxwright.jax_wheels.patches.shipped import file_in, is_left_out, kind_of, paths_in
from jaxwright.pipeline.local import Local
from jaxwright.wheel.distributions import JAX, Distribution, Kind

#: What each patch changes, with the hunks that it only carries.
Applied = list[tuple[Patch, Changes]]


@frozen
class PatchProject:
    settings: Path  # The file, which may not exist yet.
    base: Version
    patches: tuple[Patch, ...]
    cuda_major: int
    has_cuda: bool


class Editor:
    def __init__(self, context: Context, project: PatchProject, archives: Archives) -> None:
        self.context, self.project, self.archives = context, project, archives
        paths = (diff.path for patch in project.patches for diff in patch.diffs)
        with_pjrt = project.has_cuda or Kind.PJRT in map(kind_of, paths)
        self._wheels = [JAX, JAXLIB, *[Distribution(Kind.PJRT, project.cuda_major)] * with_pjrt]

    def edit(self, folder: Path) -> None:
        base = self.project.base
        applied, misfits = self._applied(base)
        if misfits:
            hint = f"To merge the patches onto this release, run: jaxwright patch rebase {base}"
            raise UsageError("\n".join(misfits), hint)
        with _new_folder(folder):
            self._fill(folder, base, applied)
        self.context.console.say(
            f"{folder} has the Python of JAX {base}, and a commit for each of your patches.",
            "Add, amend, reorder or drop commits there with Git. Then run:",
            f"  {shlex.join(['jaxwright', 'patch', 'save', os.path.relpath(folder)])}",
        )

    def rebase(self, new: Version, folder: Path) -> list[Path]:
        """`folder` stays only if there is a conflict for the user to resolve."""
        old, applied = self._start(new)
        with _new_folder(folder):
            git = self._fill(folder, old, applied)
            commits, conflicts = git.commits(old), {}
            if old != new:
                git.output("switch", "--quiet", "--detach", f"jax-{old}")
                git.commit_base(new, self._files(new))
                if not git.rebase(old, new):
                    git.output("rebase", "--abort")
                    git.output("switch", "--quiet", "--detach", f"jax-{new}")
                    conflicts = git.conflicts(commits)
                    git.output("switch", "--quiet", BRANCH)
                    git.rebase(old, new)
            if not git.is_rebasing:
                paths = save(self.context, folder, is_rebased=True)
                shutil.rmtree(folder)
                return paths
        lines = [f"  {commit.file}: {', '.join(paths)}" for commit, paths in conflicts.items()]
        raise JaxwrightError(
            "\n".join([f"These patches conflict with JAX {new}, so nothing was changed:", *lines]),
            f"{_how_to_go_on(git)}\nTo give up, delete {folder}.",
        )

    def _start(self, new: Version) -> tuple[Version, Applied]:
        """Find the release that the patches fit. `base_version` may have been changed by hand."""
        base, named = self.project.base, [patch.base_version for patch in self.project.patches]
        tried = dict.fromkeys([*filter(None, named), base, *self.archives.other_releases(base)])
        first: list[str] = []
        for version in sorted(tried, key=lambda version: version != base):
            if version == base or self._may_fit(version):
                applied, misfits = self._applied(version)
                if not misfits:
                    return version, applied
                first = first or misfits
        raise UsageError(
            "\n".join(
                ["The patches fit no pinned release, so there is none to merge from.", *first]
            ),
            "Name the release that they were written for with --base_version.",
        )

    def _may_fit(self, version: Version) -> bool:
        """Try the small `jax` wheel, before the others of a release are downloaded."""
        bases = {JAX: self.archives.of_release(JAX, version)}
        tree = Tree(self.context, "", functools.partial(file_in, bases))
        for patch in self.project.patches:
            diffs = (diff for diff in patch.diffs if kind_of(diff.path) is Kind.JAX)
            tree.apply(patch, [diff for diff in diffs if not diff.path.endswith(".pyi")])
        return not tree.misfits

    @functools.cache  # noqa: B019 (it lives for one command)
    def _files(self, version: Version) -> dict[str, File]:
        files: dict[str, File] = {}
        for project in self._wheels:
            archive = self.archives.of_release(project, version)
            assert archive is not None
            found = (
                (path, file_in({project: archive}, path)) for path in paths_in(project, archive)
            )
            files |= {path: file for path, file in found if file}
        return files

    def _applied(self, version: Version) -> tuple[Applied, list[str]]:
        files, applied = self._files(version), []
        elsewhere = self.archives.elsewhere(version, may_download=True)
        tree = Tree(self.context, f"JAX {version}", files.get, elsewhere)
        for number, patch in enumerate(self.project.patches, 1):
            shipped = [
                diff
                for diff in patch.diffs
                if any(map(kind_of, diff.paths))
                # A base leaves out some stubs and test helpers.
                and not (_is_optional(diff.old) and diff.old not in {*files, *tree.changes})
            ]
            changes = {path: tree.changes[path] for path in tree.apply(patch, shipped).changed}
            if carried := b"".join(diff.text for diff in patch.diffs if diff not in shipped):
                changes[f"{CARRIED}/{number:04}-{patch.file.stem}.diff"] = File(carried)
            applied.append((patch, changes))
        return applied, tree.misfits

    def _fill(self, folder: Path, base: Version, applied: Applied) -> Repository:
        git, settings = Repository.at(self.context, folder), self.project.settings
        git.create()
        git.commit_base(base, self._files(base))
        entries = [
            Entry(str(patch.file), patch.sha256, git.commit_patch(patch, changes))
            for patch, changes in applied
        ]
        Series(str(settings), listing.listed_in(settings), str(base), entries).write(folder)
        return git


def _is_optional(path: str | None) -> bool:
    return bool(path and (path.endswith(".pyi") or "/internal_test_util/" in path))


@contextlib.contextmanager
def _new_folder(folder: Path) -> Iterator[None]:
    """It is removed again if the block fails."""
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise UsageError(
            f"{folder} exists already, and may hold your work.",
            "If it has commits to keep, run `jaxwright patch save` on it. Then delete it.",
        )
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _how_to_go_on(git: Repository) -> str:
    folder = shlex.quote(os.path.relpath(git.root))
    return (
        f"Git has stopped in {folder} at a conflict in {', '.join(git.unmerged())}. Resolve it, "
        f"and `git add` the files. Then run:\n  jaxwright patch save {folder}"
    )


def save(context: Context, folder: Path, *, is_rebased: bool = False) -> list[Path]:
    """Write the commits to patch files, and return all of the series' files, in order."""
    series, git = Series.read(folder), Repository.at(context, folder)
    settings = Path(series.settings)
    series.check_is_current()
    _finish_work(git)
    base = git.base()
    if git.commits(base, "--merges"):
        raise UsageError(
            f"{folder} has a merge commit, which cannot be a patch.", "Remove it with `git rebase`."
        )

    is_rebased, texts = is_rebased or str(base) != series.base_version, {}
    paths: list[Path] = []
    unchanged = {entry.commit: Path(entry.path) for entry in series.patches if not is_rebased}
    by_name = {Path(entry.path).name: Path(entry.path) for entry in series.patches}
    commits = [c for c in git.commits(base) if c.id in unchanged or _matters(git, c, is_rebased)]
    for number, commit in enumerate(commits, 1):
        path = unchanged.get(commit.id)
        if path is None:
            path = by_name.get(commit.file)
            if path is None or path in paths or path in map(unchanged.get, (c.id for c in commits)):
                beside = next(reversed(by_name.values()), settings.parent / "patches/first")
                path = _free_name(beside.parent, number, commit.subject, paths)
            texts[path] = git.patch_of(commit, base)
        paths.append(path)

    written = {**texts, settings.resolve(): listing.updated_settings(settings, paths, base)}
    if is_rebased:
        written |= _lock_file(replace(context, settings=settings), base)
    _write_together(written)
    entries = [Entry(str(p), sha256_of(p), c.id) for p, c in zip(paths, commits, strict=True)]
    Series(str(settings), listing.listed_in(settings), str(base), entries).write(folder)

    say = context.console.say
    for path in texts:
        say(f"Wrote {os.path.relpath(path)}.")
    for path in (Path(entry.path) for entry in series.patches if Path(entry.path) not in paths):
        why = f"JAX {base} has its changes already" if is_rebased else "its commit is gone"
        say(f"Dropped {os.path.relpath(path)}, because {why}. You can delete the file.")
    count = f"{len(paths)} patch{'es' * (len(paths) != 1)}"
    say(f"{os.path.relpath(settings)} now lists {count}, for JAX {base}.")
    return paths


def _finish_work(git: Repository) -> None:
    """Carry on with a rebase whose conflict is resolved, and refuse work that is in no commit."""
    is_staged = git.succeeds("diff", "--quiet") and not git.unmerged()
    if git.is_rebasing and is_staged:
        _refuse_conflict_markers(git, "--cached")
        git.succeeds("rebase", "--continue")
    if git.unmerged():
        raise JaxwrightError("A conflict is left, so nothing was saved.", _how_to_go_on(git))
    if (changes := git.lines("status", "--short")) or git.is_rebasing:
        raise UsageError(
            "\n".join(
                [f"{git.root} has work that is in no commit, so nothing was saved.", *changes]
            ),
            "Commit it, and finish any rebase. Or put it aside with `git stash -u`.",
        )
    if not git.succeeds("symbolic-ref", "--quiet", "HEAD"):
        raise UsageError(f"{git.root} is on no branch.", f"Run: git switch {BRANCH}")
    _refuse_conflict_markers(git, f"jax-{git.base()}", "HEAD")


def _refuse_conflict_markers(git: Repository, *compared: str) -> None:
    if paths := git.lines("diff", "--name-only", "-G^(<<<<<<<|>>>>>>>) ", *compared):
        raise UsageError(
            f"{git.root / paths[0]} still has conflict markers, so nothing was saved.",
            "Remove the markers, commit the file, and save again.",
        )


def _matters(git: Repository, commit: Commit, is_rebased: bool) -> bool:
    """Once upstream has a patch's code, what is left of it is its tests and docs."""
    paths = git.paths_of(commit)
    if not is_rebased or not all(path.startswith(f"{CARRIED}/") for path in paths):
        return bool(paths)
    diffs = (diff for path in paths for diff in Patch.read(git.root / path).diffs)
    return not all(is_left_out(diff.path) for diff in diffs)


def _free_name(folder: Path, number: int, subject: str, taken: Sequence[Path]) -> Path:
    words = re.sub(r"[^a-z0-9]+", "-", subject.lower())[:50].strip("-") or "change"
    path = folder / f"{number:04}-{words}.patch"
    is_free = path not in taken and not os.path.lexists(path)
    return path if is_free else _free_name(folder, number + 1, subject, taken)


def _lock_file(context: Context, version: Version) -> dict[Path, bytes]:
    local = Local.read(context, None)
    lock = Archives(context, context, local, dry_run=False).lock_with_jax(version, is_base=False)
    return {local.workspace.lock_folder / lock.file_name: lock.dumps().encode()}


def _write_together(files: Mapping[Path, bytes]) -> None:
    """All are written before any is renamed, so a full disk changes none."""
    with contextlib.ExitStack() as renamed_at_the_end:
        for path, content in reversed(list(files.items())):
            renamed_at_the_end.enter_context(replacing(path)).write_bytes(content)
