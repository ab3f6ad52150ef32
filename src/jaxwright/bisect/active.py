"""The user's own environment, which `bisect` reads and never changes."""

import contextlib
import shutil
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxwright import LAUNCHED_FROM
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.cache import python_in
from jaxwright.host.context import Context
from jaxwright.host.pythons import Interpreter


@frozen
class ActiveEnvironment:
    folder: Path
    interpreter: Interpreter
    packages: Mapping[str, str]  # The version of each that an index can provide again.
    jax: Version

    @classmethod
    def find(cls, context: Context) -> "ActiveEnvironment | None":
        """Return it if there is one, and it has JAX."""
        named = map(context.environ.get, ("VIRTUAL_ENV", LAUNCHED_FROM, "CONDA_PREFIX"))
        if folder := next(filter(None, named), None):
            programs = [python_in(Path(folder))]
        else:
            on_path = shutil.which("python", path=context.environ.get("PATH"))
            programs = [Path(name).absolute() for name in (sys.executable, on_path) if name]
        for program in programs:
            with contextlib.suppress(UsageError):
                if jax := (interpreter := Interpreter.at(context, program, "jax")).packages["jax"]:
                    return cls._read(interpreter, Version(Version(jax).public))
        return None

    @classmethod
    def _read(cls, interpreter: Interpreter, jax: Version) -> "ActiveEnvironment":
        found = list(metadata.Distribution.discover(path=list(interpreter.search_path)))
        packages: dict[str, str] = {
            canonicalize_name(one.name): one.version
            for one in reversed(found)  # The first on the path wins.
            if one.name and "+" not in one.version and not _is_from_a_folder(one)
        }
        return cls(interpreter.executable.parents[1], interpreter, packages, jax)


def _is_from_a_folder(distribution: metadata.Distribution) -> bool:
    """conda records a folder for every package, but those are releases all the same."""
    origin = distribution.read_text("direct_url.json") or ""
    is_condas = (distribution.read_text("INSTALLER") or "").startswith("conda")
    return not is_condas and ("dir_info" in origin or "vcs_info" in origin)
