"""The `install` group: what is imported is what was built, and all of it loads."""

import os
import re
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from jaxwright.checks.inspection import integrity
from jaxwright.checks.inspection.installation import Package
from jaxwright.checks.inspection.integrity import Recorded
from jaxwright.checks.inspection.plugin_checks import NO_DRIVER
from jaxwright.checks.inspection.prober import Answer
from jaxwright.checks.report import CheckFailed, CheckSkipped, CheckWarned
from jaxwright.checks.smoke.context import SmokeContext
from jaxwright.errors import JaxwrightError
from jaxwright.wheel import provenance
from jaxwright.wheel.distributions import Kind

_FFI_HEADERS = ("xla/ffi/api/api.h", "xla/ffi/api/c_api.h", "xla/ffi/api/ffi.h")
#: Errors of an import that come after the library has loaded, and that a sound wheel can give.
_HARMLESS = {
    # An official module imports jaxlib by the name that it has inside Google.
    "No module named 'jax.jaxlib'": "wants jax.jaxlib, which no release of jax has",
    "does not define module export function": "is a plain library",
}
_ABSENT = re.compile(r"ModuleNotFoundError: No module named '(\w+)'$")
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
        listed = [(package.root, [*package.files]) for package in smoke.installation.of_jax]
    if not any(recorded for _, recorded in listed):
        raise CheckSkipped("No package has a RECORD to compare with.")
    if faults := [why for root, files in listed for why in integrity.faults(root, files).values()]:
        raise CheckFailed(integrity.some(faults))

    expected = {
        match[1].replace("/", "."): root / file.name
        for root, recorded in listed
        for file in recorded
        if (match := re.fullmatch(r"((?:jax_plugins/)?\w+)/__init__\.py", file.name))
    }
    for module, origin in smoke.prober.ask("loading.origins", list(expected)).items():
        if not origin or Path(origin).resolve() != expected[module].resolve():
            raise CheckFailed(f"`import {module}` leads to {origin}, not to {expected[module]}.")
    count = sum(len(recorded) for _, recorded in listed)
    return f"All {count} files have their recorded hashes, and imports lead to them."


def base(smoke: SmokeContext) -> str:
    """A wheel's RECORD lists what it has. Only its base's list can show what it has lost."""
    listings = {p: p.read(provenance.BASE_FILES_NAME) for p in _under_test(smoke)}
    faults, count = [], 0
    for package, text in ((p, text) for p, text in listings.items() if text):
        try:
            names = provenance.base_files_in(text, f"{provenance.BASE_FILES_NAME} of {package}")
        except JaxwrightError as error:
            raise CheckFailed(error.message) from None
        count += len(names)
        missing = [name for name in names if not os.path.lexists(package.root / name)]
        faults += [f"{package} lacks {name}, which its base has" for name in missing]
    if faults:
        raise CheckFailed(integrity.some(faults))
    if not count:
        raise CheckSkipped("No wheel lists the files of a base.")
    return f"All {count} files of the bases are there."


def modules(smoke: SmokeContext) -> str:
    if not (answers := _imports(smoke)["modules"]):
        raise CheckSkipped("No RECORD lists a Python module.")
    faults: dict[str, str] = {}  # One module for each cause.
    for module, answer in answers.items():
        if answer.verdict:
            faults.setdefault(answer.verdict.detail, module)
    listing = integrity.some([f"{module}: {why}" for why, module in faults.items()])
    # A module of the user's may be for those who have another package. Their own is never absent.
    own = {"jax", *(module.partition(".")[0] for module in answers)}
    required = {p.module for p in smoke.installation.cuda(Kind.JAXLIB)}
    for why, module in faults.items():
        absent = _ABSENT.search(why)
        if not absent or absent[1] in own or module.partition(".")[0] in required:
            raise CheckFailed(listing)
    if faults:
        raise CheckWarned(listing, "Require it in the wheel's metadata, unless it is optional.")
    return f"{len(answers)} Python modules import."


def extensions(smoke: SmokeContext) -> str:
    if not (answers := _imports(smoke)["extensions"]):
        raise CheckSkipped("No RECORD lists an extension module.")
    faults: dict[str, str] = {}  # One module for each cause.
    remarks = ""
    for module, answer in answers.items():
        if not answer.verdict:
            continue
        if known := [why for error, why in _HARMLESS.items() if error in answer.verdict.detail]:
            remarks += f"\n{module} loads, but {known[0]}"
        else:
            faults.setdefault(answer.verdict.detail, module)
    if faults:
        raise CheckFailed(integrity.some([f"{module}: {why}" for why, module in faults.items()]))
    count = sum(not answer.verdict for answer in answers.values())
    return f"{count} extension modules import{remarks}"


def headers(smoke: SmokeContext) -> str:
    origin = smoke.prober.ask("loading.origins", ["jaxlib"])["jaxlib"]
    if not origin:
        raise CheckFailed("jaxlib cannot be imported.")
    folder = Path(origin).parent / "include"
    if faults := header_faults(folder):
        raise CheckFailed(integrity.some(faults))
    return f"The {len(list(folder.rglob('*.h')))} FFI headers have all that they include."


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


def _under_test(smoke: SmokeContext) -> list[Package]:
    """Not a stock jax, many of whose modules are for those who have another package."""
    named = {canonicalize_name(wheel.name) for wheel in smoke.wheels}
    packages = smoke.installation.packages
    found = [*smoke.installation.of_jax, *(packages[name] for name in sorted(named))]
    return [
        package for package in dict.fromkeys(found) if package.name != "jax" or package.provenance
    ]


def _imports(smoke: SmokeContext) -> dict[str, dict[str, Answer]]:
    """What importing each module gave, for both checks, in one process."""

    def run() -> dict[str, dict[str, Answer]]:
        kinds = {"extensions": _extension_modules, "modules": _python_modules}
        wanted = [
            (kind, module)
            for kind, modules_of in kinds.items()
            for package in (_under_test(smoke) if f"install.{kind}" in smoke.selected else ())
            for module in modules_of(package)
        ]
        calls = [
            ("loading.module_of_jax" if module.startswith("jax.") else "loading.module", module)
            for _, module in wanted
        ]
        # Some of them need types that JAX's own imports define.
        answers = smoke.prober.ask_each(calls, env=NO_DRIVER, first=("loading.module", "jax"))
        found: dict[str, dict[str, Answer]] = {kind: {} for kind in kinds}
        for (kind, module), answer in zip(wanted, answers, strict=True):
            found[kind][module] = answer
        return found

    return smoke.once("imports", run)


def _python_modules(package: Package) -> list[str]:
    """Without programs, which would run, and what no import statement could name."""
    names = [file.name for file in package.files]
    names = package.provenance.get("overlay", []) if package.name == "jax" else names
    paths = [name.removesuffix(".py").split("/") for name in names if name.endswith(".py")]
    return [
        ".".join(parts).removesuffix(".__init__")
        for parts in paths
        if all(map(str.isidentifier, parts)) and parts[-1] not in ("__main__", "setup", "conftest")
    ]


def _extension_modules(package: Package) -> list[str]:
    paths = [PurePosixPath(file.name) for file in package.files if file.name.endswith(".so")]
    modules = []
    for path in paths:
        name = path.name.partition(".")[0]
        # An overlay or a plugin may bring a plain library under any name.
        is_official = package.project and package.project.kind is not Kind.PJRT
        if not is_official or str(path) in package.provenance.get("overlay", ()):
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
