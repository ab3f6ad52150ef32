"""What every kind of wheel reads of this machine before it plans."""

from pathlib import Path

from jaxwright.bazel.workspace import Workspace
from jaxwright.downloads import pins
from jaxwright.downloads.locks import Locks
from jaxwright.frozen import frozen
from jaxwright.host import pythons
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.host.pythons import Interpreter


@frozen
class Local:
    workspace: Workspace
    lock_folders: tuple[Path, ...]  # Weakest first.
    locks: Locks
    tools: Interpreter  # The Python that packages the wheels.
    install_into: Interpreter | None

    @classmethod
    def read(cls, context: Context, install: str | None, tools: str | None = None) -> "Local":
        workspace = Workspace.find(context)
        folders = (*pins.folders(context), *workspace.lock_folders)
        return cls(
            workspace,
            folders,
            Locks.read(folders),
            pythons.for_packaging(context, tools),
            None if install is None else pythons.for_install(context, install),
        )

    @property
    def python(self) -> Python:
        """The Python that wheels are for, unless the request names one."""
        return (self.install_into or self.tools).python
