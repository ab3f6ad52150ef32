"""Finds the checkout that `--jax_source` names, or the one that we were run in."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from jaxwright.console import Console
from jaxwright.errors import UsageError
from jaxwright.fetch import offline
from jaxwright.fetch.locks import Locks
from jaxwright.files import cache_folder, short_digest
from jaxwright.locking import exclusive
from jaxwright.redact import redact
from jaxwright.source.checkout import Checkout
from jaxwright.source.git import Repository
from jaxwright.workspace import looks_like_jax

# An @ before the path belongs to the user name.
_REMOTE = re.compile(r"(?P<url>(?:\w[\w+.-]*://[^/]*/|[\w.-]+@[\w.-]+:)[^@]*)(?:@(?P<ref>.*))?")


def split_remote(text: str) -> tuple[str, str] | None:
    """The URL and ref in `URL@REF`, or None if the text is a folder."""
    if Path(text).expanduser().is_dir():
        return None
    folder, _, ref = text.rpartition("@")
    if match := _REMOTE.fullmatch(text):
        url, ref = match["url"], match["ref"] or "HEAD"
    elif folder and Path(folder).expanduser().is_dir():
        url = Path(folder).expanduser().absolute().as_uri()
    else:
        raise UsageError(f"--jax_source={text} is neither a folder nor URL@REF.")
    if not re.fullmatch(r"\w[\w./+-]*", ref):
        raise UsageError(f"{ref!r} is not a branch, tag or commit.")
    return url, ref


@contextlib.contextmanager
def opened(
    console: Console, named: str | None, locks: Locks, *, clone_into: Path | None
) -> Iterator[Checkout | None]:
    """Holds the checkout for one build. With no `clone_into`, as in a dry run, nothing is kept."""
    remote = split_remote(named) if named else None
    with contextlib.ExitStack() as stack:
        if remote:
            parent = clone_into or offline.folder()
            parent = parent or Path(stack.enter_context(tempfile.TemporaryDirectory()))
            root = parent / "sources" / short_digest(redact(remote[0]), remote[1])
        elif named:
            root = Path(named).expanduser().resolve()
        else:
            here = Path.cwd()
            found = next(filter(looks_like_jax, (here, *here.parents)), None)
            if found is None:
                yield None
                return
            root = found

        if clone_into:
            # Our wheels are spliced from its outputs, which another build would replace.
            lock = cache_folder() / "sources" / f"{short_digest(str(root))}.lock"
            stack.enter_context(exclusive(console, lock, root))
        git = Repository(console, root)
        if remote and offline.folder():
            if not root.is_dir():
                raise offline.missing("@".join(remote))
        elif remote:
            with console.step(f"Fetching {redact('@'.join(remote))}"):
                git.check_out(*remote)
                release = locks.find_release(Checkout.of(git).version)
                if release and release.commit:
                    git.try_to_fetch(remote[0], release.commit)
        yield Checkout.of(git)
