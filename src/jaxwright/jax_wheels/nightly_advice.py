"""What to tell a contributor whose tree matches no nightly, before the hours of compiling start."""

import shlex

from packaging.version import Version

from jaxwright.jax_wheels.checkout.comparison import Comparison
from jaxwright.jax_wheels.nightly_search import Match

_FILES_NAMED = 5


def advice_on(comparison: Comparison, nearest: Match) -> str:
    lock, files, fork = nearest.lock, nearest.upstream_files, comparison.fork_point
    checkout, repository = comparison.checkout, comparison.git
    # A clone of URL@REF is ours, and the user's work is elsewhere.
    git = ["git"] if checkout.is_clone else ["git", "-C", str(checkout.root)]
    if files is None:
        fetch = shlex.join([*git, "fetch", repository.upstream or "origin", lock.commit])
        return (
            f"No nightly is from a commit that the checkout has. The nearest is {lock.version}. "
            f"To compare with it:\n  {fetch}"
        )
    is_behind = repository.is_ancestor(fork, lock.commit)
    more = f" and {len(files) - _FILES_NAMED} more" * (len(files) > _FILES_NAMED)
    # On a new branch, so that the one that the user is on keeps all of its commits.
    branch = f"nightly-{Version(lock.version).dev}-{(repository.head() or '')[:7]}"
    switch = shlex.join([*git, "switch", "--create", branch])
    rebase = shlex.join([*git, "rebase", "--autostash", "--onto", lock.commit, fork])
    return (
        f"The checkout {'matches no' if is_behind else 'has moved past every'} nightly. The "
        f"nearest is {lock.version}, and upstream differs from it in "
        f"{', '.join(files[:_FILES_NAMED])}{more}. To compile only your own work, which is what "
        f"follows {fork[:12]}, put that on the nightly's commit:\n  {switch} && {rebase}"
    )
