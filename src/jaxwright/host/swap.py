"""Replaces a whole folder in one step, so that a reader sees all of the old or all of the new."""

import ctypes
import os
from pathlib import Path

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def swap_in(new: Path, final: Path) -> None:
    """Make `final` show what `new` holds. The old folder is left under a name that starts as `new`.

    Where the file system cannot exchange two names, as NFS cannot, `final` becomes a link.
    """
    if _exchange(new, final):
        return
    link = new.with_name(f"{new.name}.link")
    link.symlink_to(os.path.relpath(new, final.parent))
    if not final.is_symlink():
        final.rename(new.with_name(f"{new.name}.old"))
    link.replace(final)


def _exchange(first: Path, second: Path) -> bool:
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    arguments = _AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE
    return rename is not None and rename(*arguments) == 0
