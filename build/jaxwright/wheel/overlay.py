"""An overlay in packed form: compressed and measured once, however often it is spliced."""

import json
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from jaxwright.wheel import elf
from jaxwright.wheel.archive import Member, read_wheel, write_wheel

_DIST_INFO = "overlay-0.dist-info"
_NEEDS = "platforms_needed.json"


@dataclass(frozen=True)
class OverlayFile:
    installed_path: str
    source: Path
    executable: bool


@dataclass(frozen=True)
class PackedOverlay:
    members: dict[str, Member]
    platforms_needed: list[str]

    @classmethod
    def read(cls, path: Path) -> "PackedOverlay":
        archive = read_wheel(path)
        return cls(archive.payload(), json.loads(archive.required_info(_NEEDS).read()))


def pack(files: Iterable[OverlayFile], output: Path) -> None:
    members, needs = [], set()
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        for file in files:
            if needed := elf.platform_needed(file.source, f"The overlay's {file.installed_path}"):
                needs.add(needed)
            mode = 0o755 if file.executable else 0o644
            spool = Path(scratch, "spool")
            members.append(Member.from_file(file.installed_path, file.source, mode, spool))
        listing = json.dumps(sorted(needs)).encode()
        members.append(Member.from_bytes(f"{_DIST_INFO}/{_NEEDS}", listing))
        write_wheel(output, members, _DIST_INFO)
