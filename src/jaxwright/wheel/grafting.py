"""Puts beside a library of kernels the shared libraries that it needs, as auditwheel would.

auditwheel searches the machine. A Bazel action may read only its inputs.
"""

import fnmatch
import shutil
import subprocess
import sysconfig
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from jaxwright import cuda
from jaxwright.errors import JaxwrightError
from jaxwright.host.files import sha256_of
from jaxwright.wheel import elf, manylinux
from jaxwright.wheel.tags import ARCHITECTURE

#: Never bundled.
LEFT_TO_OTHERS = (
    *cuda.DRIVERS,
    *cuda.SONAMES,
    *cuda.OTHER_SONAMES,
    "ld-linux*",
    manylinux.SANITIZERS,
)


def graft(binary: Path, inputs: Iterable[Path], folder: Path, objcopy: str | None) -> list[Path]:
    """Return the binary, and then its libraries. Whatever has to change is a copy in `folder`.

    With `objcopy` the libraries lose their debug information.
    """
    if not _to_bundle(binary):
        return [binary]
    known: dict[str, Path] = {}
    for path in (path for path in inputs if ".so" in path.name):
        if facts := elf.describe(path):
            known |= {path.name: path, facts.soname or path.name: path}
    copies: dict[Path, Path] = {}

    def copy(original: Path, name: str) -> Path:
        if original not in copies:
            copies[original] = Path(shutil.copyfile(original, folder / name))
            if objcopy and original != binary and _facts(original).has_debug_information:
                _run(objcopy, copies[original], "--strip-debug")
            options = [] if original == binary else ["--set-soname", name]
            for needed in _to_bundle(original):
                library = known.get(PurePosixPath(needed).name)
                if library is None:
                    raise JaxwrightError(
                        f"{original.name} needs {needed}, which cannot be found to be bundled.",
                        "List it under `libraries` in kernels.toml, or in a BUILD file.",
                    )
                # Under its own name, another package's build of it could be loaded in its place.
                stem, _, ending = PurePosixPath(needed).name.partition(".")
                unique = f"{stem}-{sha256_of(library)[:8]}.{ending}"
                options += ["--replace-needed", needed, copy(library, unique).name]
            own = _facts(binary).search_path if original == binary else []
            search = ["$ORIGIN", *(entry for entry in own if entry.startswith("$ORIGIN"))]
            patchelf(copies[original], *options)
            set_search_path(copies[original], search)
        return copies[original]

    copy(binary, binary.name)
    return list(copies.values())


def is_bundled(name: str) -> bool:
    is_left = any(fnmatch.fnmatchcase(name, pattern) for pattern in LEFT_TO_OTHERS)
    return not (is_left or name in manylinux.libraries(ARCHITECTURE))


def set_search_path(file: Path, entries: Iterable[str]) -> None:
    """An RPATH, as in JAX's own libraries: LD_LIBRARY_PATH cannot shadow it."""
    rpath = ":".join(entries)
    patchelf(file, *(["--force-rpath", "--set-rpath", rpath] if rpath else ["--remove-rpath"]))


def patchelf(file: Path, *options: str) -> None:
    _run(f"{sysconfig.get_path('scripts')}/patchelf", file, *options)


def _run(program: str, file: Path, *options: str) -> None:
    result = subprocess.run([program, *options, file], capture_output=True, text=True, check=False)
    if result.returncode:
        raise JaxwrightError(f"{program} could not change {file.name}: {result.stderr.strip()}")


def _facts(path: Path) -> elf.Facts:
    facts = elf.describe(path)
    assert facts is not None
    return facts


def _to_bundle(path: Path) -> list[str]:
    return list(filter(is_bundled, _facts(path).needed))
