"""Lists the files of `--overlay` folders, and finds the wheel that each belongs to."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.wheel.distributions import DISTRIBUTIONS, JAX, Distribution
from jaxwright.wheel.overlay import OverlayFile, files_in


def read(folders: Iterable[Path]) -> tuple[OverlayFile, ...]:
    files: list[OverlayFile] = []
    for folder in folders:
        if not folder.is_dir():
            raise UsageError(f"--overlay={folder} is not a folder.")
        files += files_in(folder)
    return tuple(files)


def assign(
    files: Iterable[OverlayFile],
    projects: Sequence[Distribution],
    beneath: Mapping[Distribution, Iterable[OverlayFile]],
    patched: Mapping[Distribution, Iterable[OverlayFile]],
    other_cuda_majors: Collection[int],
) -> dict[Distribution, tuple[OverlayFile, ...]]:
    """Lay `files` over those `beneath`. A release's other sets take those of their CUDA."""
    found = {
        p: {file.installed_path: file for file in (*beneath.get(p, ()), *patched.get(p, ()))}
        for p in projects
    }
    elsewhere = tuple(f"{p.package}/" for p in DISTRIBUTIONS if p.cuda_major in other_cuda_majors)
    for file in files:
        if not (name := file.installed_path).startswith(elsewhere):
            found[_owner(name, file.source, projects)][name] = file
    return {p: tuple(by_name[name] for name in sorted(by_name)) for p, by_name in found.items()}


def _owner(name: str, path: Path, projects: Sequence[Distribution]) -> Distribution:
    owner = next((p for p in (*DISTRIBUTIONS, JAX) if name.startswith(f"{p.package}/")), None)
    if owner and owner in projects:
        return owner
    if owner == JAX:
        raise UsageError(
            f"The overlay file {path} cannot go into the jax wheel that the checkout makes.",
            "Make the change in the checkout, or with --patch.",
        )
    folders = ", ".join(f"{project.package}/" for project in dict.fromkeys([*projects, JAX]))
    raise UsageError(
        f"The overlay file {path} belongs to "
        + (f"{owner.name}, which is not being built." if owner else "no wheel."),
        f"Overlay files are laid out as they are installed. This build takes {folders}",
    )
