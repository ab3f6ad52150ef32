"""Decides for each wheel whether a prebuilt base is still right, or it has to be compiled."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from jaxwright.errors import NeedsSourceError, UsageError
from jaxwright.fetch import wheels
from jaxwright.fetch.locks import Locks
from jaxwright.files import cache_folder
from jaxwright.planning import architectures, bases
from jaxwright.planning.bases import Base, NoBaseError
from jaxwright.planning.demands import Demand
from jaxwright.redact import redact
from jaxwright.request.options import Options
from jaxwright.source.checkout import Checkout
from jaxwright.source.git import CannotCompare, Change
from jaxwright.source.reach import Reach
from jaxwright.wheel import fatbin
from jaxwright.wheel.archive import Archive, read_wheel
from jaxwright.wheel.identity import Identity
from jaxwright.wheel.kinds import CUDA_KINDS, Kind, Project
from jaxwright.wheel.overlay import OverlayFile
from jaxwright.wheel.tags import Python
from jaxwright.wheel.targets import NATIVE


@dataclass
class Origins:
    """Call `decide` once; the fields below the inputs are its results."""

    options: Options
    python: Python
    files: Sequence[Identity]
    locks: Locks
    checkout: Checkout | None

    bases: dict[Project, Base] = field(default_factory=dict)
    overlays: dict[Project, list[OverlayFile]] = field(default_factory=dict)
    #: Bases that the decision had to guess about, because they are not downloaded yet.
    unread: list[Base] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _changes: dict[str, list[Change]] = field(default_factory=dict)

    def decide(
        self, projects: Sequence[Project], demands: list[Demand], gpus: Sequence[str]
    ) -> None:
        listed = self.options.from_source
        if listed:
            everything = set(listed) == set(Kind)
            names = "all" if everything else ",".join(kind.value for kind in listed)
            demands = [*demands, Demand(f"--from_source={names}", frozenset(listed))]
        for demand in demands:
            self._compile([p for p in projects if p.kind in demand.kinds], demand)

        self._choose_prebuilt([p for p in projects if p not in self.bases])
        if lack := self._gpu_demand(gpus):
            self._compile([p for p in projects if p.kind in CUDA_KINDS], lack)
        if self.checkout:
            for base in self._prebuilt():
                self._compare(self.checkout, base)
            self._keep_one_version(self.checkout)

    def _prebuilt(self) -> list[Base]:
        return [base for base in self.bases.values() if base.source]

    def _compile(self, projects: Sequence[Project], demand: Demand) -> None:
        for project in projects:
            if self.options.target != NATIVE:
                raise UsageError(
                    f"{project.name} would have to be compiled ({demand.cause.strip(',')}), and "
                    f"there is no toolchain for {self.options.target.title} here.",
                    "Build it on such a machine, and pass that wheel in --base_wheels.",
                )
            if self.checkout is None or self.options.from_source == ():
                raise NeedsSourceError(
                    demand.cause, is_certain=demand.is_certain, has_checkout=bool(self.checkout)
                )
            if project not in self.bases or self.bases[project].source:
                self.bases[project] = Base(
                    project, self.checkout.version, None, redact(demand.cause)
                )
                self.overlays.pop(project, None)

    def _outdated(self, project: Project, reason: str) -> None:
        """The prebuilt base may not be what the checkout would build."""
        if self.options.from_source is None:
            self._compile([project], Demand(reason))
        else:
            self.bases[project] = replace(self.bases[project], reason=f"STALE: {reason}")
            self.warnings.append(
                f"{project.name} is not compiled, because of --from_source, although {reason}."
            )

    def _choose_prebuilt(self, projects: Sequence[Project]) -> None:
        version, checkout = self.options.base_version, self.checkout
        if checkout and not version and not any(file.project in projects for file in self.files):
            is_pinned = self.locks.find_release(checkout.version) is not None
            version = checkout.version if is_pinned or self.options.from_source != () else None
        oldest = self.options.oldest_python
        if oldest and not (version or any(file.project in projects for file in self.files)):
            version = bases.default_version(oldest)
        try:
            self.bases |= bases.choose(
                projects, self.python, self.options.target, self.files, version, self.locks
            )
        except NoBaseError as error:
            if checkout is None or self.options.from_source is not None:
                raise
            self._compile(projects, Demand(error.message.removesuffix(".")))

    def _gpu_demand(self, gpus: Sequence[str]) -> Demand | None:
        cuda = [base for base in self._prebuilt() if base.project.cuda_major]
        if not cuda or not gpus:
            return None
        # Both CUDA wheels are built for one list, and the kernels wheel is the small one.
        base = cuda[-1]
        archive = self._archive(base) if base.project.kind is Kind.KERNELS else None
        held = fatbin.architectures_in(archive) if archive else ()
        held = held or architectures.DEFAULT[base.project.cuda_major or 0]
        lacking = [gpu for gpu in gpus if not architectures.runs_on(held, gpu)]
        if not lacking:
            return None
        cause = f"--cuda_compute_capabilities={lacking[0]}, for which the base has no code,"
        return Demand(cause, CUDA_KINDS)

    def _compare(self, checkout: Checkout, base: Base) -> None:
        project = base.project
        try:
            if base.version.base_version != str(checkout.version):
                raise CannotCompare(f"the checkout is {checkout.version}, not {base.version}")
            if base.commit is None:
                raise CannotCompare("its base does not say which commit it is from")
            changes = self._changes_since(base.commit)
        except CannotCompare as why:
            self._outdated(project, str(why))
            return

        edits, native = [], []
        for change in changes:
            if project.kind not in self._reach.of(change.path):
                continue
            if shipped := self._shipped_unchanged(checkout, base, change):
                edits.append(shipped)
            else:
                native.append(change.path)
        self.overlays[project] = edits
        if native:
            self._outdated(project, f"{_some(native)} changed")
        else:
            names = [edit.source.relative_to(checkout.root).as_posix() for edit in edits]
            reason = f"only Python changed: {_some(names)}" if edits else "nothing in it changed"
            self.bases[project] = replace(base, reason=reason)

    def _shipped_unchanged(
        self, checkout: Checkout, base: Base, change: Change
    ) -> OverlayFile | None:
        """The overlay for an edit, if the release ships that file just as the commit has it."""
        project = base.project
        installed = change.path.replace("jax_plugins/cuda", project.package, 1)
        is_python_edit = change.edited_from and installed.endswith((".py", ".pyi"))
        if not (is_python_edit and installed.startswith(f"{project.package}/")):
            return None
        if archive := self._archive(base):
            members = archive.members
            member = members.get(project.renames.get(installed, "")) or members.get(installed)
            if member is None or not change.was(member.read()):
                return None
        return OverlayFile(installed, checkout.root / change.path, executable=False)

    def _keep_one_version(self, checkout: Checkout) -> None:
        """A compiled wheel has the checkout's bare version, and the rest of its set must too."""
        if len(self._prebuilt()) == len(self.bases):
            return
        for base in self._prebuilt():
            if base.version.public != str(checkout.version):
                reason = (
                    f"its base is {base.version}, and the compiled wheels are {checkout.version}"
                )
                if self.options.from_source is not None:
                    raise UsageError(f"{base.project.name} does not fit the set: {reason}.")
                self._compile([base.project], Demand(reason))

    def _archive(self, base: Base) -> Archive | None:
        assert base.source is not None
        if isinstance(base.source, Path) or wheels.is_ready(base.source):
            return read_wheel(wheels.path_of(base.source))
        if base not in self.unread:
            self.unread.append(base)
        return None

    @functools.cached_property
    def _reach(self) -> Reach:
        assert self.checkout is not None
        return Reach(self.checkout.root)

    def _changes_since(self, commit: str) -> list[Change]:
        assert self.checkout is not None
        if commit not in self._changes:
            root, options = self.checkout.root, self.options
            # Our own inputs and outputs may lie in the checkout, but are not part of JAX.
            ours = [options.output_path, options.offline_folder, self.locks.folder, cache_folder()]
            ours += [*options.overlays, *options.base_wheels, *options.kernels]
            inside = [path.resolve() for path in ours if path.resolve() != root]
            self._changes[commit] = [
                change
                for change in self.checkout.git.changes_since(commit)
                if change.edited_from or not any(map((root / change.path).is_relative_to, inside))
            ]
            if "jax" not in options.pass_through and any(
                change.path.startswith("jax/") for change in self._changes[commit]
            ):
                self.notes.append(
                    "The checkout's jax/ differs from the release, and is in none of these wheels. "
                    f"To use it: pip install --no-deps -e {root}"
                )
        return self._changes[commit]


def _some(paths: Sequence[str]) -> str:
    return paths[0] + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
