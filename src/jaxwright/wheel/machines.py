"""The machines that JAX publishes wheels for, by the names that `--target_cpu` gives them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.tags import Tag


@dataclass(frozen=True)
class Machine:
    name: str
    title: str
    platforms: str  # A pattern for its platform tags.

    @property
    def has_cuda(self) -> bool:
        """Whether JAX has CUDA wheels for it."""
        return self.name in ("x86_64", "aarch64")

    def runs(self, tags: Iterable[Tag]) -> bool:
        return any(re.fullmatch(f"any|{self.platforms}", tag.platform) for tag in tags)


#: The only one that we have toolchains for.
NATIVE = Machine("x86_64", "Linux x86-64", r"(many)?linux\w*_x86_64")

_AARCH64 = Machine("aarch64", "Linux aarch64", r"(many)?linux\w*_aarch64")
_WINDOWS = Machine("windows", "Windows x86-64", "win_amd64")

BY_NAME = {
    "x86_64": NATIVE,
    "k8": NATIVE,
    "aarch64": _AARCH64,
    "darwin_arm64": Machine("darwin_arm64", "macOS arm64", r"macosx\w*_(arm64|universal2)"),
    "darwin_x86_64": Machine("darwin_x86_64", "macOS x86-64", r"macosx\w*_(x86_64|universal2)"),
    "ppc": Machine("ppc64le", "Linux ppc64le", r"(many)?linux\w*_ppc64le"),
    "windows": _WINDOWS,
    "x64_windows": _WINDOWS,
    "win_amd64": _WINDOWS,
}
