"""What the manylinux tags promise, as auditwheel has it. That is slow to import, so it is late."""

import fnmatch
import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jaxwright.errors import UsageError
from jaxwright.wheel import elf
from jaxwright.wheel.tags import ARCHITECTURE

if TYPE_CHECKING:
    from auditwheel.policy import WheelPolicies

#: Their runtimes have to be preloaded, so no wheel can bring them.
SANITIZERS = "lib*san.so*"


def tag_for(versions: Iterable[str], machine: str) -> str:
    """The loosest tag that has these symbol versions, such as GLIBC_2.27."""
    return str(_policies(machine).versioned_symbols_policy({"": set(versions)}).name)


def libraries(machine: str) -> set[str]:
    return {name for policy in _policies(machine) for name in policy.whitelist}


def platform_needed(path: Path, name: str, machine: str = ARCHITECTURE) -> str | None:
    """The loosest tag that the file allows; None if it is no native code for a CPU."""
    try:
        facts = elf.describe(path)
    except ValueError as error:
        raise UsageError(f"{name} is a damaged or truncated ELF file: {error}.") from None
    if facts and facts.machine != machine:
        raise UsageError(f"{name} is built for Linux on {facts.machine}, not for {machine}.")
    if facts and any(fnmatch.fnmatchcase(library, SANITIZERS) for library in facts.needed):
        return f"linux_{machine}"
    return tag_for(facts.versions, machine) if facts else None


def libraries_needed(path: Path, opaque: Sequence[str] = ()) -> dict[str, Path | None]:
    """Those that manylinux does not promise, and where each is found on this machine.

    What a library that matches a pattern in `opaque` needs in turn is its own affair.
    """
    from auditwheel.lddtree import ldd

    tree, promised = ldd(path.resolve()), libraries(ARCHITECTURE)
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


@functools.cache
def _policies(machine: str) -> "WheelPolicies":
    from auditwheel.architecture import Architecture
    from auditwheel.libc import Libc
    from auditwheel.policy import WheelPolicies

    return WheelPolicies(libc=Libc.GLIBC, arch=Architecture(machine))
