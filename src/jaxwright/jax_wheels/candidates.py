"""Finds a prebuilt base for each wheel, and reads how the JAX checkout differs from it."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jaxwright.downloads import wheels
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.jax_wheels.bases import Base, Nightly, Released, commit_of
from jaxwright.jax_wheels.checkout.comparison import Comparison, installed_path, is_python_edit
from jaxwright.jax_wheels.checkout.git import CannotCompare, Change
from jaxwright.wheel import fatbin
from jaxwright.wheel.archive import Archive, read_wheel
from jaxwright.wheel.distributions import Distribution, Kind
from jaxwright.wheel.overlay import OverlayFile


@frozen
class Candidate:
    base: Base
    architectures: tuple[str, ...] = ()  # That it has code for. Read only if some were asked for.
    not_comparable: str = ""  # Why we cannot tell how the checkout differs from it.
    python_edits: tuple[OverlayFile, ...] = ()  # To files that it ships as its commit has them.
    other_changes: tuple[str, ...] = ()  # That can reach it.
    is_guessed: bool = False  # A dry run had to guess what it holds, rather than download it.
    jax_differs: bool = False  # Whether the checkout's jax/ differs from its commit's.


@frozen
class CandidateReader:
    context: Context
    comparison: Comparison | None
    dry_run: bool
    reuses_stale: bool  # Whether --from_source keeps a base that the checkout differs from.

    def read(self, bases: Sequence[Base], with_gpus: bool) -> dict[Distribution, Candidate]:
        return {b.project: self._read(b, with_gpus) for b in self._with_own_commits(bases)}

    def _with_own_commits(self, bases: Sequence[Base]) -> Sequence[Base]:
        """A nightly's lock has the commit of its `jax`, and the day's other wheels may differ."""
        if not (self.comparison and bases and isinstance(bases[0].origin, Nightly)):
            return bases
        commit = bases[0].commit or ""
        compiled = () if self.reuses_stale else self.comparison.to_compile(commit)
        used = [base for base in bases if base.project.kind not in compiled]
        archives: dict[Base, Archive | None] = {}

        def read(base: Base) -> None:
            archives[base] = self._archive(base)

        self.context.children.in_parallel([functools.partial(read, base) for base in used])
        own = {b: commit_of(archive, b.project) for b, archive in archives.items() if archive}
        # The PJRT wheel records none, so it is trusted only if the others agree.
        shared = commit if set(own.values()) <= {commit, None} else None
        return [replace(base, commit=own.get(base) or shared or None) for base in bases]

    def _read(self, base: Base, with_gpus: bool) -> Candidate:
        project, not_comparable = base.project, ""
        try:
            changes, jax_differs = self._changes_reaching(base)
        except CannotCompare as why:
            changes, jax_differs, not_comparable = [], False, str(why)
        paths = {change: installed_path(change.path, project) for change in changes}
        edits = [
            c for c in changes if is_python_edit(c) and paths[c].startswith(f"{project.package}/")
        ]
        stubs = [change for change in changes if change.path.endswith(".pyi")]
        is_reused = self.reuses_stale or not (not_comparable or {*changes} - {*edits, *stubs})
        # Both CUDA wheels are built for one list of GPUs, and the kernels wheel is the small one.
        with_gpus = with_gpus and project.kind is Kind.KERNELS
        is_read = with_gpus or (is_reused and bool(edits or stubs))
        if archive := self._archive(base) if is_read else None:
            edits = [change for change in edits if _ships(archive, project, paths[change], change)]
            stubs = [change for change in stubs if paths[change] not in archive.members]
        root = self.comparison.checkout.root if self.comparison else Path()
        return Candidate(
            base,
            not_comparable=not_comparable,
            architectures=fatbin.architectures_in(archive) if archive and with_gpus else (),
            python_edits=tuple(
                OverlayFile(paths[c], root / c.path, executable=False) for c in edits
            ),
            other_changes=tuple(c.path for c in changes if c not in (*edits, *stubs)),
            is_guessed=is_read and not archive,
            jax_differs=jax_differs,
        )

    def _archive(self, base: Base) -> Archive | None:
        source = base.prebuilt
        assert source is not None
        if isinstance(base.origin, Released) and not wheels.is_ready(self.context, source):
            if self.dry_run:
                return None
            wheels.prepare(self.context, source)
        return read_wheel(wheels.path_of(self.context, source))

    def _changes_reaching(self, base: Base) -> tuple[list[Change], bool]:
        if (comparison := self.comparison) is None:
            return [], False
        if base.version.base_version != str(number := comparison.checkout.version):
            raise CannotCompare(f"the checkout is {number}, not {base.version}")
        if base.commit is None:
            raise CannotCompare("its base does not say which commit it is from")
        jax_differs = any(c.path.startswith("jax/") for c in comparison.changes(base.commit))
        return comparison.reaching(base.commit, base.project.kind), jax_differs


def _ships(wheel: Archive, project: Distribution, name: str, change: Change) -> bool:
    """Whether the wheel holds the file just as it was before the change."""
    member = wheel.members.get(project.renames.get(name, "")) or wheel.members.get(name)
    return member is not None and change.was(member.read())
