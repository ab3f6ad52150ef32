"""Builds for finding faults: `--debug` and `--sanitize`."""

import os
from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version

from jaxwright.downloads import conda
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.host.process import pasteable
from jaxwright.request.fields import words
from jaxwright.request.flags import KernelsFlags
from jaxwright.wheel.versions import DEBUG_LABEL, SANITIZER_LABELS, diagnostic_labels

_RUNTIMES = {"address": "asan", "undefined": "ubsan"}


@frozen
class Diagnostics:
    debug: bool = False
    sanitizers: tuple[str, ...] = ()  # As gcc names them.

    @classmethod
    def of(cls, flags: KernelsFlags) -> "Diagnostics":
        sanitizers = sorted(words(flags.sanitize))
        if unknown := [name for name in sanitizers if name not in _RUNTIMES]:
            raise UsageError(f"--sanitize takes address and undefined, not {unknown[0]}.")
        return cls(bool(flags.debug), tuple(sanitizers))

    def __bool__(self) -> bool:
        return self.debug or bool(self.sanitizers)

    @property
    def sanitizer_options(self) -> list[str]:
        """For gcc, in compiles and links."""
        if not self.sanitizers:
            return []
        # A fault has to fail the tests. vptr's check cannot see into our hidden C++ runtime.
        more = ["-fno-sanitize-recover=all", "-fno-sanitize=vptr", "-fno-omit-frame-pointer"]
        return [f"-fsanitize={','.join(self.sanitizers)}", *more]

    @property
    def bazel_options(self) -> list[str]:
        config = ["--config=debug" if self.debug else "--config=debug_symbols"] * bool(self)
        return config + [
            f"--{to}={o}" for to in ("copt", "linkopt") for o in self.sanitizer_options
        ]

    def label(self, needed: Iterable[str]) -> str:
        """`needed` are the libraries that the result loads. Options of the user's own count too."""
        runtimes = {library.removeprefix("lib").partition(".")[0] for library in needed}
        runtimes |= {_RUNTIMES[name] for name in self.sanitizers}
        labels = [label for label in SANITIZER_LABELS if label in runtimes]
        return ".".join([DEBUG_LABEL] * self.debug + labels)


def runtime_folder(context: Context, gcc: CondaLock) -> Path:
    """Return a folder with the sanitizers' runtimes, and no other library."""
    prefix = conda.prefix_of(context, gcc)
    (folder := prefix / "sanitizers").mkdir(exist_ok=True)
    with context.locked(prefix.with_name(f"{prefix.name}.lock"), prefix):
        for path in prefix.glob("lib/lib*san.so.?"):
            if not (folder / path.name).is_symlink():
                (folder / path.name).symlink_to(f"../lib/{path.name}")
    return folder


def variables(context: Context, gcc: CondaLock, version: Version) -> dict[str, str]:
    """Return those with which Python can load the wheel of that version."""
    labels = [label for label in diagnostic_labels(version) if label in SANITIZER_LABELS]
    if not labels:
        return {}
    folder = runtime_folder(context, gcc)
    ours = {
        "LD_LIBRARY_PATH": str(folder),
        # By name, since this variable cannot hold a path with a space.
        "LD_PRELOAD": ":".join(p.name for n in labels for p in folder.glob(f"lib{n}.so.?")),
        # Python frees little when it exits.
        **({"ASAN_OPTIONS": "detect_leaks=0"} if "asan" in labels else {}),
        **({"UBSAN_OPTIONS": "print_stacktrace=1"} if "ubsan" in labels else {}),
    }
    return {
        name: os.pathsep.join(filter(None, [value, context.environ.get(name)]))
        for name, value in ours.items()
    }


def how_to_run(context: Context, gcc: CondaLock, version: Version) -> list[str]:
    if not (needed := variables(context, gcc, version)):
        return []
    command = pasteable(["python"], env=needed)
    return ["It loads only into a Python that is started like this:", f"  {command}"]
