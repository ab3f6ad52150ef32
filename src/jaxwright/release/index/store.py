"""The folder of an index. A release goes in by one rename, and the pages change by another."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import HashedFile, naming, sha256_of, write_if_changed
from jaxwright.host.swap import swap_in
from jaxwright.pipeline import manifest
from jaxwright.pipeline.publish import INDEX_MARKER
from jaxwright.release.index import pages, records
from jaxwright.release.index.records import PAGES, RECORD, RELEASES, ListedWheel, Release
from jaxwright.wheel.info import WheelInfo

_WORK = ".jaxwright"


def check_folder(folder: Path, output: Path) -> None:
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise UsageError(f"--index={folder} cannot be used: {existing} is not a writable folder.")
    index, output = folder.resolve(), output.resolve()
    if output == index or any(output.is_relative_to(index / n) for n in (PAGES, RELEASES, _WORK)):
        raise UsageError(
            f"The output folder is part of --index={folder}, and each build replaces its files.",
            "Choose another --output_path.",
        )
    if not (folder / INDEX_MARKER).exists():
        for name in (RELEASES,) if _earlier_output(folder) else (RELEASES, PAGES):
            if os.path.lexists(folder / name):
                raise UsageError(
                    f"{folder / name} was not made by jaxwright, and --index would write into it.",
                    "Choose another folder. The pages go in its simple/.",
                )


def releases_in(folder: Path) -> list[Release]:
    """Return those that the folder has, with one that `release` once wrote there as its output."""
    releases = records.read(folder)
    if not releases and (wheels := [entry for entry in _earlier_output(folder) if entry.is_wheel]):
        listed = tuple(ListedWheel(entry.file, entry.sha256, "", "", "") for entry in wheels)
        return [Release("", wheels[0].version.public, listed)]
    return releases


@contextlib.contextmanager
def opened(context: Context, folder: Path) -> Iterator["Index"]:
    """Hold the index, from choosing a release's number until that release is in it."""
    with context.locked(folder / _WORK / "lock", folder):
        index = Index(folder, records.read(folder))
        index.take_in_earlier_output(context)
        index.write_pages()  # A killed run may have left its release unlisted.
        yield index


@dataclass
class Index:
    folder: Path
    releases: list[Release]  # In order.

    def folder_of(self, release: Release) -> Path:
        return self.folder / RELEASES / release.folder

    def free_name(self, version: Version) -> str:
        """Wheels for another machine go beside the earlier ones of their version."""
        parts = sum(release.version == version for release in self.releases)
        return f"{version}-{parts + 1}" if parts else str(version)

    def published(self, name: str) -> HashedFile | None:
        """Return the wheel of that name, having checked that it is still what was listed."""
        for release in self.releases:
            for wheel in (wheel for wheel in release.wheels if wheel.file == name):
                path = self.folder_of(release) / name
                if not path.is_file() or sha256_of(path) != wheel.sha256:
                    raise JaxwrightError(
                        f"{path} is missing, or is not the file that was published.",
                        "Restore it from a copy of the index.",
                    )
                return HashedFile(path, wheel.sha256)
        return None

    def add(self, release: Release, files: Mapping[str, Path]) -> None:
        """`files` are its wheels and what describes them, by name."""
        final, incoming = self.folder_of(release), self.folder / _WORK / "incoming"
        if os.path.lexists(final):
            raise UsageError(f"{final} has no {RECORD}.", "Restore that, or move the folder away.")
        texts = {
            RECORD: release.dumps(),
            pages.CONSTRAINTS: pages.constraints([release], self.releases),
        }
        with _filling(incoming):
            for name, source in files.items():
                with naming(final / name):
                    shutil.copyfile(source, incoming / name)
            for wheel in release.wheels:
                metadata = WheelInfo.of(files[wheel.file]).archive.required_info("METADATA")
                write_if_changed(incoming / f"{wheel.file}.metadata", metadata.read())
            for name, text in texts.items():
                write_if_changed(incoming / name, text)
            _flush(incoming.iterdir())
            write_if_changed(self.folder / INDEX_MARKER, records.dump_marker(self.releases))
            final.parent.mkdir(exist_ok=True)
            incoming.rename(final)
        self.releases = records.in_order([*self.releases, release])
        self.write_pages()

    def set_yanked(self, version: Version, reason: str | None) -> None:
        """With no `reason`, restore the release. After a kill, the next run writes the pages."""
        self.releases = [
            replace(r, yanked=reason) if r.version == version else r for r in self.releases
        ]
        write_if_changed(self.folder / INDEX_MARKER, records.dump_marker(self.releases))
        self.write_pages()

    def write_pages(self) -> None:
        if not self.releases:
            return
        served = self.folder / PAGES
        others = [page.parent.name for page in served.glob("*/index.html")]
        files = pages.of_releases(self.releases, others)
        if not all(_holds(served / name, text) for name, text in files.items()):
            if not served.exists():
                served.unlink(missing_ok=True)  # A broken link.
                served.mkdir()
            new = self.folder / _WORK / f"pages-{os.urandom(4).hex()}"
            # What else the owner keeps there stays, and so do the dates of unchanged pages.
            shutil.copytree(served, new, symlinks=True)
            for name, text in files.items():
                write_if_changed(new / name, text)
            _flush(new / name for name in files)
            swap_in(new, served)
        for old in self.folder.glob(f"{_WORK}/pages-*"):
            if old.is_symlink():
                old.unlink()
            elif not old.samefile(served):
                shutil.rmtree(old)

    def take_in_earlier_output(self, context: Context) -> None:
        """List what `release` once wrote here without --index. Its files stay, for old locks."""
        entries = _earlier_output(self.folder)
        wheels = sorted((e for e in entries if e.is_wheel), key=lambda entry: not entry.contents)
        if not wheels or any(release.version == wheels[0].version for release in self.releases):
            return
        listed = (ListedWheel.of(HashedFile(self.folder / e.file, e.sha256), "") for e in wheels)
        base = WheelInfo.of(self.folder / wheels[0].file).base_version.public
        files = {entry.file: self.folder / entry.file for entry in entries if "/" not in entry.file}
        uploaded = records.timestamp(wheels[0].mtime_ns / 1e9)
        self.add(Release(str(wheels[0].version), base, tuple(listed), uploaded=uploaded), files)
        context.console.note(f"{wheels[0].version}, which {self.folder} held, stays in the index.")


def _earlier_output(folder: Path) -> Sequence[manifest.Entry]:
    entries = manifest.read(folder)
    is_release = any(entry.file == f"{PAGES}/index.html" for entry in entries)
    return [entry for entry in entries if is_release and entry.is_in(folder)]


@contextlib.contextmanager
def _filling(folder: Path) -> Iterator[None]:
    shutil.rmtree(folder, ignore_errors=True)  # Left by a killed run.
    folder.mkdir()
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


def _flush(paths: Iterable[Path]) -> None:
    """Or after a power cut the rename might have lasted, and the contents not."""
    for path in paths:
        with naming(path), path.open("rb") as file:
            os.fsync(file.fileno())
