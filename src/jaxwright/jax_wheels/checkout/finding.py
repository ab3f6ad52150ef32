"""Finds the checkout that `--jax_source` names, or the one that we were run in."""

import contextlib
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from jaxwright.bazel.workspace import looks_like_jax
from jaxwright.downloads import offline
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import expand_home, short_digest
from jaxwright.host.redact import redact
from jaxwright.jax_wheels.checkout.checkout import Checkout
from jaxwright.jax_wheels.checkout.git import Repository

# An @ before the path belongs to the user name.
_REMOTE = re.compile(r"(?P<url>(?:\w[\w+.-]*://[^/]*/|[\w.-]+@[\w.-]+:)[^@]*)(?:@(?P<ref>.*))?")


def split_remote(text: str) -> tuple[str, str] | None:
    """The URL and ref in `URL@REF`, or None if the text is a folder."""
    if expand_home(text).is_dir():
        return None
    folder, _, ref = text.rpartition("@")
    if match := _REMOTE.fullmatch(text):
        url, ref = match["url"], match["ref"] or "HEAD"
    elif folder and expand_home(folder).is_dir():
        url = expand_home(folder).absolute().as_uri()
    else:
        raise UsageError(f"--jax_source={text} is neither a folder nor URL@REF.")
    if not re.fullmatch(r"\w[\w./+-]*", ref):
        raise UsageError(f"{ref!r} is not a branch, tag or commit.")
    return url, ref


@contextlib.contextmanager
def opened(
    context: Context, named: str | None, rc_files: Sequence[Path], *, clone_into: Path | None
) -> Iterator[Checkout | None]:
    """Holds the checkout for one build. With no `clone_into`, as in a dry run, nothing is kept."""
    remote = split_remote(named) if named else None
    with contextlib.ExitStack() as stack:
        if remote:
            parent = clone_into or context.offline
            parent = parent or Path(stack.enter_context(tempfile.TemporaryDirectory()))
            root = parent / "sources" / short_digest(redact(remote[0]), remote[1])
        elif named:
            root = expand_home(named).resolve()
        else:
            here = Path.cwd()
            found = next(filter(looks_like_jax, (here, *here.parents)), None)
            if found is None:
                yield None
                return
            root = found

        if clone_into:
            # Our wheels are spliced from its outputs, which another build would replace.
            lock = context.cache / "sources" / f"{short_digest(str(root))}.lock"
            stack.enter_context(context.locked(lock, root))
        git = Repository(context, root)
        if remote and context.offline:
            if not root.is_dir():
                raise offline.missing(context, "@".join(remote))
        elif remote:
            with context.console.step(f"Fetching {redact('@'.join(remote))}"):
                git.check_out(*remote)
        yield replace(
            Checkout.read(root, rc_files),
            url=remote[0] if remote and not context.offline else None,
            is_clone=bool(remote),
        )
