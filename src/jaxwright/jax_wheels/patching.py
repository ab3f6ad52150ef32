"""Decides what each part of a patch is for, and applies it to the bases or to a checkout's copy."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from jaxwright.errors import NeedsSourceError, UsageError
from jaxwright.host.context import Context
from jaxwright.jax_wheels import merging
from jaxwright.jax_wheels.checkout import patched_copy
from jaxwright.jax_wheels.checkout.checkout import Checkout
from jaxwright.jax_wheels.checkout.comparison import OF_THE_BUILD, installed_path
from jaxwright.jax_wheels.checkout.reach import Reach, reaches_nothing
from jaxwright.jax_wheels.patches.applying import Changes, File, Tree
from jaxwright.jax_wheels.patches.reading import FileDiff, Patch
from jaxwright.jax_wheels.request import JaxRequest
from jaxwright.wheel.archive import Archive
from jaxwright.wheel.distributions import DISTRIBUTIONS, JAX, Distribution, Kind
from jaxwright.wheel.overlay import OverlayFile
from jaxwright.wheel.provenance import PatchNote, PatchRecord

_TESTS = re.compile(r"/(tests|examples|g3doc)/|_test\.py$")
_BUILT_FROM = ("jax/", "jaxlib/", "jax_plugins/", "third_party/")
_NOT_IN_EVERY_BASE = re.compile(r"\.pyi$|/internal_test_util/")
_PYTHON = re.compile(r"\.pyi?$|/py\.typed$")


def _kind_of(path: str) -> Kind | None:
    """Return the wheel that ships this file of the repository as it is."""
    if not _PYTHON.search(path) or _TESTS.search(path) or path.startswith(OF_THE_BUILD):
        return None
    if path.startswith("jax/"):
        return Kind.JAX
    if path == "jax_plugins/cuda/__init__.py":
        return Kind.PJRT
    return Kind.JAXLIB if path.startswith("jaxlib/") and not reaches_nothing(path) else None


def _is_left_out(path: str) -> bool:
    """jax/BUILD changes with every new module, and the jax wheel needs no Bazel."""
    return not _kind_of(path) and (path.startswith("jax/") or reaches_nothing(path))


@dataclass
class Patching:
    """Afterwards, `notes` and `warnings` have what the user should know."""

    context: Context  # In a dry run, one whose cache folder is thrown away.
    patches: list[Patch]  # Less what is left out.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    #: The paths that each patch changed in a checkout's copy.
    in_checkout: dict[PatchRecord, set[str]] = field(default_factory=dict)

    @classmethod
    def read(cls, context: Context, request: JaxRequest, checkout: Checkout | None) -> "Patching":
        patching = cls(context, [])
        for patch in map(Patch.read, dict.fromkeys(request.patches)):
            patching._take(patch, has_checkout=bool(checkout))
        if not checkout or request.from_source is not None:
            patching._refuse_native(request, checkout)
        return patching

    @property
    def records(self) -> tuple[PatchRecord, ...]:
        return tuple(map(_record, self.patches))

    def changes(self, project: Distribution) -> bool:
        paths = (path for patch in self.patches for diff in patch.diffs for path in diff.paths)
        return project.kind in map(_kind_of, paths)

    def check_none_is_hidden(self, overlay: Iterable[OverlayFile]) -> None:
        touched = {
            installed_path(path, project): patch
            for patch in self.patches
            for diff in patch.diffs
            for path in diff.paths
            for project in (*DISTRIBUTIONS, JAX)
            if project.kind is _kind_of(path)
        }
        for file in (file for file in overlay if file.installed_path in touched):
            raise UsageError(
                f"The overlay file {file.source} would hide what "
                f"{touched[file.installed_path].file.name} does to it.",
                "Make the change in one of the two.",
            )

    def _take(self, patch: Patch, has_checkout: bool) -> None:
        kept, left_out = [], []
        for diff in patch.diffs:
            is_bazels = (
                has_checkout and diff.path.startswith("jax/") and not reaches_nothing(diff.path)
            )
            if diff.unusable and re.fullmatch(r"jax(lib)?(/(?!tests\b)[a-z_]\w*)+", diff.path):
                kept.append(replace(diff, new=f"{diff.path}/__init__.py"))  # It may be a package.
            elif diff.unusable and not diff.path.startswith(_BUILT_FROM):  # Such as a stray folder.
                left_out.append(diff.path)
            elif is_bazels or not _is_left_out(diff.path):
                kept.append(diff)
            elif diff.old and _kind_of(diff.old) and not diff.is_copy:  # It moves out of a wheel.
                kept.append(FileDiff(diff.line, diff.old, None))
            else:
                left_out.append(diff.path)
        self.patches.append(replace(patch, diffs=tuple(kept)))
        if left_out:
            self.notes.append(f"{patch.file.name}: left out, as in no wheel: {_some(left_out)}.")
        if "setup.py" in left_out:
            self.warnings.append(
                f"{patch.file.name} changes setup.py, but jax keeps the requirements of its base."
            )
        if not kept:
            self.warnings.append(f"{patch.file.name} has no effect: it changes no file of a wheel.")

    def _refuse_native(self, request: JaxRequest, checkout: Checkout | None) -> None:
        reach = Reach(checkout.root) if checkout else None
        prebuilt = set(request.kinds) - set(request.from_source or ())
        for patch in self.patches:
            native = [diff.path for diff in patch.diffs if not _kind_of(diff.path)]
            for path in native if not checkout else ():
                if path.endswith(".py") and not path.startswith((*_BUILT_FROM, "build/")):
                    raise UsageError(
                        f"{patch.file.name} changes {path}, which is in no wheel.",
                        "Make the diff from the top of JAX's repository, so that its paths are "
                        "like jax/_src/api.py.",
                    )
            # Name code rather than the BUILD file that comes with it.
            native.sort(key=lambda path: "." not in path.rpartition("/")[2])
            if native := [path for path in native if not reach or reach.of(path) & prebuilt]:
                what = f"The change to {_some(native)} in {patch.file.name}"
                raise NeedsSourceError(what, has_checkout=bool(checkout))

    @contextlib.contextmanager
    def copy_of(
        self, checkout: Checkout, rc_files: Sequence[Path], ignored: Collection[Path]
    ) -> Iterator[Checkout]:
        """Hold a copy of the checkout that has the patches in it."""
        root = checkout.root
        copy = patched_copy.folder_for(self.context.cache, root)
        title = f"the checkout {root}"
        with self._tree(title, lambda name: patched_copy.file_in(root, name)) as tree:
            for patch in self.patches:
                self.in_checkout[_record(patch)] = self._apply(tree, patch, patch.diffs)
        with self.context.locked(copy.with_suffix(".lock"), copy):
            with self.context.console.step("Patching a copy of the checkout"):
                patched_copy.update(self.context, root, copy, tree.changes, ignored)
            found = Checkout.read(copy, rc_files)
            yield replace(found, is_clone=True, url=checkout.url, copied_from=root)

    def on_checkout(self, checkout: Checkout, project: Distribution) -> list[PatchRecord]:
        """Return the patches that reach a wheel through the copy."""
        reach = Reach(checkout.root)
        return [
            record
            for record, paths in self.in_checkout.items()
            if any(project.kind in {_kind_of(path), *reach.of(path)} for path in paths)
        ]

    def on_bases(
        self, bases: Mapping[Distribution, Archive | None], title: str
    ) -> dict[Distribution, tuple[OverlayFile, ...]]:
        """Return what to lay over each base. One that is None has not been downloaded."""
        projects = {project.kind: project for project in bases}

        def original(path: str) -> File | None:
            project = projects.get(kind) if (kind := _kind_of(path)) else None
            if not (project and (archive := bases[project])):
                return None
            name = installed_path(path, project)
            member = archive.members.get(project.renames.get(name, "")) or archive.members.get(name)
            return File(member.read(), bool(member.mode & 0o100)) if member else None

        records: dict[Kind | None, list[PatchRecord]] = {kind: [] for kind in projects}
        paths_made = {d.new for patch in self.patches for d in patch.diffs if d.new != d.old}
        with self._tree(title, original) as tree:
            for patch in self.patches:
                diffs = []
                for diff in patch.diffs:
                    kind = _kind_of(diff.path)
                    assert kind is not None
                    if kind not in projects:
                        self.warnings.append(
                            f"{patch.file.name} changes {diff.path}, and {kind.value} is not being "
                            "built, so that part has no effect."
                        )
                    elif not bases[projects[kind]]:
                        continue
                    elif _NOT_IN_EVERY_BASE.search(diff.old or "") and not (
                        paths_made & {*diff.paths} or any(map(original, diff.paths))
                    ):
                        self.notes.append(f"{patch.file.name}: {title} ships no {diff.path}.")
                    else:
                        diffs.append(diff)
                for kind in set(map(_kind_of, self._apply(tree, patch, diffs))):
                    records[kind].append(_record(patch))
        changes = {path: file for path, file in tree.changes.items() if file != original(path)}
        return {
            project: stored(
                self.context,
                {installed_path(p, project): f for p, f in changes.items() if _kind_of(p) is kind},
                records[kind],
            )
            for kind, project in projects.items()
        }

    @contextlib.contextmanager
    def _tree(self, title: str, original: Callable[[str], File | None]) -> Iterator[Tree]:
        with self.context.scratch() as scratch:
            yield Tree(self.context, scratch, title, original)

    def _apply(self, tree: Tree, patch: Patch, diffs: Sequence[FileDiff]) -> set[str]:
        changed, present = tree.apply(patch, diffs)
        if present and not changed and len(diffs) == len(patch.diffs):
            self.warnings.append(
                f"{patch.file.name} can be dropped: {tree.title} has all of it already."
            )
        elif present:
            self.warnings.append(
                f"Part of {patch.file.name} can be dropped: {tree.title} already has the change to "
                f"{_some(present)}."
            )
        return changed


def changes_in(checkout: Checkout, paths: Iterable[str]) -> Changes:
    """Return the checkout's files of the jax wheel among `paths`."""
    shipped = (path for path in paths if _kind_of(path) is JAX.kind)
    return {path: patched_copy.file_in(checkout.root, path) for path in shipped}


def stored(
    context: Context, changes: Changes, records: Sequence[PatchRecord]
) -> tuple[OverlayFile, ...]:
    """Make an overlay of changes by installed path. Its files are named by their contents."""
    files = {name: file for name, file in changes.items() if file}
    if note := PatchNote(list(records), sorted(changes.keys() - files.keys())):
        files[PatchNote.NAME] = File(note.dumps().encode())
    return tuple(
        OverlayFile(name, merging.stored(context, file.content), file.executable)
        for name, file in sorted(files.items())
    )


def _record(patch: Patch) -> PatchRecord:
    return PatchRecord(patch.file.name, patch.sha256)


def _some(paths: Iterable[str]) -> str:
    unique = list(dict.fromkeys(paths))
    return ", ".join(unique[:4]) + (f" and {len(unique) - 4} more" if len(unique) > 4 else "")
