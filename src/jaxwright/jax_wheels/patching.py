"""Decides what each part of a patch is for, and applies it to the bases or to a checkout's copy."""

import contextlib
import functools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.version import Version

from jaxwright.errors import NeedsSourceError, UsageError
from jaxwright.host.context import Context
from jaxwright.jax_wheels import merging
from jaxwright.jax_wheels.checkout import patched_copy
from jaxwright.jax_wheels.checkout.checkout import Checkout
from jaxwright.jax_wheels.checkout.comparison import installed_path
from jaxwright.jax_wheels.checkout.reach import Reach, reaches_nothing
from jaxwright.jax_wheels.patches.applying import Changes, Elsewhere, File, Tree
from jaxwright.jax_wheels.patches.reading import FileDiff, Patch
from jaxwright.jax_wheels.patches.shipped import file_in, is_left_out, kind_of
from jaxwright.jax_wheels.request import JaxRequest
from jaxwright.wheel.archive import Archive
from jaxwright.wheel.distributions import DISTRIBUTIONS, JAX, Distribution, Kind
from jaxwright.wheel.overlay import OverlayFile
from jaxwright.wheel.provenance import PatchNote, PatchRecord

_BUILT_FROM = ("jax/", "jaxlib/", "jax_plugins/", "third_party/")
_NOT_IN_EVERY_BASE = re.compile(r"\.pyi$|/internal_test_util/")


@dataclass
class Patching:
    """Afterwards, `notes` and `warnings` have what the user should know."""

    context: Context  # In a dry run, one whose cache folder is thrown away.
    patches: list[Patch]  # Less what is left out.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    #: The paths that each patch changed in a checkout's copy.
    in_checkout: dict[PatchRecord, set[str]] = field(default_factory=dict)
    #: In a release, the wheels that must be built if a patch changes them.
    required: Collection[Kind] = ()
    _applied: set[PatchRecord] = field(default_factory=set)

    @classmethod
    def read(cls, context: Context, request: JaxRequest, checkout: Checkout | None) -> "Patching":
        patching = cls(context, [])
        if request.is_release:
            has_cuda = any(machine.has_cuda for machine in request.machines)
            patching.required = [Kind.JAXLIB, *[Kind.PJRT] * has_cuda]
        for patch in map(Patch.read, dict.fromkeys(request.patches)):
            patching._take(patch, has_checkout=bool(checkout))
        if not checkout or request.from_source is not None:
            patching._refuse_native(request, checkout)
        return patching

    @property
    def records(self) -> tuple[PatchRecord, ...]:
        """Those that changed something."""
        return tuple(record for record in map(_record, self.patches) if record in self._applied)

    def changes(self, project: Distribution) -> bool:
        paths = (path for patch in self.patches for diff in patch.diffs for path in diff.paths)
        return project.kind in map(kind_of, paths)

    def check_none_is_hidden(self, overlay: Iterable[OverlayFile]) -> None:
        touched = {
            installed_path(path, project): patch
            for patch in self.patches
            for diff in patch.diffs
            for path in diff.paths
            for project in (*DISTRIBUTIONS, JAX)
            if project.kind is kind_of(path)
        }
        for file in (file for file in overlay if file.installed_path in touched):
            raise UsageError(
                f"The overlay file {file.source} would hide what "
                f"{touched[file.installed_path].file.name} does to it.",
                "Make the change in the overlay or in the patch, not in both.",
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
            elif is_bazels or not is_left_out(diff.path):
                kept.append(diff)
            elif diff.old and kind_of(diff.old) and not diff.is_copy:  # It moves out of a wheel.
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
            what = f"{patch.file.name} has no effect: it changes no file of a wheel."
            if self.required:
                raise UsageError(what, "Check the paths in it, or take it off the list.")
            self.warnings.append(what)

    def _refuse_native(self, request: JaxRequest, checkout: Checkout | None) -> None:
        reach = Reach(checkout.root) if checkout else None
        prebuilt = set(request.kinds) - set(request.from_source or ())
        for patch in self.patches:
            native = [diff.path for diff in patch.diffs if not kind_of(diff.path)]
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

        def in_history(patch: Patch, diff: FileDiff) -> Iterator[tuple[str, bytes]]:
            command = ["git", "cat-file", "blob", diff.blobs[0]]
            if diff.blobs[0] and (content := self.context.output_of(command, cwd=root)):
                yield f"the blob {diff.blobs[0]}", content

        tree = Tree(self.context, title, lambda name: patched_copy.file_in(root, name), in_history)
        for patch in self.patches:
            self.in_checkout[_record(patch)] = self._apply(tree, patch, patch.diffs)
        _refuse_misfits(tree, "Make the patch again from this checkout.")
        with self.context.locked(copy.with_suffix(".lock"), copy):
            with self.context.console.step("Patching a copy of the checkout"):
                patched_copy.update(self.context, root, copy, tree.changes, ignored)
            found = Checkout.read(copy, rc_files)
            yield replace(found, is_clone=True, url=checkout.url, copied_from=root)

    def check_wheels_are_built(self, kinds: Collection[Kind]) -> None:
        """For a checkout, whose copy takes every change, whichever wheels are made of it."""
        for patch in self.patches:
            for diff in patch.diffs:
                if (kind := kind_of(diff.path)) and kind not in (*kinds, Kind.JAX):
                    self._lacks_wheel(patch, diff.path, kind)

    def on_checkout(self, checkout: Checkout, project: Distribution) -> list[PatchRecord]:
        """Return the patches that reach a wheel through the copy."""
        reach = Reach(checkout.root)
        return [
            record
            for record, paths in self.in_checkout.items()
            if any(project.kind in {kind_of(path), *reach.of(path)} for path in paths)
        ]

    def on_bases(
        self, bases: Mapping[Distribution, Archive | None], version: Version, elsewhere: Elsewhere
    ) -> dict[Distribution, tuple[OverlayFile, ...]]:
        """Return what to lay over each base. One that is None has not been downloaded."""
        projects, original = {p.kind: p for p in bases}, functools.partial(file_in, bases)
        tree = Tree(self.context, f"JAX {version}", original, elsewhere)
        records: dict[Kind | None, list[PatchRecord]] = {kind: [] for kind in projects}
        paths_made = {d.new for patch in self.patches for d in patch.diffs if d.new != d.old}
        for patch in self.patches:
            diffs = []
            for diff in patch.diffs:
                kind = kind_of(diff.path)
                assert kind is not None
                if kind not in projects:
                    self._lacks_wheel(patch, diff.path, kind)
                elif not bases[projects[kind]]:
                    self._applied.add(_record(patch))
                elif _NOT_IN_EVERY_BASE.search(diff.old or "") and not (
                    paths_made & {*diff.paths} or any(map(original, diff.paths))
                ):
                    self.notes.append(f"{patch.file.name}: {tree.title} ships no {diff.path}.")
                else:
                    diffs.append(diff)
            for kind in set(map(kind_of, self._apply(tree, patch, diffs))):
                records[kind].append(_record(patch))
        _refuse_misfits(
            tree,
            f"To merge them onto this release, run: jaxwright patch rebase {version.public}\n"
            "Or name the release that they were written for with --base_version.",
        )
        changes = {path: file for path, file in tree.changes.items() if file != original(path)}
        return {
            project: stored(
                self.context,
                {installed_path(p, project): f for p, f in changes.items() if kind_of(p) is kind},
                records[kind],
            )
            for kind, project in projects.items()
        }

    def _lacks_wheel(self, patch: Patch, path: str, kind: Kind) -> None:
        what = f"{patch.file.name} changes {path}, and {kind.value} is not being built"
        if kind in self.required:
            flag = "--enable_cuda" if kind is Kind.PJRT else "jaxlib to --wheels"
            raise UsageError(
                f"{what}, so the release would go out without that change.",
                f"Add {flag}, or take that part out of the patch.",
            )
        self.warnings.append(f"{what}, so that part has no effect.")

    def _apply(self, tree: Tree, patch: Patch, diffs: Sequence[FileDiff]) -> set[str]:
        outcome = tree.apply(patch, diffs)
        changed, present = outcome.changed, outcome.present
        self._applied |= {_record(patch)} if changed else set()
        if outcome.merged_from:
            self.notes.append(
                f"{patch.file.name} was written for {min(outcome.merged_from)}, and is merged onto "
                f"{tree.title}."
            )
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


def _refuse_misfits(tree: Tree, hint: str) -> None:
    if tree.misfits:
        raise UsageError("\n".join(tree.misfits), hint)


def changes_in(checkout: Checkout, paths: Iterable[str]) -> Changes:
    """Return the checkout's files of the jax wheel among `paths`."""
    shipped = (path for path in paths if kind_of(path) is JAX.kind)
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
