"""`yank`, as PEP 592 describes it: installers pass a release over, unless it is pinned exactly."""

from collections.abc import Sequence

from packaging.version import Version

from jaxwright.commands.session import session
from jaxwright.errors import UsageError
from jaxwright.pipeline.request import version_of
from jaxwright.release.index import records, store
from jaxwright.release.index.records import Release
from jaxwright.request import fields
from jaxwright.request.flags import YankFlags


def yank(flags: YankFlags) -> str:
    if flags.index is None:
        raise UsageError(
            "`yank` needs the index folder, which neither --index nor the settings file names.",
            "On a hosted index, yank the release with the server's own tools.",
        )
    if flags.undo and flags.reason:
        raise UsageError("--undo and --reason contradict each other. Give one of them.")
    folder = fields.path("--index", flags.index)
    with session("yank", flags) as context:
        version = _named(records.read(folder), flags.version, folder)
        with store.opened(context, folder) as index:
            index.set_yanked(
                version, None if flags.undo else " ".join((flags.reason or "").split())
            )
        good = records.in_service(index.releases)
        done = (
            "is restored" if flags.undo else "is yanked. Its files stay, so lock files still work"
        )
        context.console.say(f"{version} {done}.")
        if good:
            context.console.say(f"Installs and upgrades now get {good[-1].version}.")
        else:
            context.console.warn("No release is left, so the constraints name the official wheels.")
        context.console.say(f"If {folder} is served from a copy, copy it there again.")
    return str(version)


def _named(releases: Sequence[Release], given: str, folder: object) -> Version:
    """The fingerprint may be left off: 0.12.1+2 names 0.12.1+2.jw0123456789."""
    wanted, versions = version_of("", given, "0.12.1+2"), {release.version for release in releases}
    found = {wanted} & versions or {
        v for v in versions if wanted.local and str(v).startswith(f"{wanted}.")
    }
    if len(found) != 1:
        listing = ", ".join(map(str, sorted(versions)[-10:])) or "none"
        raise UsageError(
            f"The index in {folder} has no release {given}.", f"Its latest are: {listing}."
        )
    return found.pop()
