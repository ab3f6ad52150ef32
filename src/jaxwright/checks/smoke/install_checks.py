"""The `install` group: what is imported is what was built, and all of it loads."""

import re
from pathlib import Path, PurePosixPath

from jaxwright.checks.inspection import integrity
from jaxwright.checks.inspection.installation import Package, Recorded
from jaxwright.checks.report import CheckFailed, CheckSkipped
from jaxwright.checks.smoke.context import SmokeContext
from jaxwright.wheel.projects import Kind

_FFI_HEADERS = ("xla/ffi/api/api.h", "xla/ffi/api/c_api.h", "xla/ffi/api/ffi.h")
#: Errors of an import that come after the library has loaded, and that a sound wheel can give.
_HARMLESS = {
    # An official module imports jaxlib by the name that it has inside Google.
    "No module named 'jax.jaxlib'": "wants jax.jaxlib, which no release of jax has",
    "does not define module export function": "is a plain library",
}
_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)


def files(smoke: SmokeContext) -> str:
    """Our wheels' own RECORDs if there are any, since an installer may write another."""
    if smoke.wheels:
        root = smoke.installation.packages["jax"].root
        payloads = [wheel.archive.payload().values() for wheel in smoke.wheels]
        listed = [
            (root, [Recorded(m.name, m.digest, "") for m in members if not _is_data(m.name)])
            for members in payloads
        ]
    else:
        listed = [(package.root, package.files) for package in smoke.installation.of_jax]
    if not any(recorded for _, recorded in listed):
        raise CheckSkipped("no package has a RECORD to compare with")
    if faults := [fault for root, recorded in listed for fault in integrity.faults(root, recorded)]:
        raise CheckFailed(integrity.some(faults))

    expected = {
        match[1].replace("/", "."): root / file.name
        for root, recorded in listed
        for file in recorded
        if (match := re.fullmatch(r"((?:jax_plugins/)?\w+)/__init__\.py", file.name))
    }
    for module, origin in smoke.prober.ask("loading.origins", list(expected)).items():
        if not origin or Path(origin).resolve() != expected[module].resolve():
            raise CheckFailed(f"`import {module}` leads to {origin}, not to {expected[module]}")
    count = sum(len(recorded) for _, recorded in listed)
    return f"all {count} files have their recorded hashes, and imports lead to them"


def extensions(smoke: SmokeContext) -> str:
    installation = smoke.installation
    packages = [*installation.cuda(Kind.JAXLIB), *installation.cuda(Kind.KERNELS)]
    modules = [module for package in packages for module in _extension_modules(package)]
    if not modules:
        raise CheckSkipped("no RECORD lists an extension module")
    calls = [("loading.module", module) for module in modules]
    # Some of them need types that JAX's own imports define.
    answers = smoke.prober.ask_each(calls, first=("loading.module", "jax"))
    faults: dict[str, str] = {}  # One module for each cause.
    remarks = ""
    for module, answer in zip(modules, answers, strict=True):
        if not answer.verdict:
            continue
        if known := [why for error, why in _HARMLESS.items() if error in answer.verdict.detail]:
            remarks += f"\n{module} loads, but {known[0]}"
        else:
            faults.setdefault(answer.verdict.detail, module)
    if faults:
        raise CheckFailed(integrity.some([f"{module}: {why}" for why, module in faults.items()]))
    count = sum(not answer.verdict for answer in answers)
    return f"{count} extension modules import{remarks}"


def headers(smoke: SmokeContext) -> str:
    origin = smoke.prober.ask("loading.origins", ["jaxlib"])["jaxlib"]
    if not origin:
        raise CheckFailed("jaxlib cannot be imported")
    folder = Path(origin).parent / "include"
    if faults := header_faults(folder):
        raise CheckFailed(integrity.some(faults))
    return f"the {len(list(folder.rglob('*.h')))} FFI headers have all that they include"


def header_faults(folder: Path) -> list[str]:
    faults = [f"{folder / name} is missing" for name in _FFI_HEADERS if not _has(folder / name)]
    for header in sorted(folder.rglob("*.h")):
        for name in _INCLUDE.findall(header.read_text(errors="replace")):
            if name not in _FFI_HEADERS and not (_has(folder / name) or _has(header.parent / name)):
                faults.append(f"{header} includes {name}, which is missing")
    return faults


def _has(header: Path) -> bool:
    return header.is_file() and header.stat().st_size > 0


def _is_data(name: str) -> bool:
    """Installers move these elsewhere."""
    return name.partition("/")[0].endswith(".data")


def _extension_modules(package: Package) -> list[str]:
    paths = [PurePosixPath(file.name) for file in package.files if file.name.endswith(".so")]
    modules = []
    for path in paths:
        name = path.name.partition(".")[0]
        # An overlay may bring a plain library under any name.
        if str(path) in package.provenance.get("overlay", ()):
            is_module = _mentions(package.root / path, f"PyInit_{name}".encode())
        else:
            is_module = not name.startswith("lib")
        if is_module:
            modules.append(".".join([*path.parent.parts, name]))
    return modules


def _mentions(library: Path, symbol: bytes) -> bool:
    """Dynamic symbols lie at the start of a library."""
    try:
        with library.open("rb") as file:
            return symbol in file.read(32 << 20)
    except OSError:
        return True
