"""A JAX checkout, and what its files say that it can build."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from jaxwright.bazel.rcfile import RcOptions
from jaxwright.errors import UsageError
from jaxwright.source.git import Repository
from jaxwright.wheel.versions import release_in

_TOOLS = "jaxlib/tools"


@dataclass(frozen=True)
class Checkout:
    git: Repository
    version: Version
    bazel_version: str

    @classmethod
    def of(cls, git: Repository) -> "Checkout":
        root = git.root
        release = release_in(_text(root / "jax/version.py"))
        if release is None or not (root / "jaxlib").is_dir():
            raise UsageError(
                f"{root} is not a JAX checkout: it needs jaxlib/, and a version in jax/version.py."
            )
        if not _defines(root / _TOOLS, "jaxlib_wheel"):
            raise UsageError(
                f"{root} is JAX {release}, which is too old: it has no //{_TOOLS}:jaxlib_wheel.",
                "Build it with its own build/build.py, and pass the wheels as --base_wheels.",
            )
        bazel_version = next(iter(_text(root / ".bazelversion").split()), "")
        if not re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9][\w.-]*", bazel_version):
            raise UsageError(f"{root / '.bazelversion'} does not name an exact Bazel version.")
        return cls(git, Version(release), bazel_version)

    @property
    def root(self) -> Path:
        return self.git.root

    @property
    def bazel_release(self) -> tuple[int, ...]:
        return tuple(map(int, self.bazel_version.split(".")[:2]))

    @property
    def user_rc(self) -> Path:
        return self.root / ".bazelrc.user"

    def rc(self, *more: Path) -> RcOptions:
        return RcOptions.read([self.root / ".bazelrc", *more], self.root)

    def imports(self, rc_name: str) -> bool:
        return bool(re.search(rf"(?m)^\s*(try-)?import .*{rc_name}", _text(self.root / ".bazelrc")))

    def uses_bzlmod(self, given: Sequence[str]) -> bool:
        """`given` are the user's options, with their configs expanded."""
        switches = [option for option in (*self.rc().always, *given) if "enable_bzlmod" in option]
        turned_off = bool(switches) and bool(re.search("^--no|=(false|0|no)$", switches[-1]))
        return (self.root / "MODULE.bazel").is_file() and not turned_off

    def target(self, wheel: str, labels: Sequence[str]) -> str:
        """The first of `labels` that this checkout defines."""
        for label in labels:
            package, _, name = label.removeprefix("//").partition(":")
            if _defines(self.root / package, name):
                return label
        raise UsageError(f"JAX {self.version} cannot build {wheel}: it has no {labels[0]}.")


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


def _defines(package: Path, name: str) -> bool:
    build_file = _text(package / "BUILD.bazel") or _text(package / "BUILD")
    return bool(re.search(rf"""(?m)^[^#\n]*\bname\s*=\s*["']{name}["']""", build_file))
