"""Whether the files on disk are those that the packages installed."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from jaxwright.checks.doctor.context import DoctorContext, path_entries
from jaxwright.checks.inspection import fix_commands, integrity
from jaxwright.checks.inspection.installation import Installation, Package
from jaxwright.checks.report import CheckFailed, CheckSkipped, CheckWarned
from jaxwright.wheel.projects import PROJECTS

_FOLDERS = sorted({"jax", *(project.package.partition("/")[0] for project in PROJECTS)})


def recorded(doctor: DoctorContext) -> str:
    installation = doctor.installation
    faults: dict[Package, list[str]] = {}
    counts = {True: 0, False: 0}
    for package in (*installation.of_jax, *installation.of_nvidia):
        files = package.files
        # NVIDIA's gigabytes would take too long to hash.
        by_hash = package in installation.of_jax and not _is_patched(package)
        if _is_patched(package):
            files = [file._replace(size="") for file in files]
        elif not by_hash:  # They overwrite each other's Python stubs and headers, harmlessly.
            files = [file for file in files if not file.name.endswith((".py", ".h", ".hpp"))]
        counts[by_hash] += len(files)
        if found := integrity.faults(package.root, files, by_hash=by_hash):
            faults[package] = found
    if faults:
        lines = [f"{p}{_rivals(installation, p)}:\n{integrity.some(faults[p], 3)}" for p in faults]
        raise CheckFailed(integrity.some(lines), doctor.reinstall(*faults))
    if not any(counts.values()):
        raise CheckSkipped("no package has a RECORD to compare with")
    others = f", and {counts[False]} more are in place" if counts[False] else ""
    return f"{counts[True]} files have their recorded hashes{others}"


def strays(doctor: DoctorContext) -> str:
    installation = doctor.installation
    _require_no_shadow(installation)
    found, roots = [], {package.root for package in installation.of_jax}
    for root in roots:
        neighbours = [package for package in installation.every_package if package.root == root]
        if not all(package.files for package in installation.of_jax if package.root == root):
            raise CheckSkipped("a package has no RECORD, so its files cannot be told from strays")
        on_disk = {name for folder in _FOLDERS for name in _files_under(root, folder)}
        # Our own packages come first, and then there is seldom any need to read the others.
        for package in sorted(neighbours, key=lambda package: package not in installation.of_jax):
            on_disk -= {file.name for file in package.files} if on_disk else set()
        found += [str(root / name) for name in sorted(on_disk)]
    if found:
        raise CheckWarned(
            integrity.some([f"{path} belongs to no package" for path in found]),
            shlex.join(["rm", *found]),
        )
    return "all code in JAX's folders belongs to a package, and nothing hides it"


def _require_no_shadow(installation: Installation) -> None:
    for package in installation.of_jax:
        if not any(file.name == f"{package.module}/__init__.py" for file in package.files):
            continue  # An editable install, or a namespace.
        for folder in installation.search_path:
            if folder.resolve() == package.root:
                break
            for name in (f"{package.module}/__init__.py", f"{package.module}.py"):
                if os.path.isfile(folder / name):  # noqa: PTH113
                    raise CheckWarned(
                        f"{folder / name} is imported in place of {package}", _unhide(folder, name)
                    )


def _unhide(folder: Path, name: str) -> str:
    entries = path_entries("PYTHONPATH")
    kept = [entry for entry in entries if Path(entry).resolve() != folder.resolve()]
    if kept != entries:
        return fix_commands.setting("PYTHONPATH", os.pathsep.join(kept))
    hider = str(folder / name.partition("/")[0])
    return shlex.join(["mv", hider, f"{hider}.old"])


def _files_under(root: Path, folder: str) -> Iterator[str]:
    """Those that Python or the loader could run."""
    for parent, _, names in os.walk(root / folder):
        relative = Path(parent).relative_to(root)
        yield from (f"{relative}/{n}" for n in names if n.endswith((".py", ".so")) or ".so." in n)


def _is_patched(package: Package) -> bool:
    """conda and Nix edit files after RECORD is written."""
    return package.installer == "conda" or package.root.is_relative_to("/nix/store")


def _rivals(installation: Installation, package: Package) -> str:
    ours = {file.name for file in package.files if ".so" in file.name}
    rivals = [
        str(other)
        for other in (*installation.of_jax, *installation.of_nvidia)
        if other != package and ours & {file.name for file in other.files}
    ]
    return f", whose libraries {' and '.join(rivals)} also installs" if rivals else ""
