"""A JAX checkout, and what its files say that it can build."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import field
from pathlib import Path

from packaging.version import Version

from jaxwright.bazel.options import configs_reached, expand_configs
from jaxwright.bazel.program import BazelRelease
from jaxwright.bazel.rcfile import GENERATED, RcOptions
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python
from jaxwright.jax_wheels.checkout import bazel_release
from jaxwright.wheel.versions import release_in

USER_RC = ".bazelrc.user"
ROCM_RC = "build/rocm/rocm.bazelrc"
_TOOLS = "jaxlib/tools"
_LOCK = re.compile(r"requirements_lock_3_([0-9]+)(_ft)?\.txt")


@frozen
class Checkout:
    root: Path
    version: Version
    bazel_version: str
    rc: RcOptions  # Its .bazelrc, with what that imports.
    user_rcs: Mapping[Path, RcOptions]  # Its .bazelrc.user, and the machine's and the user's files.
    rocm_rc: RcOptions  # Older trees keep ROCm's configs apart.
    imports_generated_rc: bool
    has_module_file: bool
    targets: frozenset[str]  # The labels in the two packages that make wheels.
    pythons: tuple[
        Python, ...
    ]  # Those that it has requirements for. Empty if it has no such files.
    oldest_jaxlib: Version | None  # That its jax accepts.
    bazel_release: BazelRelease | None
    reads_dist: bool  # Whether its Bazel takes the wheels in dist/ as inputs.
    is_clone: bool = False  # Of URL@REF, which makes it ours.
    url: str | None = field(default=None, repr=False)  # Where such a clone may fetch from.
    copied_from: Path | None = None  # The checkout that this is a patched copy of.

    @classmethod
    def read(cls, root: Path, rc_files: Sequence[Path] = ()) -> "Checkout":
        release = release_in(version_py := _text(root / "jax/version.py"))
        if release is None or not (root / "jaxlib").is_dir():
            raise UsageError(
                f"{root} is not a JAX checkout: it needs jaxlib/, and a version in jax/version.py."
            )
        targets = frozenset(label for package in ("", _TOOLS) for label in _labels(root, package))
        if f"//{_TOOLS}:jaxlib_wheel" not in targets:
            raise UsageError(
                f"{root} is JAX {release}, which is too old: it has no //{_TOOLS}:jaxlib_wheel.",
                "Build it with its own build/build.py, and pass the wheels as --base_wheels.",
            )
        bazel_version = next(iter(_text(root / ".bazelversion").split()), "")
        if not re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9][\w.-]*", bazel_version):
            raise UsageError(
                f"{root / '.bazelversion'} does not name an exact Bazel version.",
                "Write a whole version in that file, such as 7.7.1.",
            )
        imports = re.search(rf"(?m)^\s*(try-)?import .*{GENERATED}", _text(root / ".bazelrc"))
        rc, rocm_rc = (RcOptions.read([root / name], root) for name in (".bazelrc", ROCM_RC))
        locks = (_LOCK.fullmatch(path.name) for path in root.glob("build/requirements_lock_*"))
        oldest = re.search(r"(?m)^_minimum_jaxlib_version = ['\"]([0-9]+(\.[0-9]+)*)", version_py)
        modules = _text(root / "MODULE.bazel") + _text(root / "WORKSPACE")
        return cls(
            root=root,
            version=Version(release),
            bazel_version=bazel_version,
            rc=rc,
            user_rcs={path: RcOptions.read([path], root) for path in (root / USER_RC, *rc_files)},
            rocm_rc=rocm_rc,
            imports_generated_rc=bool(imports),
            has_module_file=(root / "MODULE.bazel").is_file(),
            targets=targets,
            pythons=tuple(sorted(Python(int(m[1]), bool(m[2])) for m in locks if m)),
            oldest_jaxlib=Version(oldest[1]) if oldest else None,
            bazel_release=bazel_release.recorded_in(
                _text(root / bazel_release.SCRIPT), bazel_version
            ),
            reads_dist=bool(re.search(r"""(?m)^[^#\n]*["'/]dist["/']""", modules)),
        )

    @property
    def user_rc(self) -> RcOptions:
        return sum(self.user_rcs.values(), RcOptions([], [], {}))

    def supports(self, python: Python) -> bool:
        return not self.pythons or python in self.pythons

    def official_configs(self, cuda_major: int) -> set[str]:
        """Return the configs that JAX's CI builds that CUDA release's wheels with."""
        return configs_reached(self._ci_config(cuda_major), self.rc.configs)

    def compiles_cuda_with_clang(self, cuda_major: int) -> bool:
        """Whether the official wheels do. The other compiler may be unable to build the tree."""
        ci = [f"--config={name}" for name in self._ci_config(cuda_major)]
        configs = {
            **self.rc.configs,
            **{f"build_cuda_with_{c}": [f"--:cuda_compiler={c}"] for c in ("clang", "nvcc")},
        }
        chosen = [o for o in expand_configs(ci, configs) if ":cuda_compiler=" in o]
        return bool(chosen) and chosen[-1].endswith("=clang")

    def _ci_config(self, cuda_major: int) -> list[str]:
        names = [
            f"ci_linux_x86_64_cuda{cuda_major}",
            *["ci_linux_x86_64_cuda"] * (cuda_major == 12),
        ]
        return [name for name in names if name in self.rc.configs][:1]

    def uses_bzlmod(self, given: Sequence[str]) -> bool:
        """`given` are the user's options, with their configs expanded."""
        switches = [option for option in (*self.rc.always, *given) if "enable_bzlmod" in option]
        turned_off = bool(switches) and bool(re.search("^--no|=(false|0|no)$", switches[-1]))
        return self.has_module_file and not turned_off

    def target(self, wheel: str, labels: Sequence[str]) -> str:
        """The first of `labels` that this checkout defines."""
        if found := next((label for label in labels if label in self.targets), None):
            return found
        raise UsageError(f"JAX {self.version} cannot build {wheel}: it has no {labels[0]}.")


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


def _labels(root: Path, package: str) -> list[str]:
    build_file = _text(root / package / "BUILD.bazel") or _text(root / package / "BUILD")
    names = re.findall(r"""(?m)^[^#\n]*\bname\s*=\s*["']([^"'\n]+)["']""", build_file)
    return [f"//{package}:{name}" for name in names]
