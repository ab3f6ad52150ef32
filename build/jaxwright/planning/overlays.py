"""Lists the files of `--overlay` folders, and finds the wheel that each belongs to."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.wheel.kinds import PROJECTS, Project
from jaxwright.wheel.overlay import OverlayFile, files_in


def assign(
    folders: Iterable[Path],
    projects: Sequence[Project],
    beneath: Mapping[Project, Iterable[OverlayFile]],
    other_cuda_majors: Sequence[int] = (),
) -> dict[Project, tuple[OverlayFile, ...]]:
    """The files of `folders`, laid over those `beneath`."""
    files = {p: {file.installed_path: file for file in beneath.get(p, ())} for p in projects}
    elsewhere = tuple(f"{p.package}/" for p in PROJECTS if p.cuda_major in other_cuda_majors)
    for folder in folders:
        if not folder.is_dir():
            raise UsageError(f"--overlay={folder} is not a folder.")
        for name, path in files_in(folder):
            if not name.startswith(elsewhere):
                files[_owner(name, path, projects)][name] = OverlayFile.at(name, path)
    return {
        project: tuple(found[name] for name in sorted(found)) for project, found in files.items()
    }


def _owner(name: str, path: Path, projects: Sequence[Project]) -> Project:
    owner = next((p for p in PROJECTS if name.startswith(f"{p.package}/")), None)
    if owner and owner in projects:
        return owner
    folders = ", ".join(f"{project.package}/" for project in projects)
    raise UsageError(
        f"The overlay file {path} belongs to "
        + (f"{owner.name}, which is not being built." if owner else "no wheel."),
        f"Overlay files are laid out as they are installed. This build takes {folders}",
    )
