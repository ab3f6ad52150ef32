"""The ELF format: what a native file needs from the machine that loads it."""

import fnmatch
import struct
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from jaxwright.errors import UsageError

X86_64, AARCH64 = "x86_64", "aarch64"

_MACHINES = {X86_64: "EM_X86_64", AARCH64: "EM_AARCH64"}
_SYMBOL = struct.Struct("<IxBH16x")  # Name, visibility, section.


def platform_needed(path: Path, name: str, machine: str = X86_64) -> str | None:
    """The loosest platform tag that the file's symbol versions allow; None if it sets no limit."""
    with path.open("rb") as file:
        if file.read(4) != b"\x7fELF":
            return None
        # Imported late: they take longer to load than a Python-only overlay takes to pack.
        from auditwheel.architecture import Architecture
        from auditwheel.elfutils import elf_find_versioned_symbols
        from auditwheel.libc import Libc
        from auditwheel.policy import WheelPolicies
        from elftools.common.exceptions import ELFError
        from elftools.elf.elffile import ELFFile

        needed = defaultdict(set)
        try:
            elf = ELFFile(file)
            if elf["e_machine"] == "EM_CUDA":
                return None
            if elf["e_machine"] != _MACHINES.get(machine):
                raise UsageError(f"{name} is built for {elf.get_machine_arch()}, not {machine}.")
            for library, version in elf_find_versioned_symbols(elf):
                needed[library].add(version)
        except ELFError as error:
            raise UsageError(f"{name} is a damaged or truncated ELF file: {error}.") from None
    policies = WheelPolicies(libc=Libc.GLIBC, arch=Architecture(machine))
    return str(policies.versioned_symbols_policy(needed).name)


def defined_symbols(path: Path) -> dict[str, bool]:
    """Those of an x86-64 object file, local ones too, and whether each could be exported."""
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as file:
        elf = ELFFile(file)
        found = {}
        for table in elf.iter_sections("SHT_SYMTAB"):
            # Unpacked here: pyelftools takes a second for the symbols of one templated source.
            names = elf.get_section(table["sh_link"]).data()
            for start, visibility, section in _SYMBOL.iter_unpack(table.data()):
                if section:
                    name = names[start : names.index(0, start)].decode(errors="replace")
                    found[name] = visibility & 3 == 0
    return found


def exports(path: Path, symbol: str) -> bool:
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    with path.open("rb") as file:
        return any(
            found["st_shndx"] != "SHN_UNDEF"
            for table in ELFFile(file).iter_sections("SHT_DYNSYM")
            if isinstance(table, SymbolTableSection)
            for found in table.get_symbol_by_name(symbol) or ()
        )


def libraries_needed(path: Path, opaque: Sequence[str] = ()) -> dict[str, Path | None]:
    """Those that manylinux does not promise, and where each is found on this machine.

    What a library that matches a pattern in `opaque` needs in turn is its own affair.
    """
    from auditwheel.architecture import Architecture
    from auditwheel.lddtree import ldd
    from auditwheel.libc import Libc
    from auditwheel.policy import WheelPolicies

    policies = WheelPolicies(libc=Libc.GLIBC, arch=Architecture(X86_64))
    promised = {name for policy in policies for name in policy.whitelist}
    tree = ldd(path.resolve())
    found: dict[str, Path | None] = {}
    waiting = list(tree.needed)
    while waiting:
        name = waiting.pop()
        if name not in found and name not in promised and not name.startswith("ld-linux"):
            library = tree.libraries.get(name)
            found[name] = library.realpath if library else None
            if library and not any(fnmatch.fnmatchcase(name, pattern) for pattern in opaque):
                waiting += library.needed
    return dict(sorted(found.items()))
