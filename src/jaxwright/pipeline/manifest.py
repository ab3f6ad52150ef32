"""The manifest: which files in an output folder are ours, and what each is made of."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.files import dump_document, load_document, sha256_of, write_if_changed
from jaxwright.pipeline.built import BuiltWheel
from jaxwright.pipeline.plan import Origin
from jaxwright.wheel.archive import is_safe_name, read_wheel
from jaxwright.wheel.provenance import Provenance

FILE_NAME = "jaxwright-manifest.json"
SCHEMA = 1
_STALE = "STALE: "  # In the file, it begins the reason of a stale base.


@frozen
class Entry:
    file: str
    sha256: str
    size: int
    mtime_ns: int
    origin: Origin
    contents: Provenance | None  # None unless it is a base with our layer.
    #: It is being put in place. If a build is killed here, the next knows that it is ours.
    pending: bool = False

    @classmethod
    def of(cls, name: str, built: BuiltWheel, copy: Path) -> "Entry":
        """Describe a file that is about to be put in place."""
        status, sha256 = copy.stat(), built.output.sha256
        is_wheel = name.endswith(".whl")
        contents = Provenance.of(read_wheel(copy, only_info=True)) if is_wheel else None
        size, mtime = status.st_size, status.st_mtime_ns
        return cls(name, sha256, size, mtime, built.origin, contents, pending=True)

    @property
    def name(self) -> str:
        return parse_wheel_filename(self.file)[0]

    @property
    def version(self) -> Version:
        return parse_wheel_filename(self.file)[1]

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


def stored_reason(origin: Origin) -> str:
    return _STALE * origin.is_stale + origin.reason


def _entry(fields: dict[str, Any]) -> Entry:
    contents = fields["contents"] and Provenance.from_fields(fields["contents"])
    reason, commit = str(fields.pop("reason")), fields.pop("commit", None)
    origin = Origin(
        fields["origin"], reason.removeprefix(_STALE), reason.startswith(_STALE), commit
    )
    return Entry(**{**fields, "origin": origin, "contents": contents})


def _fields(entry: Entry) -> dict[str, Any]:
    return {
        **{name: getattr(entry, name) for name in ("file", "sha256", "size", "mtime_ns")},
        "origin": entry.origin.name,
        "reason": stored_reason(entry.origin),
        "contents": entry.contents and entry.contents.to_fields(),
        "pending": entry.pending,
        **({"commit": entry.origin.commit} if entry.origin.commit else {}),
    }


def write(folder: Path, entries: Iterable[Entry]) -> None:
    ordered = sorted(entries, key=lambda entry: entry.file)
    document = {"wheels": [_fields(entry) for entry in ordered if entry.is_wheel]}
    if others := [_fields(entry) for entry in ordered if not entry.is_wheel]:
        document["others"] = others  # Symbol archives, and what `release` writes.
    write_if_changed(folder / FILE_NAME, dump_document(SCHEMA, document))
