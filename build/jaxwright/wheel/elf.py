"""The ELF format: what a native file needs from the machine that loads it."""

from collections import defaultdict
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.wheel.tags import ARCHITECTURE


def platform_needed(path: Path, name: str) -> str | None:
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
            if elf["e_machine"] != "EM_X86_64":
                raise UsageError(f"{name} is built for {elf.get_machine_arch()}, not x86-64.")
            for library, version in elf_find_versioned_symbols(elf):
                needed[library].add(version)
        except ELFError as error:
            raise UsageError(f"{name} is a damaged or truncated ELF file: {error}.") from None
    policies = WheelPolicies(libc=Libc.GLIBC, arch=Architecture(ARCHITECTURE))
    return str(policies.versioned_symbols_policy(needed).name)
