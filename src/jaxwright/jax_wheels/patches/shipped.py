"""Which files of JAX's repository are in a wheel as they are, and under what names."""

import re
from collections.abc import Iterator, Mapping

from jaxwright.jax_wheels.checkout.comparison import OF_THE_BUILD, installed_path
from jaxwright.jax_wheels.checkout.reach import reaches_nothing
from jaxwright.jax_wheels.patches.applying import File
from jaxwright.wheel.archive import Archive
from jaxwright.wheel.distributions import Distribution, Kind

_TESTS = re.compile(r"/(tests|examples|g3doc)/|_test\.py$")
_PYTHON = re.compile(r"\.pyi?$|/py\.typed$")


def kind_of(path: str) -> Kind | None:
    """Return the wheel that ships this file of the repository as it is."""
    if not _PYTHON.search(path) or _TESTS.search(path) or path.startswith(OF_THE_BUILD):
        return None
    if path.startswith("jax/"):
        return Kind.JAX
    if path == "jax_plugins/cuda/__init__.py":
        return Kind.PJRT
    return Kind.JAXLIB if path.startswith("jaxlib/") and not reaches_nothing(path) else None


def is_left_out(path: str) -> bool:
    """jax/BUILD changes with every new module, and the jax wheel needs no Bazel."""
    return not kind_of(path) and (path.startswith("jax/") or reaches_nothing(path))


def file_in(bases: Mapping[Distribution, Archive | None], path: str) -> File | None:
    """Return a file of the repository as the bases have it."""
    for project, archive in bases.items():
        if archive and project.kind is kind_of(path):
            name = installed_path(path, project)
            member = archive.members.get(project.renames.get(name, "")) or archive.members.get(name)
            return File(member.read(), bool(member.mode & 0o100)) if member else None
    return None


def paths_in(project: Distribution, archive: Archive) -> Iterator[str]:
    """Yield the path in the repository of each file of the wheel that a patch can change."""
    if project.kind is Kind.PJRT:
        yield "jax_plugins/cuda/__init__.py"
    for name in archive.payload():
        path = "jaxlib/init.py" if name == "jaxlib/__init__.py" else name
        if kind_of(path) is project.kind:
            yield path
