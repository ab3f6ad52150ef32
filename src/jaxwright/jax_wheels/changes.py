"""Reads what patches do to one set, and what its `jax` wheel is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.version import Version

from jaxwright.downloads import wheels
from jaxwright.downloads.locks import Locks
from jaxwright.errors import BadWheelError
from jaxwright.host.context import Context
from jaxwright.jax_wheels import jax_base, patching
from jaxwright.jax_wheels.bases import Base, NoBaseError, Released
from jaxwright.jax_wheels.checkout.comparison import Comparison
from jaxwright.jax_wheels.checkout.git import CannotCompare
from jaxwright.jax_wheels.patching import Patching
from jaxwright.wheel.archive import Archive, read_wheel
from jaxwright.wheel.distributions import JAX, Distribution
from jaxwright.wheel.overlay import OverlayFile


@dataclass
class ChangeReader:
    """Afterwards, `locks` has any `jax` that was pinned."""

    context: Context
    patches: Patching
    comparison: Comparison | None
    locks: Locks
    lock_folders: Sequence[Path]
    dry_run: bool
    unread: list[Base] = field(default_factory=list)  # Those that a dry run did not download.

    def jax(self, base: Base | None, version: Version, reason: str) -> Base | None:
        """`base` is the user's, if any. Return None if only the checkout has a jax that fits."""
        if base and base.version.base_version != version.base_version:
            raise BadWheelError(
                f"The bases do not match: {base.prebuilt} is {base.version}, not {version}.",
                "Use wheels of one version.",
            )
        if base is None:
            if self.comparison and not self.locks.find_release(version):
                return None
            download_context, notes = self.patches.context, self.patches.notes
            try:
                lock = jax_base.lock_with_jax(
                    download_context, version, self.locks, self.lock_folders, notes
                )
            except NoBaseError:
                if self.comparison:
                    return None
                raise
            self.locks = self.locks.including(lock, self.lock_folders[0])
            base = jax_base.released(lock)
        if self.comparison and self._checkouts_jax(self.comparison, base) is None:
            return None
        return replace(base, reason=reason)

    def overlays(
        self, projects: Sequence[Distribution], bases: Mapping[Distribution, Base]
    ) -> dict[Distribution, tuple[OverlayFile, ...]]:
        """Return what goes over each wheel. `bases` are the prebuilt ones."""
        store, comparison = self.patches.context, self.comparison
        if comparison:  # Its copy has the patches, and is compared like any checkout.
            jax = self._checkouts_jax(comparison, bases[JAX]) if JAX in bases else None
            changes = {JAX: patching.changes_in(comparison.checkout, jax or ())}
            return {
                project: patching.stored(
                    store,
                    changes.get(project, {}),
                    self.patches.on_checkout(comparison.checkout, project),
                )
                for project in dict.fromkeys([*projects, *bases])
            }
        if not self.patches.patches:
            return {}
        wanted = {project: base for project, base in bases.items() if self.patches.changes(project)}
        versions = [base.version for base in bases.values()]
        title = f"JAX {versions[0]}" if versions else "the base"
        return self.patches.on_bases({p: self._archive(base) for p, base in wanted.items()}, title)

    def _checkouts_jax(self, comparison: Comparison, base: Base) -> list[str] | None:
        """List how the checkout differs from the base, unless files alone cannot make that up."""
        try:
            paths = [change.path for change in comparison.changes(base.commit or "no commit")]
        except CannotCompare:
            return None
        return None if "jax/version.py" in paths else paths

    def _archive(self, base: Base) -> Archive | None:
        source, context = base.prebuilt, self.context
        assert source is not None
        if isinstance(base.origin, Released) and not wheels.is_ready(context, source):
            if self.dry_run and base.project != JAX:  # That one is small.
                self.unread.append(base)
                return None
            wheels.prepare(context := self.patches.context, source)
        return read_wheel(wheels.path_of(context, source))
