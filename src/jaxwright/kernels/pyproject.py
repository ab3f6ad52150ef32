"""What a project's pyproject.toml, and an sdist's PKG-INFO, say before anything is run."""

import tomllib
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.wheel import metadata

FILE_NAME = "pyproject.toml"
OUR_BACKEND = "jaxwright.backend"


@frozen
class Pyproject:
    path: Path
    document: dict[str, Any]
    backend: str
    name: str
    version: str | None  # None if the backend works it out.
    requires_python: SpecifierSet
    dependencies: tuple[Requirement, ...] | None  # Likewise.

    @classmethod
    def read(cls, folder: Path) -> "Pyproject":
        path, listing = folder / FILE_NAME, folder / "PKG-INFO"
        try:
            document = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
        except ValueError as error:
            raise UsageError(f"{path} is not valid TOML: {error}.") from None
        if "build-system" not in document and not (folder / "setup.py").exists():
            raise UsageError(
                f"{folder} has no {FILE_NAME} with a [build-system] table, and no setup.py.",
                "For a folder of .cc and .cu files, name the wheel with --name.",
            )
        core = metadata.read(listing.read_text("utf-8", "replace")) if listing.is_file() else {}
        try:
            table = document.get("project", {})
            lines = core.get("requires_dist")
            if table and "dependencies" not in table.get("dynamic", ()):
                lines = table.get("dependencies", [])
            python = table.get("requires-python") or core.get("requires_python", "")
            return cls(
                path=path,
                document=document,
                backend=document.get("build-system", {}).get("build-backend", "setuptools"),
                name=str(table.get("name") or core.get("name") or folder.resolve().name),
                version=table.get("version") or core.get("version"),
                requires_python=SpecifierSet(python),
                dependencies=None if lines is None else tuple(map(Requirement, lines)),
            )
        except (AttributeError, InvalidRequirement, InvalidSpecifier, TypeError) as error:
            raise UsageError(f"{path} is not valid: {error}") from None
