"""Puts jaxwright itself into an sdist, so that the sdist builds with no index that has us."""

import tomllib
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import tomlkit
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from jaxwright import PACKAGE
from jaxwright.bazel import workspace
from jaxwright.bazel.workspace import IS_CHECKOUT, SOURCE
from jaxwright.errors import UsageError
from jaxwright.kernels.folder_metadata import KernelProject

FOLDER = ".jaxwright-backend"  # Hidden, so that our own kernels are not taken for the project's.


def files() -> Iterator[tuple[str, Path]]:
    """Yield each by its name in the sdist. The layout is that of an installed jaxwright."""
    for path in PACKAGE.rglob("*"):
        if path.is_file() and path.parent.name != "__pycache__":
            yield f"{FOLDER}/jaxwright/{path.relative_to(PACKAGE)}", path
    for path in workspace.own_files() if IS_CHECKOUT else ():
        yield f"{FOLDER}/jaxwright/_workspace/{path.relative_to(SOURCE)}", path
    installed = PACKAGE.parent.glob("jaxwright-*.dist-info/licenses/LICENSE")
    yield (
        f"{FOLDER}/LICENSE",
        next(installed, (SOURCE if IS_CHECKOUT else PACKAGE.parent) / "LICENSE"),
    )


def pyproject(project: KernelProject) -> bytes:
    """Return the file with the carried backend in it, and with a version that needs no Git."""
    document = tomlkit.parse(project.path.read_text("utf-8-sig"))
    system, table = (document[name] for name in ("build-system", "project"))
    assert isinstance(system, dict)
    assert isinstance(table, dict)
    if PACKAGE.parent.name != FOLDER:  # If it is, this is an sdist already.
        others = [line for line in system.get("requires", ()) if not _is_us(project, line)]
        requires = tomlkit.array().multiline(True)
        requires.extend(dict.fromkeys([*_our_requirements(), *map(str, others)]))
        system.update({"requires": requires, "backend-path": [FOLDER]})
    if table.pop("dynamic", None):
        table["version"] = str(project.version)
    return tomlkit.dumps(document).encode()


def _is_us(project: KernelProject, line: str) -> bool:
    try:
        return canonicalize_name(Requirement(line).name) == "jaxwright"
    except InvalidRequirement as error:
        raise UsageError(f"{project.path}: `requires` is not valid: {error}") from None


def _our_requirements() -> list[str]:
    if IS_CHECKOUT:
        ours = tomllib.loads((SOURCE / "pyproject.toml").read_text("utf-8"))
        return list(ours["project"]["dependencies"])
    found = metadata.Distribution.discover(name="jaxwright", path=[str(PACKAGE.parent)])
    return next(iter(found)).requires or []
