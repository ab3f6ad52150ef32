"""The part of a toolchain that each use needs. Half of what the packages hold is never read.

A project's own build may use anything, so it asks for the whole, which is added to the same folder.
"""

import re
from dataclasses import replace
from pathlib import Path

from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.host.cache import is_complete
from jaxwright.host.files import short_digest

COMPLETE = ".complete"
WHOLE, BAZEL, FOR_BAZEL = "whole", "bazel", "for-bazel"

#: A pattern of the files that each part does without.
LEFT_OUT = {
    WHOLE: "",
    BAZEL: "|".join(
        (
            r"(include|share/(?!bazel/)[^/]+)/.*",
            r"bin/(grpc_.*|protoc.*)",
            r"lib/lib(grpc_unsecure|grpc_authorization_provider|grpc_plugin_support|protoc)\..*",
            r"lib/jvm/(jmods/.*|lib/(src\.zip|ct\.sym|fonts/.*|server/classes_(coh|nocoops).*))",
        )
    ),
    # Of a compiler. bazel/toolchains.py lays out what Bazel's actions get.
    FOR_BAZEL: "|".join(
        (
            r"libexec/gcc/.*/(cc1obj|cc1objplus|lto1)",
            r"lib/gcc/.*/plugin/.*",
            r"lib/lib(bfd|ctf.*|opcodes)\.a",
            r"lib/(gcc/.*/)?libstdc\+\+\.so.*",
            r"share/.*|[^/]+/sysroot/usr/(share|lib64/(locale|gconv))/.*",
            r"bin/nvlink",
        )
    ),
}
#: The packages that a part needs no file of, and does not download.
_UNUSED_PACKAGES = {FOR_BAZEL: "cuda-nvvm-impl|libnvptxcompiler-dev.*|libstdcxx|tzdata"}


def lock_of(lock: CondaLock, part: str) -> CondaLock:
    is_unused = re.compile(_UNUSED_PACKAGES.get(part, "")).fullmatch
    return replace(lock, packages=tuple(p for p in lock.packages if not is_unused(p.name)))


def marker_of(prefix: Path, part: str) -> Path:
    """Checkouts that leave out different files may share a cache folder."""
    digest = short_digest(LEFT_OUT[part], _UNUSED_PACKAGES.get(part, ""))
    return prefix / (COMPLETE if part == WHOLE else f"{COMPLETE}-{digest}")


def markers_in(prefix: Path) -> list[Path]:
    return list(prefix.glob(f"{COMPLETE}*"))


def is_unpacked(prefix: Path, part: str) -> bool:
    return any(is_complete(marker_of(prefix, one)) for one in dict.fromkeys((part, WHOLE)))


def has_any_part(prefix: Path) -> bool:
    return any(map(is_complete, markers_in(prefix)))
