"""The ELF format. pyelftools is imported late: most builds meet no ELF file, and it is slow to."""

import itertools
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from jaxwright.frozen import frozen

MAGIC = b"\x7fELF"
MAX_ENTRIES = 10_000  # In a linked file's table of segments, sections, libraries or versions.

# As platform tags name them. Code for anything else, such as a GPU, is data to the loader.
_MACHINES = {
    "EM_386": "i686",
    "EM_AARCH64": "aarch64",
    "EM_ARM": "armv7l",
    "EM_LOONGARCH": "loongarch64",
    "EM_PPC64": "ppc64le",
    "EM_RISCV": "riscv64",
    "EM_S390": "s390x",
    "EM_X86_64": "x86_64",
}
_SYMBOL = struct.Struct("<IxBH16x")  # Name, visibility, section.
_EXECUTE, _TEXT_RELOCATIONS = 1, 4

T = TypeVar("T")


@frozen
class Facts:
    """Of a library or a program."""

    machine: str
    soname: str | None
    needed: list[str]
    search_path: list[str]
    versions: set[str]  # Of the symbols that it takes from other libraries.
    cpu_level: int  # 3 is x86-64-v3.
    has_symbol_table: bool
    has_debug_information: bool
    faults: list[str]  # Why a current Linux would not load it.


def describe(path: Path) -> Facts | None:
    """None for anything but a linked file for a CPU. Raises ValueError if it is damaged."""
    with path.open("rb") as file:
        if file.read(4) != MAGIC:
            return None
        from elftools.elf.elffile import ELFFile

        try:
            return _facts(ELFFile(file), path.stat().st_size)
        except Exception as error:  # pyelftools raises whatever a damaged field leads it to.
            raise ValueError(str(error)[:200] or type(error).__name__) from None


def defined_symbols(path: Path) -> dict[str, bool]:
    """Those of a 64-bit object file, local ones too, and whether each could be exported."""
    return _symbols(path, "SHT_SYMTAB")


def exported(path: Path) -> list[str]:
    return [name for name, is_visible in _symbols(path, "SHT_DYNSYM").items() if is_visible]


def _symbols(path: Path, kind: str) -> dict[str, bool]:
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as file:
        elf, found = ELFFile(file), {}
        for table in elf.iter_sections(kind):
            # Unpacked here: pyelftools takes a second for the symbols of one templated source.
            names = elf.get_section(table["sh_link"]).data()
            for start, visibility, section in _SYMBOL.iter_unpack(table.data()):
                if section:
                    name = names[start : names.index(0, start)].decode(errors="replace")
                    found[name] = visibility & 3 == 0
    return found


def _listed(entries: Iterable[T]) -> list[T]:
    found = list(itertools.islice(entries, MAX_ENTRIES + 1))
    if len(found) > MAX_ENTRIES:
        raise ValueError(f"one of its tables has more than {MAX_ENTRIES} entries")
    return found


def _facts(elf: Any, size: int) -> Facts | None:
    if elf["e_machine"] not in _MACHINES or elf["e_type"] not in ("ET_DYN", "ET_EXEC"):
        return None
    sections, segments = _listed(elf.iter_sections()), _listed(elf.iter_segments())
    if any(s["p_offset"] + s["p_filesz"] > size for s in segments if s["p_filesz"]):
        raise ValueError("a segment reaches past its end")
    dynamic = [s for s in segments if s["p_type"] == "PT_DYNAMIC" and s["p_filesz"]]
    tags = _listed(tag for segment in dynamic for tag in segment.iter_tags())

    def texts(kind: str) -> list[str]:
        return [getattr(tag, kind) for tag in tags if tag["d_tag"] == f"DT_{kind.upper()}"]

    versions = _listed(
        version.name
        for section in sections
        if section["sh_type"] == "SHT_GNU_verneed"
        for _, of_library in _listed(section.iter_versions())
        for version in of_library
    )
    machine = _MACHINES[elf["e_machine"]]
    return Facts(
        machine="ppc64" if machine == "ppc64le" and not elf.little_endian else machine,
        soname=next(iter(texts("soname")), None),
        needed=texts("needed"),
        search_path=[
            f for text in texts("runpath") or texts("rpath") if text for f in text.split(":")
        ],
        versions=set(versions),
        cpu_level=max(_cpu_levels(sections), default=1),
        has_symbol_table=any(section["sh_type"] == "SHT_SYMTAB" for section in sections),
        has_debug_information=any(section.name == ".debug_info" for section in sections),
        faults=list(_faults(machine, segments, tags)) if tags else [],
    )


def _cpu_levels(sections: list[Any]) -> Iterator[int]:
    for section in (section for section in sections if section.name == ".note.gnu.property"):
        for note in _listed(section.iter_notes()):
            for found in note["n_desc"] if note["n_type"] == "NT_GNU_PROPERTY_TYPE_0" else ():
                if found["pr_type"] == "GNU_PROPERTY_X86_ISA_1_NEEDED":
                    yield int(found["pr_data"]).bit_length()


def _faults(machine: str, segments: list[Any], tags: list[Any]) -> Iterator[str]:
    is_library = not any(segment["p_type"] == "PT_INTERP" for segment in segments)
    stacks = [segment["p_flags"] for segment in segments if segment["p_type"] == "PT_GNU_STACK"]
    # On x86, saying nothing asks for an executable stack.
    if is_library and (stacks[0] & _EXECUTE if stacks else machine in ("x86_64", "i686")):
        yield "asks for an executable stack, which glibc refuses from 2.41 on (-z noexecstack)"
    if any(
        tag["d_tag"] == "DT_TEXTREL"
        or (tag["d_tag"] == "DT_FLAGS" and tag["d_val"] & _TEXT_RELOCATIONS)
        for tag in tags
    ):
        yield "has text relocations, which SELinux and musl refuse (-fPIC)"
    shifts = [s["p_vaddr"] - s["p_offset"] for s in segments if s["p_type"] == "PT_LOAD"]
    if any(shift % 4096 for shift in shifts):
        yield "has a segment that is not aligned to a page, as strip can leave one after patchelf"
    elif machine == "aarch64" and any(shift % 65536 for shift in shifts):
        # The emulator has small pages, so only this check can tell.
        yield "does not load on Arm machines with 64 KiB pages (-z max-page-size=65536)"
