"""Downloaded packages, kept between searches, within a limit on disk use.

uv cannot remove one version of a package from its cache. So each large package gets a cache of its
own, a shelf, and the shelf that was used longest ago is removed first.
"""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from jaxwright.bisect.builds import is_native
from jaxwright.frozen import frozen
from jaxwright.host.cache import BISECT
from jaxwright.host.context import Context
from jaxwright.host.files import dump_document, load_document, short_digest, write_if_changed

SCHEMA = 1
SMALL = "small"  # The shelf of all other packages, and of the index's pages.
_RECORD = "jaxwright-shelf.json"


def folder_in(context: Context) -> Path:
    return context.cache / BISECT


def shelf_for(package: str, version: str) -> str:
    if is_native(package):
        return f"jaxlib-{version}"
    is_large = package in ("numpy", "scipy") or package.startswith("nvidia-")
    return f"{package}-{version}" if is_large else SMALL


@frozen
class Store:
    context: Context
    limit: float  # In bytes.

    @contextlib.contextmanager
    def shelf(self, name: str) -> Iterator[Path]:
        """Yield the shelf's folder, and record its size afterwards."""
        with self._locked():
            folder = self._folder(name)
            write_if_changed(record := folder / _RECORD, dump_document(SCHEMA, {"size": None}))
            yield folder
            write_if_changed(record, dump_document(SCHEMA, {"size": _size_of(folder)}))

    def make_room(self, keep: Collection[str], shelves: Collection[str]) -> set[str]:
        """Remove shelves until the rest are within the limit. Return which of `shelves` went."""
        with self._locked():
            records = folder_in(self.context).glob(f"*/{_RECORD}")
            oldest_first = sorted(records, key=lambda record: record.stat().st_mtime_ns)
            sizes = {record.parent: _recorded_size(record) for record in oldest_first}
            kept = {self._folder(name) for name in keep}
            for folder in [folder for folder in sizes if folder not in kept]:
                if sum(sizes.values()) > self.limit:
                    shutil.rmtree(folder)
                    del sizes[folder]
        return {name for name in shelves if self._folder(name) not in sizes}

    def _folder(self, name: str) -> Path:
        return folder_in(self.context) / f"packages-{short_digest(name)}"

    def _locked(self) -> contextlib.AbstractContextManager[None]:
        return self.context.locked(folder_in(self.context) / "lock", "bisect's packages")


def _recorded_size(record: Path) -> int:
    """A run that was interrupted has recorded none."""
    with contextlib.suppress(KeyError, TypeError, ValueError):
        return int(load_document(record.read_bytes(), SCHEMA, record)["size"])
    return _size_of(record.parent)


def _size_of(folder: Path) -> int:
    walk = os.walk(folder)
    return sum(os.lstat(f"{parent}/{name}").st_size for parent, _, names in walk for name in names)
