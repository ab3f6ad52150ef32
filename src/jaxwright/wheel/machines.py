"""The machines that JAX publishes wheels for, by the names that `--target_cpu` gives them."""

import platform
import re
import sysconfig
from collections.abc import Iterable

from packaging.tags import Tag

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen


@frozen
class Machine:
    name: str
    title: str
    platforms: str  # A pattern for its platform tags.

    @property
    def has_cuda(self) -> bool:
        """Whether JAX has CUDA wheels for it."""
        return self in (X86_64, AARCH64)

    @property
    def has_toolchain(self) -> bool:
        """Whether our Bazel can compile kernels for it."""
        return self in (X86_64, AARCH64)

    @property
    def is_emulated(self) -> bool:
        """Whether its wheels run here under the emulator."""
        return (self, HOST) == (AARCH64, X86_64)

    @property
    def runs_here(self) -> bool:
        return self == HOST or self.is_emulated

    def runs(self, tags: Iterable[Tag]) -> bool:
        return any(re.fullmatch(f"any|{self.platforms}", tag.platform) for tag in tags)


#: Bazel, the compilers and the emulator run only on this one.
X86_64 = Machine("x86_64", "Linux x86-64", r"(many)?linux\w*_x86_64")
AARCH64 = Machine("aarch64", "Linux aarch64", r"(many)?linux\w*_aarch64")
_WINDOWS = Machine("windows", "Windows x86-64", "win_amd64")

BY_NAME = {
    "x86_64": X86_64,
    "k8": X86_64,
    "aarch64": AARCH64,
    "darwin_arm64": Machine("darwin_arm64", "macOS arm64", r"macosx\w*_(arm64|universal2)"),
    "darwin_x86_64": Machine("darwin_x86_64", "macOS x86-64", r"macosx\w*_(x86_64|universal2)"),
    "ppc": Machine("ppc64le", "Linux ppc64le", r"(many)?linux\w*_ppc64le"),
    "windows": _WINDOWS,
    "x64_windows": _WINDOWS,
    "win_amd64": _WINDOWS,
}


def named(name: str) -> Machine:
    if name not in BY_NAME:
        raise UsageError(f"--target_cpu={name} is unknown.", f"There are: {', '.join(BY_NAME)}.")
    return BY_NAME[name]


def of_system(system: str, processor: str) -> Machine:
    """The arguments are those that the `platform` module gives."""
    prefix = {"Linux": "linux", "Darwin": "macosx", "Windows": "win"}.get(system)
    tag = Tag("py3", "none", f"{prefix}_{processor}")
    if known := next((machine for machine in BY_NAME.values() if machine.runs([tag])), None):
        return known
    own = re.sub(r"\W", "_", sysconfig.get_platform())
    return Machine(processor, f"{system} {processor}", own.replace("linux", r"(many)?linux\w*"))


#: The one that we are running on.
HOST = of_system(platform.system(), platform.machine())
