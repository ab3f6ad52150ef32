"""What tells Bazel of a request: its folder, its rc file, and the one that plain `bazel` reads."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from jaxwright.bazel import cross, rcfile, toolchains
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.locks import LockedWheel
from jaxwright.host.context import Context
from jaxwright.host.pythons import Interpreter

#: The folders of requests, in build/inputs. Those of other commands are named after them.
CONFIGURED, BUILT = "configured", "build"
#: What our rules need in any workspace. Ours has them, with the reasons, in .bazelrc.
STARTUP_OPTIONS = ("--host_jvm_args=-DBAZEL_TRACK_SOURCE_DIRECTORIES=1",)
SANDBOX_OPTIONS = ("--sandbox_add_mount_pair=/tmp",)

_REPOSITORIES = {"cxx": "gcc", "nvcc": "nvcc", "nvidia": "nvidia"}  # By role.
_CROSS_GCC, _CROSS_RUNTIME = "aarch64_gcc", "aarch64_cudart"


def toolchain_folders(
    context: Context, locks: Mapping[str, CondaLock], cuda_runtime: LockedWheel | None
) -> dict[str, Path]:
    """Return each repository's folder, by its name less `jaxwright_`."""
    folders = {
        _CROSS_GCC if lock.name == cross.GCC else _REPOSITORIES[role]: toolchains.repository(
            context, lock
        )
        for role, lock in locks.items()
    }
    if cuda_runtime:
        folders[_CROSS_RUNTIME] = cross.runtime_repository(context, cuda_runtime)
    return folders


def repository_options(
    python: Interpreter, folders: Mapping[str, Path], request: Path
) -> list[str]:
    """Return the options that say where the folders of jaxlib/tools/repositories.bzl are."""
    names = (*_REPOSITORIES.values(), _CROSS_GCC, _CROSS_RUNTIME)
    values = {
        "JAXWRIGHT_PYTHON": python.executable,
        "JAXWRIGHT_PYTHON_FINGERPRINT": python.digest,
        # Empty for one that is not needed, or the shell's variables would count.
        **{f"JAXWRIGHT_{name.upper()}": folders.get(name, "") for name in names},
        rcfile.REQUEST: request,
    }
    return [f"--repo_env={name}={value}" for name, value in values.items()]


def whole_rc(root: Path, home_rc: Path | None, generated: str) -> str:
    """Return all that plain `bazel` reads, with `generated` for the last request's options."""
    own = os.fsdecode((root / ".bazelrc").read_bytes())
    own = re.sub(rf"(?m)^\s*(try-)?import .*{re.escape(rcfile.GENERATED)}.*", "", own)
    home = f"try-import {rcfile.quote(str(home_rc))}" if home_rc else ""
    return "\n".join([own, home, generated])


def startup_options(whole_rc: Path) -> list[str]:
    return ["--noworkspace_rc", "--nohome_rc", f"--bazelrc={whole_rc}"]


def takes_over(root: Path, request: Path) -> bool:
    """Whether plain `bazel` is to build `request` from now on.

    What `--configure_only` set up lasts until it is run again. Without it, the last `build` counts.
    """
    ranks = {CONFIGURED: 2, BUILT: 1}
    current = rcfile.request_in(root)
    if current is None or current.parent != request.parent or not current.is_dir():
        return True
    return ranks.get(request.name, 0) >= ranks.get(current.name, 0)
