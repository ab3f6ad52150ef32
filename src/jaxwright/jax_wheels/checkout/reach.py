"""Which wheels a changed file of a JAX checkout can reach. What is not known reaches all."""

import functools
import os
import re
from pathlib import Path, PurePosixPath

from jaxwright.wheel.distributions import CUDA_KINDS, NATIVE_KINDS, Kind

_ALL = frozenset(NATIVE_KINDS)

_REACHES_NOTHING = r"""(?sx)
    (docs|tests|benchmarks|examples|images|cloud_tpu_colabs|ci|dist|\.github|\.vscode|\.idea)/.*
    # The jax package is in none of the three, but these files of it help to build them.
    | jax/(?!version\.py$|BUILD(\.bazel)?$|tools/toolchains/|.*\.bzl$).*
    | (jaxlib|jax_plugins)/(rocm|oneapi)/(?!.*\.bzl$).* | jaxlib/mosaic/gpu/wheel/.*
    | pyproject\.toml | setup\.py | build/(build\.py|tools/.*\.py|([\w-]*-)?test-requirements\.txt)
    | .*_test\.(cc|py) | .*\.md | .*\.pyc
    | \.(bazelrc\.user|jax_configure\.bazelrc|editorconfig|gitignore)  # The rc files are read.
    | \.(pre-commit-config|readthedocs)\.ya?ml | conftest\.py | AUTHORS | CITATION\.bib
    | bazel-[^/]* | .*\.whl | .*/(jaxwright-manifest\.json|\.jaxwright\.lock)
    """

# The wheels that a folder's code is compiled into. The first match counts.
_HOMES = (
    (r"jax_plugins/cuda/__init__\.py", frozenset({Kind.PJRT})),
    (r"jaxlib/mosaic/gpu/(runtime|mosaic_gpu_ext)(\.cc)?", frozenset({Kind.KERNELS})),
    (r"jaxlib/mosaic/gpu/(custom_call|passes|target)(\.cc)?", frozenset({Kind.PJRT})),
    (r"jaxlib/thunky/(custom_call|proto_to_thunks)(\.cc)?", frozenset({Kind.PJRT})),
    (r"jaxlib/thunky/mlir_to_proto(\.cc)?", frozenset({Kind.JAXLIB})),
    (r"(jaxlib/mosaic/gpu|jax_plugins/cuda)/.*", CUDA_KINDS),
    (r"jaxlib/(cuda|gpu)/.*", frozenset({Kind.KERNELS})),
    (r"jaxlib/(tools/.*|version\.py)", _ALL),
    (r"jaxlib/([^/]*|(cpu|mlir|mosaic|triton)/.*|.*\.pyi?)", frozenset({Kind.JAXLIB})),
)

_NATIVE = (".c", ".cc", ".cpp", ".cu", ".cuh", ".h")
_INCLUDE = re.compile(rb'^\s*#\s*include\s+"(jaxlib/[^"]+)"', re.MULTILINE)


class Reach:
    """A file reaches the wheels of its folder, and those whose code includes its header."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def of(self, path: str) -> frozenset[Kind]:
        if reaches_nothing(path):
            return frozenset()
        home = _home(path)
        if path.endswith((".py", ".pyi")) or path == "jaxlib/gpu/triton.proto":
            return home
        if dialect := re.fullmatch(r"jaxlib/mosaic/dialect/(gpu|tpu)/.*\.td", path):
            return home | {Kind.PJRT} if dialect[1] == "gpu" else home
        if path.endswith(_NATIVE):
            return home | {kind for kind in NATIVE_KINDS if _unit(path) in self._units_in[kind]}
        # BUILD files and the like: no include says who uses them.
        folder = f"{PurePosixPath(path).parent}/"
        in_jaxlib = Kind.JAXLIB in home or any(
            unit.startswith(folder) for unit in self._units_in[Kind.JAXLIB]
        )
        return _ALL if in_jaxlib else CUDA_KINDS

    @functools.cached_property
    def _units_in(self) -> dict[Kind, set[str]]:
        """For each wheel, the units that its code uses, directly or not."""
        uses: dict[str, set[str]] = {}
        with_header = set()
        for folder, _, names in (
            *os.walk(self._root / "jaxlib"),
            *os.walk(self._root / "jax_plugins"),
        ):
            prefix = Path(folder).relative_to(self._root).as_posix()
            for name in names:
                path = f"{prefix}/{name}"
                if name.endswith(_NATIVE) and not reaches_nothing(path):
                    uses.setdefault(_unit(path), set()).update(self._included_by(path))
                    if name.endswith("h"):
                        with_header.add(_unit(path))

        # A source file with no header of its own may define what a header beside it declares,
        # if it is named after it, as lapack_kernels_using_lapack.cc is.
        for unit in uses.keys() - with_header:
            for header in [used for used in uses[unit] if unit.startswith(used)]:
                uses.get(header, set()).add(unit)

        found = {}
        for kind in NATIVE_KINDS:
            pending = [unit for unit in uses if kind in _home(unit)]
            found[kind] = set(pending)
            while pending:
                new = uses.get(pending.pop(), set()) - found[kind]
                found[kind] |= new
                pending += new
        return found

    def _included_by(self, path: str) -> set[str]:
        try:
            source = (self._root / path).read_bytes()
        except OSError:  # A broken link.
            return set()
        return {_unit(os.fsdecode(header)) for header in _INCLUDE.findall(source)}


def reaches_nothing(path: str) -> bool:
    return bool(re.fullmatch(_REACHES_NOTHING, path))


def _home(path: str) -> frozenset[Kind]:
    return next((kinds for pattern, kinds in _HOMES if re.fullmatch(pattern, path)), _ALL)


def _unit(path: str) -> str:
    """What `a.h`, `a.cc` and `a.cu.cc` have in common."""
    pure = PurePosixPath(path)
    return f"{pure.parent}/{pure.name.partition('.')[0]}"
