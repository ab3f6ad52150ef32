"""How the user wants Bazel to be run, and the options that follow for our own workspace."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from jaxwright.bazel import caches
from jaxwright.bazel import options as bazel_options
from jaxwright.bazel.rcfile import RcOptions
from jaxwright.bazel.workspace import SOURCE, Workspace
from jaxwright.frozen import frozen
from jaxwright.host.context import Context


@frozen
class BazelRequest:
    path: str | None = None
    options: tuple[str, ...] = ()
    startup_options: tuple[str, ...] = ()
    remote_cache: str | None = None
    remote_executor: str | None = None

    @property
    def remote_options(self) -> list[str]:
        return caches.remote_options(self.remote_cache, self.remote_executor)

    def reachable_options(self, context: Context) -> list[str]:
        return caches.reachable_options(context, self.remote_cache, self.remote_executor)

    def named_rc(self, root: Path) -> RcOptions:
        """Read the --bazelrc files, as a Bazel that runs in `root` finds them."""
        return RcOptions.read(bazel_options.rc_files(self.startup_options, root), root)


@frozen
class WorkspaceOptions:
    given: tuple[str, ...]  # Those of the command line that our workspace takes.
    everything: tuple[str, ...]  # Those, and the options of every rc file that it reads.
    user_rc: RcOptions

    def values_of(self, *names: str) -> list[str]:
        return list(bazel_options.values_of(self.everything, *names))


@frozen
class WorkspaceRc:
    """The rc files that Bazel reads in our workspace."""

    ours: RcOptions
    users: Mapping[Path, RcOptions]  # The machine's, the workspace's and the home folder's.
    named: RcOptions  # By --bazelrc.

    @classmethod
    def read(cls, context: Context, workspace: Workspace, bazel: BazelRequest) -> "WorkspaceRc":
        system, home = bazel_options.ambient_rc_files(bazel.startup_options, context.environ)
        paths = filter(None, (system, workspace.user_rc, home))
        users = {path: RcOptions.read([path], workspace.root) for path in paths}
        ours = RcOptions.read([SOURCE / ".bazelrc"], SOURCE)
        return cls(ours, users, bazel.named_rc(workspace.root))

    @property
    def user_rc(self) -> RcOptions:
        return sum(self.users.values(), RcOptions([], [], {}))

    def with_options(self, given: Sequence[str]) -> WorkspaceOptions:
        rc = self.ours + self.user_rc + self.named
        options = [*rc.always, *given]
        if "--enable_platform_specific_config" in options:
            options.insert(0, "--config=linux")
        everything = tuple(bazel_options.expand_configs(options, rc.configs))
        return WorkspaceOptions(tuple(given), everything, self.user_rc)
