"""A project's patches, and the settings file that lists them."""

import os
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tomlkit
from packaging.version import Version

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.files import dump_document, load_document, sha256_of, write_if_changed
from jaxwright.request.settings import PYPROJECT

SCHEMA = 1
_STATE = ".git/jaxwright.json"
_TABLES = ("release", "build")  # Beside the top, they may have the patches. The first one wins.


@frozen
class Entry:
    path: str
    sha256: str
    commit: str


@frozen
class Series:
    """What a repository of patches records of where they came from."""

    settings: str  # The file. It may not exist yet.
    settings_patches: object  # What it listed, to tell whether that has changed since.
    base_version: str
    patches: Sequence[Entry]

    @classmethod
    def read(cls, root: Path) -> "Series":
        try:
            fields = load_document((root / _STATE).read_bytes(), SCHEMA, root / _STATE)
            fields["patches"] = [Entry(**entry) for entry in fields["patches"]]
            return cls(**fields)
        except (KeyError, OSError, TypeError, ValueError):
            raise UsageError(
                f"{root} is not a folder that `patch edit` or `patch rebase` made."
            ) from None

    def write(self, root: Path) -> None:
        write_if_changed(root / _STATE, dump_document(SCHEMA, asdict(self)))

    def check_is_current(self) -> None:
        """Saving must not undo what was changed elsewhere since the repository was made."""
        paths = {Path(entry.path): entry.sha256 for entry in self.patches}
        changed = [p for p, sha256 in paths.items() if not p.is_file() or sha256_of(p) != sha256]
        if listed_in(Path(self.settings)) != self.settings_patches:
            changed.append(Path(self.settings))
        if changed:
            raise UsageError(
                f"{changed[0]} has changed since this folder was made, and saving would undo that.",
                "Run `patch edit` into a new folder, and bring your commits over with "
                "`git format-patch` and `git am`.",
            )


def listed_in(file: Path) -> list[object]:
    """Return the patches and the base that each table of the settings file names."""
    tables = _tables(file, _document(file).unwrap())
    keys = "patch", "base_version", "base-version"
    return [table[key] for table in tables for key in keys if key in table]


def updated_settings(file: Path, patches: Sequence[Path], base: Version) -> bytes:
    """Return the file with these patches and this base. Its comments and its layout stay."""
    document = _document(file)
    tables = list(_tables(file, document))
    keys = [(t, key) for t in tables for key in ("base_version", "base-version") if key in t]
    for table, key in keys or [(tables[-1], "base_version")]:
        table[key] = str(base)

    table = next((table for table in tables if "patch" in table), tables[-1])
    if not isinstance(array := table.get("patch"), list):
        table["patch"] = [array] if array else tomlkit.array().multiline(True)
    array = table["patch"]
    wanted = [Path(os.path.normpath(path)) for path in patches]

    def path_at(index: int) -> Path:
        return Path(os.path.normpath(file.parent / os.path.expanduser(array[index])))  # noqa: PTH111

    for index in reversed(range(len(array))):
        if path_at(index) not in wanted:
            del array[index]
    for index, path in enumerate(wanted):
        if index == len(array) or path_at(index) != path:
            array.insert(index, os.path.relpath(path, file.parent))
    del array[len(wanted) :]
    text = tomlkit.dumps(document)
    return (text.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in text else text).encode()


def _document(file: Path) -> tomlkit.TOMLDocument:
    try:
        return tomlkit.parse(file.read_bytes().decode("utf-8-sig") if file.exists() else "")
    except ValueError as error:
        raise UsageError(f"{file}: {error}.") from None


def _tables(file: Path, document: Mapping[str, Any]) -> Iterator[MutableMapping[str, Any]]:
    """Yield the tables that may have the patches, the strongest first, and the top last."""
    top: Any = document.get("tool", {}).get("jaxwright", {}) if file.name == PYPROJECT else document
    yield from (top[name] for name in _TABLES if isinstance(top.get(name), Mapping))
    yield top
