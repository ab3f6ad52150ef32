"""A JAX checkout, and what its files say that it can build."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from jaxwright.bazel.rcfile import GENERATED, RcOptions
from jaxwright.errors import UsageError
from jaxwright.wheel.versions import release_in

USER_RC = ".bazelrc.user"
ROCM_RC = "build/rocm/rocm.bazelrc"
_TOOLS = "jaxlib/tools"


@dataclass(frozen=True)
class Checkout:
    root: Path
    version: Version
    bazel_version: str
    rc: RcOptions  # Its .bazelrc, with what that imports.
    user_rc: RcOptions
    rocm_rc: RcOptions  # Older trees keep ROCm's configs apart.
    imports_generated_rc: bool
    has_module_file: bool
    targets: frozenset[str]  # The labels in the two packages that make wheels.

    @classmethod
    def read(cls, root: Path) -> "Checkout":
        release = release_in(_text(root / "jax/version.py"))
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
            raise UsageError(f"{root / '.bazelversion'} does not name an exact Bazel version.")
        imports = re.search(rf"(?m)^\s*(try-)?import .*{GENERATED}", _text(root / ".bazelrc"))
        rc, user_rc, rocm_rc = (
            RcOptions.read([root / name], root) for name in (".bazelrc", USER_RC, ROCM_RC)
        )
        return cls(
            root=root,
            version=Version(release),
            bazel_version=bazel_version,
            rc=rc,
            user_rc=user_rc,
            rocm_rc=rocm_rc,
            imports_generated_rc=bool(imports),
            has_module_file=(root / "MODULE.bazel").is_file(),
            targets=targets,
        )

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
