"""Moves libraries' symbol tables into an archive, laid out so that gdb finds them."""

import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from jaxwright.errors import JaxwrightError
from jaxwright.frozen import frozen
from jaxwright.host.files import naming, short_digest
from jaxwright.wheel import elf
from jaxwright.wheel.archive import Archive, Member, read_wheel, write_wheel

SUFFIX = ".symbols.zip"

_DIST_INFO = "symbols-0.dist-info"


def archive_name(wheel: str) -> str:
    return wheel.removesuffix(".whl") + SUFFIX


def pack(wheel: Archive, objcopy: Path, output: Path) -> None:
    """Strips each library once, for as many splices as use it."""
    members = []
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        scratch = Path(folder)
        for member in wheel.payload().values():
            if next(member.chunks(), b"").startswith(elf.MAGIC):
                members += _split(member, objcopy, scratch)
        write_wheel(output, {member.name: member for member in members}.values(), _DIST_INFO)


@frozen
class Stripped:
    libraries: dict[str, Member]
    symbols: list[Member]

    @classmethod
    def of(cls, payload: Mapping[str, Member], packs: Iterable[Path]) -> "Stripped":
        packed = {name: m for pack in packs for name, m in read_wheel(pack).payload().items()}
        libraries, symbols = {}, []
        for name, member in payload.items() if packed else ():
            if library := packed.get(f"{_key(member)}/library"):
                libraries[name] = replace(library, name=name, mode=member.mode)
                path = PurePosixPath(name)
                place = f"{path.parent}/.debug/{path.name}.debug"
                symbols.append(replace(packed[f"{_key(member)}/symbols"], name=place))
        return cls(libraries, symbols)

    def write_symbols(self, wheel: Path, timestamp: int) -> None:
        if self.symbols:
            write_wheel(wheel.with_name(archive_name(wheel.name)), self.symbols, None, timestamp)


def _key(member: Member) -> str:
    # A stripped library holds the name of its symbol file.
    return short_digest(member.digest, PurePosixPath(member.name).name)


def _split(member: Member, objcopy: Path, scratch: Path) -> list[Member]:
    library, symbols = scratch / "library", scratch / f"{PurePosixPath(member.name).name}.debug"
    with naming(library), library.open("wb") as file:
        file.writelines(member.chunks())
    try:
        facts = elf.describe(library)
    except ValueError as error:
        raise JaxwrightError(f"{member.name} cannot be stripped: {error}.") from None
    if not (facts and facts.has_symbol_table):
        return []
    for arguments in (
        ["--only-keep-debug", str(library), str(symbols)],
        ["--strip-all", f"--add-gnu-debuglink={symbols}", str(library)],
    ):
        result = subprocess.run([objcopy, *arguments], capture_output=True, text=True, check=False)
        if result.returncode:
            raise JaxwrightError(f"{member.name} cannot be stripped: {result.stderr.strip()}")
    return [
        Member.from_file(f"{_key(member)}/{name}", path, 0o644, scratch / "spool")
        for name, path in (("library", library), ("symbols", symbols))
    ]
