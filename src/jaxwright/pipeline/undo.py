"""Remembers the files that an install replaces, so that all of them can be put back."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from jaxwright.pipeline import tree


class Undo:
    def __init__(self, root: Path, folder: Path) -> None:
        self._root, self._folder = root, folder
        #: For each wheel, where each file's earlier contents are. None for a file that is new.
        self._saved: dict[str, dict[str, Path | None]] = {}

    def __bool__(self) -> bool:
        return any(self._saved.values())

    def save(self, wheel: str, names: Iterable[str]) -> None:
        """Call it before the files change. They must be replaced or removed, never written to."""
        saved = self._saved.setdefault(wheel, {})
        for name in (name for name in names if name not in saved):
            saved[name] = None
            if (self._root / name).is_file():
                self._folder.mkdir(exist_ok=True)
                copy = saved[name] = self._folder / f"{len(self._saved)}-{len(saved)}"
                tree.link_or_copy(self._root / name, copy)

    def added(self, wheel: str, names: Iterable[str]) -> None:
        """Name files that are there now. Those that were not saved are new."""
        self._saved[wheel] = dict.fromkeys(names) | self._saved.get(wheel, {})

    def restore(self) -> None:
        for wheel, saved in self._saved.items():
            with tree.changing(self._root, wheel, dict.fromkeys(saved, ("",))):
                for name, copy in saved.items():
                    if copy:
                        tree.move_in(copy, self._root / name)
                tree.update(self._root, [], (name for name, copy in saved.items() if not copy))
        self._saved.clear()


@contextlib.contextmanager
def recording(root: Path) -> Iterator[Undo]:
    folder = root / ".jaxwright-undo"
    if os.path.lexists(folder):  # A run was killed.
        shutil.rmtree(folder)
    try:
        yield Undo(root, folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
