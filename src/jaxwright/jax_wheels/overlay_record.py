"""Remembers which base files an overlay replaced, and carries its changes to another base."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.host.files import dump_document, load_document
from jaxwright.jax_wheels import merging
from jaxwright.jax_wheels.archives import Archives
from jaxwright.jax_wheels.bases import Base
from jaxwright.jax_wheels.checkout.checkout import Checkout
from jaxwright.wheel.archive import MAX_READ_SIZE, Archive, Member
from jaxwright.wheel.distributions import Distribution
from jaxwright.wheel.overlay import OverlayFile

FILE_NAME = ".jaxwright-overlay.json"
SCHEMA = 1


class Replaced(NamedTuple):
    """The file of a base that an overlay file was written to replace."""

    base: str  # Its version.
    digest: str | None  # As a wheel's RECORD spells it. None if the base had no such file.


class _CannotFit(Exception):
    """Its text says why an overlay file cannot go onto this base."""


def read(path: Path) -> dict[str, Replaced]:
    try:
        files = load_document(path.read_bytes(), SCHEMA, path)["files"]
        return {
            name: Replaced(str(Version(fields["base"])), fields["digest"])
            for name, fields in files.items()
        }
    except FileNotFoundError:
        return {}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"{path} is damaged ({error}), so the base of this overlay is not known.",
            "Restore it. Or delete it, and build once with the --base_version that the overlay was "
            "written for.",
        ) from None


def dumps(record: Mapping[str, Replaced]) -> str:
    return dump_document(
        SCHEMA, {"files": {name: record[name]._asdict() for name in sorted(record)}}
    )


@dataclass
class OverlayFitter:
    """Afterwards, `records` has the text of each record that is to be written."""

    archives: Archives
    is_base_named: bool
    checkout: Checkout | None
    records: dict[Path, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def fit(
        self,
        folders: Iterable[Path],
        files: Sequence[OverlayFile],
        bases: Mapping[Distribution, Base],
    ) -> tuple[OverlayFile, ...]:
        """Return `files`, with a merged file for each one that was written for another base."""
        fitted, misfits = {file: file for file in files}, []
        winners = {file.installed_path: file for file in files}
        for folder in dict.fromkeys(folders):
            own = [file for file in files if file.source == folder / file.installed_path]
            record = self._completed(folder, own, bases)
            for file in own:
                replaced = record.get(file.installed_path)
                if not replaced or winners[file.installed_path] != file:
                    continue
                try:
                    fitted[file] = self._fitted(file, replaced, _base_of(file, bases))
                except _CannotFit as why:
                    misfits.append(f"  {file.source} was written for {replaced.base}: {why}.")
        if misfits:
            raise UsageError(
                "\n".join(["These overlay files cannot be carried over to this base:", *misfits]),
                "Build with the --base_version that they were written for. Or make each change "
                f"again in this base's file, and remove the file's entry from {FILE_NAME}.",
            )
        if merged := [file.installed_path for file in files if fitted[file] != file]:
            self.notes.append(
                "These overlay files were written for another base, so your changes were merged "
                f"into this base's files: {', '.join(merged)}."
            )
        return tuple(fitted[file] for file in files)

    def _completed(
        self, folder: Path, files: Sequence[OverlayFile], bases: Mapping[Distribution, Base]
    ) -> dict[str, Replaced]:
        """Return the folder's record, in which a file that is new to it is for today's base."""
        earlier = read(path := folder / FILE_NAME)
        names = (file.installed_path for file in files)
        record = {name: earlier[name] for name in names if name in earlier}
        new = {f: b for f in files if f.installed_path not in record and (b := _base_of(f, bases))}
        if not os.access(folder, os.W_OK):
            if new and not self.is_base_named:
                raise UsageError(
                    f"The overlay {folder} is read-only, and has no record of the base that "
                    f"{next(iter(new)).installed_path} was written for.",
                    "Name that base with --base_version.",
                )
            return record
        for file, base in new.items():
            if archive := self.archives.of_base(base):
                member = _member(archive, base.project, file.installed_path)
                record[file.installed_path] = Replaced(
                    base.version.public, member.digest if member else None
                )
        if new and not earlier:
            version = next(iter(new.values())).version.public
            self.notes.append(
                f"The overlay {folder} has no record of its base yet, so it is taken to be for JAX "
                f"{version}. The build writes that into {FILE_NAME} there. Commit that file too."
            )
        if record != earlier:
            self.records[path] = dumps(record)
        return record

    def _fitted(self, file: OverlayFile, replaced: Replaced, base: Base | None) -> OverlayFile:
        if base is None:  # The checkout compiles it, or the plan refuses the file.
            number = self.checkout and str(self.checkout.version)
            if number and replaced.digest and Version(replaced.base).base_version != number:
                raise _CannotFit(f"the wheel is compiled from JAX {number}")
            return file
        if base.version.public == replaced.base or not (archive := self.archives.of_base(base)):
            return file
        today = _member(archive, base.project, file.installed_path)
        if (today and today.digest) == replaced.digest:
            return file
        if today is None:
            raise _CannotFit(f"{base.version} no longer has that file")
        if max(today.size, file.source.stat().st_size) > MAX_READ_SIZE:
            raise _CannotFit(f"that file has changed in {base.version}, and is too large to merge")
        mine, theirs = file.source.read_bytes(), today.read()
        if mine == theirs:
            return file
        if replaced.digest is None:
            raise _CannotFit(f"{base.version} has a file of that name")
        if (original := self._original(file, replaced, base.project)) is None:
            self.archives.unread.append(base)
            return file
        context = self.archives.download_context
        if (merged := merging.merge(context, original, mine, theirs)) is None:
            raise _CannotFit(f"your change conflicts with the changes in {base.version}")
        return replace(file, source=merging.stored(context, merged))

    def _original(self, file: OverlayFile, replaced: Replaced, of: Distribution) -> bytes | None:
        try:
            archive = self.archives.of_release(of, Version(replaced.base))
        except JaxwrightError as error:
            raise _CannotFit(f"that base cannot be had. {error.message.rstrip('.')}") from None
        if archive is None:
            return None
        member = _member(archive, of, file.installed_path)
        if member is None or member.digest != replaced.digest:
            raise _CannotFit("the file that it replaced is not the one in that release")
        return member.read()


def _base_of(file: OverlayFile, bases: Mapping[Distribution, Base]) -> Base | None:
    owners = (base for p, base in bases.items() if file.installed_path.startswith(f"{p.package}/"))
    return next(owners, None)


def _member(archive: Archive, project: Distribution, name: str) -> Member | None:
    return archive.members.get(project.renames.get(name, "")) or archive.members.get(name)
