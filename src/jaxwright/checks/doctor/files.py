"""Whether the files on disk are those that the packages installed."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from jaxwright.checks.doctor.context import DoctorContext
from jaxwright.checks.inspection import conda, integrity
from jaxwright.checks.inspection.findings import Finding, Reinstall, SetAside
from jaxwright.checks.inspection.installation import Installation, Package
from jaxwright.checks.inspection.installers import tool_of
from jaxwright.checks.inspection.integrity import ANY_CONTENT, Recorded
from jaxwright.checks.report import CheckSkipped
from jaxwright.wheel.distributions import DISTRIBUTIONS

_FOLDERS = sorted({"jax", *(project.package.partition("/")[0] for project in DISTRIBUTIONS)})


def recorded(doctor: DoctorContext) -> str:
    installation = doctor.installation
    packages = [*installation.of_jax, *installation.of_nvidia]
    if found := damage(installation, packages):
        raise found
    counts = {True: 0, False: 0}
    for package in packages:
        files, by_hash = _comparable(package)
        counts[by_hash] += len(files)
    if not any(counts.values()):
        raise CheckSkipped("No package has a RECORD to compare with.")
    others = f", and {counts[False]} more are in place" if counts[False] else ""
    return f"{counts[True]} files have their recorded hashes{others}."


def damage(
    installation: Installation, packages: Sequence[Package], *, every_hash: bool = False
) -> Finding | None:
    lines, steps = [], []
    for package in packages:
        files, by_hash = _comparable(package)
        if faults := integrity.faults(package.root, files, by_hash=by_hash or every_hash):
            listing = integrity.some(list(faults.values()), 3)
            lines.append(f"{package}{_rivals(installation, package)}:\n{listing}")
            steps.append(Reinstall(package, tuple(f for f in faults if os.access(f, os.R_OK))))
    return Finding(integrity.some(lines), *steps) if lines else None


def strays(doctor: DoctorContext) -> str:
    installation, found = doctor.installation, list(doctor.shadows)
    for root, names in unowned(installation).items():
        # conda may write over pip's package and leave its RECORD, which then says whose they were.
        listed = {f.name for p in installation.of_jax if p.root == root for f in p.record}
        if left := [name for name in names if name in listed]:
            detail = f"{len(left)} files remain from an install by pip, such as {root / left[0]}."
            found.append(Finding(detail, *set_aside(installation, root, left), is_failure=False))
        if lines := [f"{root / n} belongs to no package." for n in names if n not in listed]:
            advice = "Move such a file away, unless you put it there yourself."
            found.append(Finding(f"{integrity.some(lines)}\n{advice}", is_failure=False))
    if found:
        raise Finding(
            "\n".join(finding.detail for finding in found),
            *(step for finding in found for step in finding.steps),
            is_failure=any(finding.status == "fail" for finding in found),
        )
    if not all(package.files for package in installation.of_jax):
        raise CheckSkipped("A package has no RECORD, so its files cannot be told from strays.")
    return "All code in JAX's folders belongs to a package, and nothing hides it."


def unowned(installation: Installation) -> dict[Path, list[str]]:
    """The code in JAX's folders that no package lists. Where one keeps no list, nobody can tell."""
    found = {}
    for root in dict.fromkeys(package.root for package in installation.of_jax):
        names = {package.name for package in installation.of_jax} | {"jax", "jaxlib"}
        neighbours = [package for package in installation.every_package if package.root == root]
        if not all(package.files for package in neighbours if package.name in names):
            continue
        on_disk = {name for folder in _FOLDERS for name in _code_under(root, folder)}
        # JAX's packages come first, and then there is seldom any need to read the others.
        for package in sorted(neighbours, key=lambda package: package.name not in names):
            on_disk -= {file.name for file in package.files} if on_disk else set()
        found[root] = sorted(on_disk - conda.owned_among(root, on_disk))
    return found


def set_aside(installation: Installation, root: Path, names: Sequence[str]) -> list[SetAside]:
    """For the files of an earlier install. A folder that holds nothing else goes whole."""
    if not all(tool_of(installation, p) for p in installation.of_jax if p.root == root):
        return []
    kept, chosen = _owned_paths(installation, root), set()
    for path in map(PurePosixPath, names):
        if path.parts[0] != ".." and not path.is_absolute() and os.path.lexists(root / path):
            outermost_first = [*map(str, reversed(path.parents[:-1])), str(path)]
            chosen.add(next((name for name in outermost_first if name not in kept), ""))
    chosen = {name for name in chosen if name and "__pycache__" not in name}
    chosen -= conda.owned_among(root, chosen)
    return [SetAside(root, tuple(sorted(chosen)))] if chosen else []


def holds_nothing_owned(installation: Installation, root: Path, name: str) -> bool:
    return name not in _owned_paths(installation, root)


def _owned_paths(installation: Installation, root: Path) -> set[str]:
    """The files of the packages in use, and their folders."""
    packages = [package for package in installation.packages.values() if package.root == root]
    paths = {file.name for package in packages for file in package.files}
    paths |= {name for p in packages if not p.files for name in (p.module, p.info.name)}
    folders = {name.rpartition("/")[0] for name in paths}
    return paths | folders | {str(up) for name in folders for up in PurePosixPath(name).parents}


def _comparable(package: Package) -> tuple[Sequence[Recorded], bool]:
    """The files to compare, and whether by hash."""
    if not package.conda and (package.installer == "conda" or "/nix/store/" in str(package.root)):
        # They edit files after RECORD is written.
        return [Recorded(f.name, f.digest and ANY_CONTENT, "") for f in package.files], False
    if package.name.startswith("nvidia-"):
        # Their gigabytes would take too long, and they overwrite each other's stubs, harmlessly.
        return [f for f in package.files if not f.name.endswith((".py", ".h", ".hpp"))], False
    return package.files, True


def _code_under(root: Path, folder: str) -> Iterator[str]:
    """The files that Python or the loader could run."""
    for parent, _, names in os.walk(root / folder):
        relative = Path(parent).relative_to(root)
        yield from (f"{relative}/{n}" for n in names if n.endswith((".py", ".so")) or ".so." in n)


def _rivals(installation: Installation, package: Package) -> str:
    rivals = [
        str(other)
        for other in (*installation.of_jax, *installation.of_nvidia)
        if other != package and not package.conda and package.libraries & other.libraries
    ]
    return f", whose libraries {' and '.join(rivals)} also installs" if rivals else ""
