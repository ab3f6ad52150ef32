"""Which releases the index has for this machine, and which Python runs most of them."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.tags import platform_tags
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from jaxwright.bisect.builds import Release
from jaxwright.downloads import conda_pins, index, pins
from jaxwright.downloads.index import IndexFile
from jaxwright.downloads.locks import Locks
from jaxwright.downloads.releases import is_official
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host import pythons
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.host.pythons import Interpreter
from jaxwright.wheel.machines import HOST

HAS_CONDA_PACKAGES = HOST in conda_pins.PLATFORMS


def native_packages(cuda_major: int | None) -> list[str]:
    return [
        "jaxlib",
        *(f"jax-cuda{cuda_major}-{kind}" for kind in ("plugin", "pjrt") if cuda_major),
    ]


def fits(file: IndexFile, python: Python) -> bool:
    """Whether it is a wheel that this Python can install on this machine."""
    if not file.name.endswith(".whl"):
        return False
    return python.runs(t for t in parse_wheel_filename(file.name)[3] if t.platform in _platforms())


@functools.cache
def _platforms() -> set[str]:
    return {"any", *platform_tags()}


@frozen
class Catalogue:
    releases: Sequence[Release]  # By version, which is not always the order of their dates.
    native: Sequence[dict[Version, list[IndexFile]]]  # The files of jaxlib, then of each plugin.

    @classmethod
    def read(cls, context: Context, cuda_major: int | None) -> "Catalogue":
        listed = index.list_files(context, ["jax", *native_packages(cuda_major)])
        jax, *native = map(by_version, listed.values())
        releases = [
            Release(
                version,
                max(jaxlib for jaxlib in native[0] if jaxlib <= version),
                min((file.uploaded for file in files if file.uploaded), default=None),
            )
            for version, files in jax.items()
            if any(jaxlib <= version for jaxlib in native[0])
        ]
        return cls(releases, native)

    def for_python(self, python: Python) -> list[Release]:
        return [
            release
            for release in self.releases
            if all(any(fits(f, python) for f in p.get(release.jaxlib, ())) for p in self.native)
        ]

    def suitable_pythons(self, ends: Sequence[Version], asked: Python | None) -> list[Python]:
        """Return those that run `ends` and reach furthest forwards. The first runs most."""
        wheels = (f.name for files in self.native[0].values() for f in files)
        named = {
            Python.required_by(parse_wheel_filename(w)[3]) for w in wheels if w.endswith("whl")
        }
        tried = [asked] if asked else sorted(p for p in named if p and not p.free_threaded)
        runs = {python: [r.version for r in self.for_python(python)] for python in tried}
        known = sorted({version for versions in runs.values() for version in versions})
        what = " and ".join(["JAX", *["its CUDA plugin"] * (len(self.native) > 1)])
        where = f"Python {asked} on this machine" if asked else "this machine"
        if not known:
            raise UsageError(f"The package index has no release of {what} for {where}.")
        if missing := [end for end in ends if end not in known]:
            nearby = [v for v in known if v < missing[0]][-1:] + [
                v for v in known if v > missing[0]
            ][:1]
            raise UsageError(
                f"The package index has no release {missing[0]} of {what} for {where}.",
                f"It has {' and '.join(map(str, nearby))}.",
            )
        covering = {p: found for p, found in runs.items() if found and set(ends) <= set(found)}
        if not covering:
            raise UsageError(
                f"No Python runs both JAX {ends[0]} and JAX {ends[-1]}.", "Choose a shorter range."
            )
        newest = max(versions[-1] for versions in covering.values())
        reaching = [python for python, versions in covering.items() if versions[-1] == newest]
        return sorted(reaching, key=lambda python: -len(covering[python]))


def by_version(files: Iterable[IndexFile]) -> dict[Version, list[IndexFile]]:
    found = defaultdict(list)
    for file in files:
        if is_official(file.version):
            found[file.version].append(file)
    return dict(sorted(found.items()))


def interpreter_for(
    context: Context, suitable: Sequence[Python], active: Interpreter | None
) -> Interpreter:
    """Return the first of `suitable` that this machine has, or else conda-forge's."""
    for python in suitable:
        if found := pythons.find(context, python, *filter(None, [active])):
            return found
    if not HAS_CONDA_PACKAGES:
        raise UsageError(f"These releases need Python {suitable[0]}.", "Put one on PATH.")
    lock = conda_pins.python(context, Locks.read(pins.folders(context)), suitable[0])
    return Interpreter.at(context, Path(conda_pins.program_of(context, lock)))
