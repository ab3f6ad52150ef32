"""The manifest: which files in an output folder are ours, and what each is made of."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from jaxwright.errors import UsageError
from jaxwright.files import dump_document, load_document, sha256_of, write_if_changed
from jaxwright.wheel.archive import is_safe_name
from jaxwright.wheel.provenance import Provenance

FILE_NAME = "jaxwright-manifest.json"
SCHEMA = 1
NO_BASE = "none"  # The origin of a wheel that has no base.


@dataclass(frozen=True)
class Entry:
    file: str
    sha256: str
    size: int
    mtime_ns: int
    origin: str  # Of its base.
    reason: str  # What decided the origin, when there was a choice.
    contents: Provenance | None  # None unless it is a base with our layer.
    #: It is being put in place. If a build is killed here, the next knows that it is ours.
    pending: bool = False

    @property
    def is_wheel(self) -> bool:
        return self.file.endswith(".whl")

    def is_in(self, folder: Path) -> bool:
        """Whether the file of that name is still the one that we put there."""
        path = folder / self.file
        if not path.is_file() or (status := path.stat()).st_size != self.size:
            return False
        return status.st_mtime_ns == self.mtime_ns or sha256_of(path) == self.sha256


def read(folder: Path) -> list[Entry]:
    path = folder / FILE_NAME
    try:
        document = load_document(path.read_bytes(), SCHEMA, path)
        entries = [_entry(fields) for fields in (*document["wheels"], *document.get("others", ()))]
        for entry in entries:
            if not is_safe_name(entry.file) or (entry.is_wheel and "/" in entry.file):
                raise ValueError(f"{entry.file!r} is not the name of a file of ours")
    except FileNotFoundError:
        return []
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"{path} is damaged ({error}), so we cannot tell which wheels there are ours.",
            "Delete it and the wheels that you no longer need, or choose another --output_path.",
        ) from None
    return entries


def _entry(fields: dict[str, Any]) -> Entry:
    contents = fields["contents"] and Provenance.from_fields(fields["contents"])
    return Entry(**{**fields, "contents": contents})


def write(folder: Path, entries: Iterable[Entry]) -> None:
    ordered = sorted(entries, key=lambda entry: entry.file)
    document = {"wheels": [asdict(entry) for entry in ordered if entry.is_wheel]}
    if others := [asdict(entry) for entry in ordered if not entry.is_wheel]:
        document["others"] = others  # Symbol archives, and what `release` writes.
    write_if_changed(folder / FILE_NAME, dump_document(SCHEMA, document))
