"""Finds a prebuilt base for each wheel, and reads how the JAX checkout differs from it."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jaxwright.bazel.workspace import Workspace
from jaxwright.checkout.checkout import Checkout
from jaxwright.checkout.git import CannotCompare, Change, Repository
from jaxwright.checkout.reach import Reach
from jaxwright.downloads import offline, wheels
from jaxwright.downloads.locks import Locks
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.planning import bases
from jaxwright.planning.bases import Base, Released
from jaxwright.request.request import Request
from jaxwright.wheel import fatbin
from jaxwright.wheel.archive import Archive, read_wheel
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.overlay import OverlayFile
from jaxwright.wheel.projects import Kind, Project


@dataclass(frozen=True)
class Candidate:
    base: Base
    architectures: tuple[str, ...] = ()  # That it has code for. Read only if some were asked for.
    not_comparable: str = ""  # Why we cannot tell how the checkout differs from it.
    python_edits: tuple[OverlayFile, ...] = ()  # To files that it ships as its commit has them.
    other_changes: tuple[str, ...] = ()  # That can reach it.
    is_guessed: bool = False  # A dry run had to guess what it holds, rather than download it.


@dataclass
class CandidateFinder:
    context: Context
    request: Request
    workspace: Workspace
    locks: Locks
    files: Sequence[WheelInfo]
    checkout: Checkout | None
    _changes: dict[str, list[Change]] = field(default_factory=dict)  # By commit.

    def find(
        self, projects: Sequence[Project], python: Python, with_gpus: bool
    ) -> dict[Project, Candidate]:
        request, checkout, version = self.request, self.checkout, self.request.base_version
        if not version and not any(file.project in projects for file in self.files):
            may_compile = request.from_source != ()
            if checkout and (may_compile or self.locks.find_release(checkout.version)):
                version = checkout.version
            elif request.pythons:  # The oldest one's, so that a release has one version.
                version = bases.default_version(min(request.pythons))
        found = bases.find_prebuilt(
            projects, python, request.machine, self.files, version, self.locks
        )
        return {project: self._read(base, with_gpus) for project, base in found.items()}

    def saw_change_in(self, folder: str) -> bool:
        return any(c.path.startswith(folder) for found in self._changes.values() for c in found)

    def _read(self, base: Base, with_gpus: bool) -> Candidate:
        project, not_comparable = base.project, ""
        try:
            changes = self._changes_reaching(base)
        except CannotCompare as why:
            changes, not_comparable = [], str(why)
        edits = {c: file for c in changes if (file := self._as_overlay(project, c))}
        # Both CUDA wheels are built for one list of GPUs, and the kernels wheel is the small one.
        with_gpus = with_gpus and project.kind is Kind.KERNELS
        archive = self._archive(base) if edits or with_gpus else None
        if archive:
            edits = {c: file for c, file in edits.items() if _ships(archive, project, file, c)}
        return Candidate(
            base,
            architectures=fatbin.architectures_in(archive) if archive and with_gpus else (),
            not_comparable=not_comparable,
            python_edits=tuple(edits.values()),
            other_changes=tuple(change.path for change in changes if change not in edits),
            is_guessed=bool(edits or with_gpus) and not archive,
        )

    def _archive(self, base: Base) -> Archive | None:
        source = base.prebuilt
        assert source is not None
        if isinstance(base.origin, Released) and not wheels.is_ready(self.context, source):
            if self.request.dry_run:
                return None
            wheels.prepare(self.context, source)
        return read_wheel(wheels.path_of(self.context, source))

    def _as_overlay(self, project: Project, change: Change) -> OverlayFile | None:
        assert self.checkout is not None
        installed = change.path.replace("jax_plugins/cuda", project.package, 1)
        is_python_edit = change.edited_from and installed.endswith((".py", ".pyi"))
        if is_python_edit and installed.startswith(f"{project.package}/"):
            return OverlayFile(installed, self.checkout.root / change.path, executable=False)
        return None

    def _changes_reaching(self, base: Base) -> list[Change]:
        if (checkout := self.checkout) is None:
            return []
        if base.version.base_version != str(checkout.version):
            raise CannotCompare(f"the checkout is {checkout.version}, not {base.version}")
        if base.commit is None:
            raise CannotCompare("its base does not say which commit it is from")
        if base.commit not in self._changes:
            root, request, context = checkout.root, self.request, self.context
            # Our own inputs and outputs may lie in the checkout, but are not part of JAX.
            inputs = [request.output_path, context.offline or Path(offline.DEFAULT), context.cache]
            inputs += [*request.overlays, *request.base_wheels, *request.kernels]
            inputs.append(self.workspace.lock_folder)
            inside = [path.resolve() for path in inputs if path.resolve() != root]
            self._changes[base.commit] = [
                change
                for change in Repository(context, root).changes_since(base.commit)
                if change.edited_from or not any(map((root / change.path).is_relative_to, inside))
            ]
        kind = base.project.kind
        return [c for c in self._changes[base.commit] if kind in self._reach.of(c.path)]

    @functools.cached_property
    def _reach(self) -> Reach:
        assert self.checkout is not None
        return Reach(self.checkout.root)


def _ships(wheel: Archive, project: Project, file: OverlayFile, change: Change) -> bool:
    """Whether the wheel holds the file just as it was before the change."""
    name = file.installed_path
    member = wheel.members.get(project.renames.get(name, "")) or wheel.members.get(name)
    return member is not None and change.was(member.read())
