"""Keeps each project's last wheel in the cache folder, so that it is not built again."""

import contextlib
import re
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from jaxwright import PACKAGE
from jaxwright.host.cache import mark_used
from jaxwright.host.context import Context
from jaxwright.host.files import (
    HashedFile,
    dump_document,
    load_document,
    short_digest,
    write_if_changed,
)
from jaxwright.kernels.project.plan import ProjectBuild

SCHEMA = 1
FILE_NAME = "result.json"

#: Build tools read these. So may a project's own files read any variable that they name.
_OF_TOOLS = re.compile(
    r"\w*FLAGS|(CMAKE|SKBUILD|SETUPTOOLS|MESON|NVCC|PKG_CONFIG|HATCH|PDM|CARGO)\w*"
    r"|CPATH|C\w*_INCLUDE_PATH|(LD_)?LIBRARY_PATH|\w+_(ROOT|DIR)"
)
_OF_THE_SHELL = re.compile(r"PWD|OLDPWD|SHLVL|PATH|TERM|PYTEST_\w+|(XDG|JAXWRIGHT)_\w+")


@dataclass(frozen=True)
class Result:
    """A wheel, and what the user is told of it."""

    key: str
    file: str
    sha256: str
    details: list[str]
    notes: list[str]
    warnings: list[str]

    @classmethod
    def read(cls, path: Path) -> "Result":
        return cls(**load_document(path.read_bytes(), SCHEMA, path))


def folder_of(context: Context, project: ProjectBuild) -> Path:
    which = project.source.pyproject.name, project.python.abi, str(project.cuda_major)
    return context.cache / "projects" / short_digest(*which)


def key_of(context: Context, project: ProjectBuild, timestamp: int) -> str:
    """Changes with all that goes into the wheel, but for new releases of its build requirements."""
    variables = [
        f"{name}={value}"
        for name, value in sorted(context.environ.items())
        if (_OF_TOOLS.fullmatch(name) or name in project.source.variables)
        and not _OF_THE_SHELL.fullmatch(name)
    ]
    ours = [path for part in ("kernels", "wheel") for path in (PACKAGE / part).rglob("*.py")]
    return short_digest(
        project.source.digest,
        repr((project.min_jaxlib, project.config_settings, project.exclude, project.label)),
        repr((project.architectures, project.has_asked_architectures, timestamp)),
        *(lock.folder_name for lock in project.locks),
        *variables,
        *(path.read_bytes() for path in sorted(ours)),
    )


def find(folder: Path, key: str) -> Result | None:
    with contextlib.suppress(OSError, TypeError, ValueError):
        result = Result.read(folder / FILE_NAME)
        if result.key == key and HashedFile.of(folder / result.file).sha256 == result.sha256:
            mark_used(folder)
            return result
    return None


def keep(folder: Path, result: Result, wheel: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    shutil.copyfile(wheel, folder / result.file)
    write_if_changed(folder / FILE_NAME, dump_document(SCHEMA, asdict(result)))
