"""Finds the files that compiler and linker options name by absolute path, to declare them.

Each gets a name of ours, and the option is rewritten to use it. So an edit to the file is seen, a
remote worker is sent it, and where it lies is in no action's key.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jaxwright.wheel import elf, grafting, manylinux

#: In a rewritten option: the folder that our names start from.
ROOT = "%root%"

_SEARCHED = ("-I", "-isystem", "-iquote", "-idirafter", "--include-path", "--system-include")
_INCLUDED = ("-include", "-imacros", "--include", "--pre-include")
_LIBRARY_FOLDERS = ("-L", "--library-path")
# Their paths are text, outputs, or for the loader.
_NOT_READ = re.compile(r"-[DUoR]|-+(rpath|soname|Map|sysroot|isysroot)|.*prefix-map")
_LISTS = re.compile(r"-W[alp],|(-Xcompiler|--compiler-options)=")
_PASSES_ON = ("-Xlinker", "-Xpreprocessor", "-Xassembler", "-Xcompiler", "-Wl", "-Wp", "-Wa")
_PIECE = re.compile(r"((?:-Xcompiler=|--compiler-options=)?)(@|-[\w-]+?=?|)(/.*)", re.DOTALL)


@dataclass
class OptionFiles:
    replaced: dict[str, str] = field(default_factory=dict)  # Whole options.
    search: dict[str, Path] = field(default_factory=dict)  # Include folders, by our name.
    files: dict[str, Path] = field(default_factory=dict)  # By our name.
    included: list[str] = field(default_factory=list)  # What -include names by a relative path.
    is_local: bool = False  # Whether a link must read one of `files` where it is.
    _folders: dict[Path, str] = field(default_factory=dict)

    @classmethod
    def read(cls, options: Sequence[str]) -> "OptionFiles":
        found, previous = cls(), ""
        split = {o: o.split(",") if _LISTS.match(o) else [o] for o in options}
        libraries = _library_files([piece for option in options for piece in split[option]])
        for option in options:
            pieces = []
            for piece in split[option]:
                if match := _PIECE.fullmatch(piece):
                    flag = match[2].removesuffix("=") or previous
                    name = found._declare(flag, Path(match[3]), libraries)
                    pieces.append(f"{match[1]}{match[2]}{ROOT}/{name}" if name else piece)
                else:
                    pieces.append(piece)
                    found.included += [piece] if previous in _INCLUDED else []
                if piece not in _PASSES_ON:
                    previous = (
                        piece if re.fullmatch(r"-[\w-]+", piece) and not _has_value(piece) else ""
                    )
            if pieces != split[option]:
                found.replaced[option] = ",".join(pieces)
        return found

    def _declare(self, flag: str, path: Path, libraries: Sequence[str]) -> str | None:
        """Return our name for the file or folder, unless the option is to stay as it is."""
        if _NOT_READ.match(flag):
            return None
        if flag in (*_SEARCHED, *_LIBRARY_FOLDERS):
            if not os.path.isdir(path):  # noqa: PTH112 (Path raises on long names)
                return None
            if flag in _SEARCHED:
                self.search[self._name_of(path)] = path
            for library in libraries if flag in _LIBRARY_FOLDERS else ():
                if (path / library).is_file():
                    self._add(path / library)
            return self._name_of(path)
        if not os.path.isfile(path):  # noqa: PTH113
            return None
        return self._add(path)

    def _add(self, path: Path) -> str:
        self.files[name := f"{self._name_of(path.parent)}/{path.name}"] = path
        for member in _thin_members(path):
            self.is_local |= os.path.isabs(member)  # noqa: PTH117
            beside = os.path.normpath(f"{self._name_of(path.parent)}/{member}")
            self.files[member if os.path.isabs(member) else beside] = path.parent / member  # noqa: PTH117
        for needed in needed_by(path):
            self.files[f"{self._name_of(needed.parent)}/{needed.name}"] = needed
        return name

    def _name_of(self, folder: Path) -> str:
        # Two levels deep, so that a header can include ../another.h.
        return self._folders.setdefault(folder, f".option-{len(self._folders)}/files")


def _has_value(flag: str) -> bool:
    return flag.startswith(("-D", "-U")) and len(flag) > 2


def _library_files(pieces: Sequence[str]) -> list[str]:
    """Return the names of the files that each -l could stand for."""
    joined = (f"-l{b}" if a == "-l" else b for a, b in zip(["", *pieces], pieces, strict=False))
    names = [piece[2:] for piece in joined if piece.startswith("-l")]
    return [f for n in names for f in ([n[1:]] if n[:1] == ":" else [f"lib{n}.a", f"lib{n}.so"])]


def needed_by(path: Path) -> list[Path]:
    """Return the shared libraries that would be bundled with this one."""
    try:
        is_shared = elf.describe(path) is not None
    except ValueError:  # The linker will say what is wrong with it.
        return []
    found = manylinux.libraries_needed(path, grafting.LEFT_TO_OTHERS) if is_shared else {}
    return [place for name, place in found.items() if place and grafting.is_bundled(name)]


def _thin_members(path: Path) -> list[str]:
    """A thin archive, such as Meson makes, holds only the paths of its objects."""
    with path.open("rb") as file:
        if file.read(8) != b"!<thin>\n":
            return []
        while (header := file.read(60))[48:58].strip().isdigit():
            size = int(header[48:58])
            content = file.read(size + size % 2)
            if header.startswith(b"// "):
                return os.fsdecode(content).split("/\n")[:-1]
    return []
