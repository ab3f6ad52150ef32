"""How a checkout differs from the commits that prebuilt wheels are from."""

import contextlib
import functools
from collections.abc import Collection, Iterable
from pathlib import Path

from jaxwright.host.context import Context
from jaxwright.jax_wheels.checkout.checkout import Checkout
from jaxwright.jax_wheels.checkout.git import CannotCompare, Change, Repository
from jaxwright.jax_wheels.checkout.reach import Reach
from jaxwright.wheel.distributions import NATIVE_KINDS, Distribution, Kind

#: Python that only the build itself runs.
OF_THE_BUILD = ("jaxlib/tools/", "jaxlib/setup.py")


class Comparison:
    def __init__(self, context: Context, checkout: Checkout, ignored: Collection[Path]) -> None:
        """`ignored` are our own inputs and outputs, which may lie in the checkout."""
        self.checkout, self.git = checkout, Repository(context, checkout.root)
        inside = (path.resolve() for path in ignored)
        self._ignored = [path for path in inside if checkout.root in path.parents]
        self._reach = Reach(checkout.root)
        self._changes: dict[str, list[Change]] = {}
        self._asked_for: set[str] = set()

    def changes(self, commit: str) -> list[Change]:
        """Raises CannotCompare."""
        if commit not in self._changes:
            self._try_to_fetch(commit)
            root = self.checkout.root
            self._changes[commit] = [
                change
                for change in self.git.changes_since(commit)
                if change.edited_from
                or not any(map((root / change.path).is_relative_to, self._ignored))
            ]
        return self._changes[commit]

    def reaching(self, commit: str, kind: Kind) -> list[Change]:
        return [change for change in self.changes(commit) if kind in self._kinds(change)]

    def to_compile(self, commit: str) -> frozenset[Kind]:
        """Return the wheels that differ in more than Python, as far as Git alone can tell."""
        try:
            return frozenset(
                kind for c in self._native(self.changes(commit)) for kind in self._kinds(c)
            )
        except CannotCompare:
            return frozenset(NATIVE_KINDS)

    def clean_head(self) -> str | None:
        """Return HEAD, if nothing that reaches a wheel differs from it."""
        head = self.git.head()
        with contextlib.suppress(CannotCompare):
            return head if head and not any(map(self._kinds, self.changes(head))) else None
        return None

    def may_descend_from(self, commit: str) -> bool:
        self._try_to_fetch(commit)
        return not commit or self.git.may_descend_from(commit)

    @functools.cached_property
    def fork_point(self) -> str:
        """The last commit that is upstream's, after which the user's own work begins."""
        return self.git.fork_point()

    def learn_upstream_has(self, commit: str) -> None:
        """A nightly's commit is upstream's, even if the remote's branches are older than it."""
        if self.git.is_ancestor(self.fork_point, commit) and self.git.is_ancestor(commit, "HEAD"):
            self.fork_point = commit

    def uncommitted_cause(self, kinds: Collection[Kind]) -> str:
        with contextlib.suppress(CannotCompare):
            for change in self._native(self.changes("HEAD")):
                if not self._kinds(change).isdisjoint(kinds):
                    return f"{change.path} changed, so no nightly would serve"
        return ""

    def upstream_files(self, commit: str, kinds: Collection[Kind]) -> list[str]:
        """List the differences between `commit` and the fork point that need a compile."""
        changes = self._native(self.git.changes_between(commit, self.fork_point))
        return [change.path for change in changes if not self._kinds(change).isdisjoint(kinds)]

    def _try_to_fetch(self, commit: str) -> None:
        """Into a clone of ours, and only once. After a failure the plan says what is missing."""
        if self.checkout.url and commit and commit not in self._asked_for:
            self._asked_for.add(commit)
            self.git.try_to_fetch(self.checkout.url, commit)

    def _kinds(self, change: Change) -> frozenset[Kind]:
        return frozenset() if change.is_stray else self._reach.of(change.path)

    def _native(self, changes: Iterable[Change]) -> list[Change]:
        shipped = ("jaxlib/", "jax_plugins/cuda/__init__.py")
        return [
            change
            for change in changes
            if not change.path.endswith(".pyi")
            and not (is_python_edit(change) and change.path.startswith(shipped))
        ]


def is_python_edit(change: Change) -> bool:
    """Whether it may be one that an overlay can carry."""
    is_of_the_build = change.path.startswith(OF_THE_BUILD)
    return (
        bool(change.edited_from) and change.path.endswith((".py", ".pyi")) and not is_of_the_build
    )


def installed_path(path: str, project: Distribution) -> str:
    if path == "jaxlib/init.py":
        return "jaxlib/__init__.py"
    return path.replace("jax_plugins/cuda", project.package, 1)
