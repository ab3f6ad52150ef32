"""Runs Git on loose files: no repository around them, and no setting of the user's, counts."""

import os
import shutil
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest, write_if_changed
from jaxwright.host.process import Command, ProcessResult

_GIT = ("git", "-c", f"core.attributesFile={os.devnull}", "-c", "core.autocrlf=false")
_ALONE = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}


def git(context: Context, arguments: Command, folder: Path) -> ProcessResult:
    if not shutil.which("git", path=context.environ.get("PATH")):
        raise UsageError("Patches and merges need git, which is not on PATH.")
    return context.run([*_GIT, *arguments], cwd=folder, env={**_ALONE, "GIT_DIR": os.devnull})


def merge(context: Context, original: bytes, mine: bytes, theirs: bytes) -> bytes | None:
    """Return `theirs` with the change from `original` to `mine`, or None if the two conflict."""
    texts = {"mine": mine, "original": original, "theirs": theirs}
    if any(b"\0" in text for text in texts.values()):
        return None
    with context.scratch() as scratch:
        for name, text in texts.items():  # An editor, or a wheel for Windows, may have CRLF.
            (scratch / name).write_bytes(text.replace(b"\r\n", b"\n"))
        result = git(context, ["merge-file", "--quiet", *texts], scratch)
        return None if result.status else (scratch / "mine").read_bytes()


def stored(context: Context, content: bytes) -> Path:
    """Keep a changed file in the cache folder, under a name that its content gives."""
    path = context.cache / "patched" / short_digest(content)
    write_if_changed(path, content)
    return path
