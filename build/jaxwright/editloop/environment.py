"""The Python environment that `--install` puts wheels into."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from jaxwright import LAUNCHED_FROM, process
from jaxwright.console import Console
from jaxwright.errors import UsageError
from jaxwright.tools import executable_named
from jaxwright.wheel.tags import Python

_DESCRIBE = """\
import json, os, sys, sysconfig
paths = sysconfig.get_paths()
is_marked = os.path.exists(os.path.join(paths["stdlib"], "EXTERNALLY-MANAGED"))
print("\\n" + json.dumps({
    "minor": sys.version_info.minor,
    "free_threaded": "t" in getattr(sys, "abiflags", ""),
    "packages": paths["platlib"],
    "is_the_systems": is_marked and sys.prefix == sys.base_prefix,
}))
"""


@dataclass(frozen=True)
class Environment:
    executable: Path
    python: Python
    packages: Path

    @classmethod
    def find(cls, console: Console, named: str, variables: Mapping[str, str]) -> "Environment":
        """`named` is its folder or its python. If that is empty, the active one."""
        candidates = (variables.get(n) for n in ("VIRTUAL_ENV", LAUNCHED_FROM, "CONDA_PREFIX"))
        chosen = named or next(filter(None, candidates), None)
        if chosen is None:
            raise UsageError(
                "--install found no active environment.",
                "Activate one, or name its folder or its python: --install=PATH",
            )
        executable = _python_of(chosen)
        output = process.output_of(console, [executable, "-I", "-c", _DESCRIBE])
        try:
            facts = json.loads((output or b"\n").splitlines()[-1])
            environment = cls(executable, Python.described_by(facts), Path(facts["packages"]))
        except (KeyError, TypeError, ValueError):
            raise UsageError(f"--install: {executable} is not a working Python.") from None
        if facts["is_the_systems"] or not os.access(environment.packages, os.W_OK):
            raise UsageError(
                f"--install: {environment.packages} is the system's, or is not writable.",
                "Use a virtual environment.",
            )
        return environment

    def installed(self, name: str) -> list[metadata.Distribution]:
        return list(metadata.Distribution.discover(name=name, path=[str(self.packages)]))


def _python_of(chosen: str) -> Path:
    folder = Path(os.path.expanduser(chosen))  # noqa: PTH111 (Path raises on an unknown user)
    if not folder.is_dir():
        return executable_named(chosen, "--install")
    for name in ("bin/python", "Scripts/python.exe", "python.exe"):
        if (folder / name).is_file():
            return (folder / name).absolute()
    raise UsageError(f"--install: {folder} is not an environment: it has no bin/python.")
