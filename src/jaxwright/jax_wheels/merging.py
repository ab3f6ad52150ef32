"""Merges a change into another version of its file, as Git does."""

import os
import shutil
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest, write_if_changed

#: With these, no setting of the user's or the machine's changes what Git does.
GIT = ("git", "-c", f"core.attributesFile={os.devnull}", "-c", "core.autocrlf=false")
ALONE = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}


def check_git(context: Context) -> None:
    if not shutil.which("git", path=context.environ.get("PATH")):
        raise UsageError("Merging a change needs git, which is not on PATH.", "Install Git.")


def merge(context: Context, original: bytes, mine: bytes, theirs: bytes) -> bytes | None:
    """Return `theirs` with the change from `original` to `mine`, or None if the two conflict."""
    texts = {"mine": mine, "original": original, "theirs": theirs}
    if any(b"\0" in text for text in texts.values()):
        return None
    check_git(context)
    with context.scratch() as scratch:
        for name, text in texts.items():  # An editor, or a wheel for Windows, may have CRLF.
            (scratch / name).write_bytes(text.replace(b"\r\n", b"\n"))
        result = context.run(
            [*GIT, "merge-file", "--quiet", *texts],
            cwd=scratch,
            env={**ALONE, "GIT_DIR": os.devnull},
        )
        return None if result.status else (scratch / "mine").read_bytes()


def stored(context: Context, content: bytes) -> Path:
    """Keep a changed file in the cache folder, under a name that its content gives."""
    path = context.cache / "patched" / short_digest(content)
    write_if_changed(path, content)
    return path
