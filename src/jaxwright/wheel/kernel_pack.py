"""A library of kernels as the link action leaves it: compressed once for many splices."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from jaxwright.frozen import frozen
from jaxwright.wheel.archive import Member, read_wheel, write_wheel
from jaxwright.wheel.provenance import CompiledLibrary

_DIST_INFO = "kernels-0.dist-info"
_RECORD = "library.json"


@frozen
class PackedKernels:
    members: dict[str, Member]
    library: CompiledLibrary

    @property
    def bundled(self) -> list[str]:
        others = (name for name in self.members if name != self.library.path)
        return [name.rpartition("/")[2] for name in others if ".so" in name]

    @classmethod
    def read(cls, path: Path, folder: str) -> "PackedKernels":
        """The pack's files as they are installed in `folder`."""
        archive = read_wheel(path)
        members = [replace(m, name=f"{folder}/{m.name}") for m in archive.payload().values()]
        library = CompiledLibrary(**json.loads(archive.required_info(_RECORD).read()))
        return cls({m.name: m for m in members}, replace(library, path=f"{folder}/{library.path}"))


def pack(files: Sequence[Path], library: CompiledLibrary, targets: str, output: Path) -> None:
    """`files` are the library and those that it needs. `targets` is for its registration."""
    with tempfile.TemporaryDirectory() as scratch:
        members = [
            *(Member.from_file(path.name, path, 0o755, Path(scratch, "spool")) for path in files),
            Member.from_bytes("targets.json", targets.encode()),
            Member.from_bytes(f"{_DIST_INFO}/{_RECORD}", json.dumps(asdict(library)).encode()),
        ]
        write_wheel(output, members, _DIST_INFO)
