"""What tells Bazel of a request: its folder, its rc file, and the one that plain `bazel` reads."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from jaxwright.bazel import rcfile, toolchains
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.host.context import Context
from jaxwright.host.pythons import Interpreter

#: The folders of requests, in build/inputs. Those of other commands are named after them.
CONFIGURED, BUILT = "configured", "build"
#: The repository of each role's toolchain, less `jaxwright_`. In capitals, that is its variable.
REPOSITORIES = {"cxx": "gcc", "nvcc": "nvcc", "nvidia": "nvidia"}
#: What our rules need in any workspace. Ours has them, with the reasons, in .bazelrc.
STARTUP_OPTIONS = ("--host_jvm_args=-DBAZEL_TRACK_SOURCE_DIRECTORIES=1",)
SANDBOX_OPTIONS = ("--sandbox_add_mount_pair=/tmp",)

_VARIABLES = {role: f"JAXWRIGHT_{name.upper()}" for role, name in REPOSITORIES.items()}


def repository_options(
    context: Context, python: Interpreter, locks: Mapping[str, CondaLock], request: Path
) -> list[str]:
    """Return the options that say where the folders of jaxlib/tools/repositories.bzl are."""
    values = {
        "JAXWRIGHT_PYTHON": python.executable,
        "JAXWRIGHT_PYTHON_FINGERPRINT": python.digest,
        # Empty for one that is not needed, or the shell's variables would count.
        **dict.fromkeys(_VARIABLES.values(), ""),
        **{_VARIABLES[role]: toolchains.repository(context, lock) for role, lock in locks.items()},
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
