"""The metadata of a kernel folder whose build backend is ours, from its `[project]` table."""

from collections.abc import Mapping
from dataclasses import dataclass

from packaging.version import Version
from pyproject_metadata import ConfigurationError, StandardMetadata

from jaxwright.errors import UsageError
from jaxwright.kernels.pyproject import Pyproject
from jaxwright.wheel import metadata, names


@dataclass(frozen=True)
class KernelProject:
    name: str
    version: Version
    info: Mapping[str, bytes]  # The files of its .dist-info folder, by name.

    @classmethod
    def of(cls, pyproject: Pyproject) -> "KernelProject":
        folder = pyproject.path.parent
        try:
            project = StandardMetadata.from_pyproject(
                pyproject.document, folder, metadata_version="2.4", allow_extra_keys=False
            )
            if project.dynamic or project.version is None:
                raise ConfigurationError(f"write out {', '.join(project.dynamic)}: none is dynamic")
            info = {"METADATA": bytes(project.as_rfc822())}
        except (ConfigurationError, UnicodeDecodeError) as error:
            raise UsageError(f"{pyproject.path}: {error}") from None
        names.check_distribution(project.name)
        for path in project.license_files or ():
            info[f"licenses/{path.as_posix()}"] = (folder / path).read_bytes()
        scripts = {"console_scripts": project.scripts, "gui_scripts": project.gui_scripts}
        groups = {
            name: group for name, group in {**project.entrypoints, **scripts}.items() if group
        }
        info["entry_points.txt"] = metadata.format_entry_points(groups).encode()
        return cls(project.name, project.version, info)
