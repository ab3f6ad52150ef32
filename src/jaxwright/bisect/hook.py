"""Runs at the start of every Python in a trial. It is copied there, and imports nothing of ours.

It notes that this Python ran and which `jax` it found. It also keeps a script that turns on JAX's
compilation cache away from the user's folder, and puts Python under a debugger when asked to.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

TRIAL, DEBUGGER = "JAXWRIGHT_TRIAL", "JAXWRIGHT_DEBUGGER"
WITNESS = "witness"


def _note(line: str) -> None:
    with open(f"{os.environ[TRIAL]}/{WITNESS}", "ab") as file:  # noqa: PTH123
        file.write(os.fsencode(f"{line}\n"))


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: "list[str] | None", target: object = None
    ) -> "ModuleSpec | None":
        if name not in ("jax", "jaxlib", "jax._src.compilation_cache"):
            return None
        spec = PathFinder.find_spec(name, path)
        if "." not in name:
            _note(spec.origin or "" if spec else "")
            return None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                if opener := vars(module).get("get_file_cache"):
                    own = f"{os.environ[TRIAL]}/compilation-cache"
                    vars(module)["get_file_cache"] = lambda *_: opener(own)

            vars(spec.loader)["exec_module"] = exec_module
        return spec


if TRIAL in os.environ and __name__ != "jaxwright.bisect.hook":
    if debugger := os.environ.pop(DEBUGGER, "").splitlines():
        os.execv(debugger[0], [*debugger, sys.executable, *sys.orig_argv[1:]])
    _note("")
    sys.meta_path.insert(0, _Finder)  # type: ignore[arg-type]
