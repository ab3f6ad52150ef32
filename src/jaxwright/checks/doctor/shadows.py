"""What hides JAX's packages: the working folder, an entry of PYTHONPATH, or the user site."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from jaxwright.checks.doctor.session import NO_USER_SITE, NO_WORKING_FOLDER
from jaxwright.checks.inspection.findings import (
    DropEntry,
    Finding,
    SetAside,
    VariableStep,
    entries_of,
)
from jaxwright.checks.inspection.installation import Installation, Package
from jaxwright.frozen import frozen


@frozen
class Shadows:
    findings: list[Finding]
    installation: Installation  # As it is once they are gone.
    script: Path | None  # A lone file in the working folder that has a package's name.


def find(
    installation: Installation,
    environ: Mapping[str, str],
    count_faults: Callable[[Installation], int],
) -> Shadows:
    """A folder is to blame if the packages fit no worse without it. Otherwise it is meant."""
    findings = []
    for folder, step, what in _added_folders(installation, environ):
        rest = replace(
            installation, search_path=[f for f in installation.search_path if f != folder]
        )
        if "jax" not in rest.packages or folder == Path.cwd():
            continue
        order = list(installation.search_path).index
        hidden = [p for p in _importable(rest) if order(p.root) > order(folder)]
        lines = [f"{file} is imported in place of {p}." for file, p in _hiders(folder, hidden)]
        gain = count_faults(installation) - count_faults(rest)
        if gain > 0 or (lines and gain == 0):
            held = ", ".join(str(p) for p in _importable(installation) if p.root == folder)
            lines.insert(0, f"{what} holds {held}." if held else f"{what} is searched first.")
            findings.append(Finding("\n".join(lines), step, is_failure=gain > 0))
            installation = rest

    is_searched = not environ.get(NO_WORKING_FOLDER.variable)
    others = [p for p in _importable(installation) if is_searched and p.root != Path.cwd()]
    hiders = dict(_hiders(Path.cwd(), others))
    script = next((file for file in hiders if file.name != "__init__.py"), None)
    if hiders:
        lines = [f"{file} is imported in place of {package}." for file, package in hiders.items()]
        advice, steps = way_out(hiders)
        findings.append(Finding("\n".join([*lines, *advice]), *steps, is_failure=bool(script)))
    return Shadows(findings, installation, script)


def module_in(folder: Path, name: str) -> Path | None:
    files = (folder / name / "__init__.py", folder / f"{name}.py")
    return next(filter(os.path.isfile, files), None)


def way_out(files: Iterable[Path]) -> tuple[list[str], list[SetAside]]:
    """Advice and steps for modules of the working folder. A project's packages keep their names."""
    here = Path.cwd()
    names = sorted({file.relative_to(here).parts[0] for file in files})
    is_project = any(os.path.lexists(name) for name in ("pyproject.toml", "setup.py", ".git"))
    movable = [name for name in names if name.endswith(".py") or not is_project]
    advice = [] if movable == names and names else [f"Run Python in a folder other than {here}."]
    return advice, [SetAside(here, (name,)) for name in movable]


def _added_folders(
    installation: Installation, environ: Mapping[str, str]
) -> Iterator[tuple[Path, VariableStep, str]]:
    for entry in entries_of(environ, "PYTHONPATH"):
        if (folder := Path(entry).resolve()) in installation.search_path:
            yield folder, DropEntry("PYTHONPATH", entry), f"The PYTHONPATH entry {entry}"
    if installation.user_site and installation.user_site in installation.search_path:
        yield installation.user_site, NO_USER_SITE, f"The user site, {installation.user_site},"


def _importable(installation: Installation) -> list[Package]:
    """Without editable installs and namespaces."""
    packages = (*installation.of_jax, *installation.dependencies)
    return [package for package in packages if module_in(package.root, package.module)]


def _hiders(folder: Path, packages: Iterable[Package]) -> Iterator[tuple[Path, Package]]:
    return ((file, p) for p in packages if (file := module_in(folder, p.module)))
