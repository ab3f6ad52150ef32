"""Runs the user's own Python as they would: in their folder, and with their variables."""

import ast
import contextlib
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jaxwright.checks.doctor.bisection import culprits_among
from jaxwright.checks.inspection import xla_flags
from jaxwright.checks.inspection.findings import (
    DropEntry,
    SetVariable,
    VariableStep,
    changed,
    entries_of,
)
from jaxwright.checks.inspection.installation import Installation
from jaxwright.checks.inspection.prober import PROBES, TimedOut, death_of
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.scratch import isolating_variables

NO_USER_SITE = SetVariable("PYTHONNOUSERSITE", "1")
NO_XLA_FLAGS = SetVariable("XLA_FLAGS")
#: Python's own way to say it. The probe obeys it on every version.
NO_WORKING_FOLDER = SetVariable("PYTHONSAFEPATH", "1")

#: `import jax` leaves these for later, or did in some release.
PUBLIC_MODULES = (
    *(f"jax.{name}" for name in ("numpy", "lax", "nn", "random", "image", "flatten_util")),
    *(f"jax.scipy.{name}" for name in ("linalg", "special", "stats", "signal", "optimize")),
)

_LISTS = ("LD_PRELOAD", "LD_LIBRARY_PATH", "PYTHONPATH", "DYLD_INSERT_LIBRARIES")
#: How the names begin of the variables that Python, the loader, JAX or NumPy read.
_PREFIXES = (
    *("JAX", "XLA_", "TF_", "PJRT_", "ENABLE_PJRT_", "CUDA_", "ROCM_", "HIP_", "TPU_", "LIBTPU_"),
    *("LD_", "DYLD_", "GLIBC_", "MALLOC_", "PYTHON", "NPY_", "SCIPY_", "OPENBLAS_", "OMP_", "MKL_"),
)
_NAMES_AN_OUTPUT = ("JAX_COMPILATION_CACHE_DIR", "JAX_DUMP_IR_TO")
_TOLD = "jaxwright: {"


@frozen
class Run:
    failure: str  # Empty if JAX computed.
    output: str = ""
    files: Sequence[str] = ()  # The stack at the failure, innermost first.
    imported: bool = False
    platform: str = ""
    modules: Sequence[str] = ()  # The top-level modules that it imported from files.
    unimported: Sequence[str] = ()  # Those of PUBLIC_MODULES that failed.


@dataclass
class Session:
    """Each set of variables is run once, whichever check asks."""

    context: Context
    installation: Installation  # As it is once nothing hides JAX's packages.
    python: Sequence[str | Path]  # With its options.
    scratch: Path
    timeout: float
    script: Path | None = None  # A file of the user's that `import jax` would run in JAX's place.
    _runs: dict[object, Run | TimedOut] = field(default_factory=dict, init=False)
    _locks: dict[str, threading.Lock] = field(default_factory=dict, init=False)

    def run(self, *changes: VariableStep, module: str = "") -> Run:
        """Computes with JAX, or only imports `module`. Raises TimedOut."""
        environ = changed(self.context.environ, *changes)
        with self._locks.setdefault(module, threading.Lock()):
            if (key := (module, frozenset(environ.items()))) not in self._runs:
                self._runs[key] = self._run(environ, module)
        if isinstance(found := self._runs[key], TimedOut):
            raise TimedOut(f"{found} It was importing {module}.") if module else found
        return found

    def culprits(self) -> list[VariableStep]:
        """The fewest changes outside the packages with which JAX computes, if any will do."""
        if not self.run().failure:
            return []
        suspects = self._suspects()

        def failure(kept: tuple[VariableStep, ...]) -> str:
            return self.run(*(step for step in suspects if step not in kept)).failure

        def named(kept: tuple[VariableStep, ...]) -> dict[VariableStep, str]:
            """Tries first, and alone, a variable that the error names."""
            for step in (step for step in kept if step.variable in failure(kept)):
                if not failure(tuple(other for other in kept if other != step)):
                    return {step: ""}
            return {}

        if (found := culprits_among(suspects, failure, named)) is not None:
            return list(found)
        if failure(()) == failure(suspects):
            return []
        # One of them is needed, as LD_LIBRARY_PATH is on many clusters.
        return next(([step] for step in suspects if not self.run(step).failure), [])

    def _suspects(self) -> tuple[VariableStep, ...]:
        environ, installation = self.context.environ, self.installation
        needed = {p.root for p in (*installation.of_jax, *installation.dependencies)}
        found: list[VariableStep] = [
            DropEntry(variable, entry)
            for variable in _LISTS
            for entry in entries_of(environ, variable)
            if variable != "PYTHONPATH" or Path(entry).resolve() not in needed
        ]
        exempt = (*_LISTS, "PYTHONUSERBASE", NO_USER_SITE.variable, NO_WORKING_FOLDER.variable)
        names = sorted(name for name in environ if name.startswith(_PREFIXES))
        found += [SetVariable(name) for name in names if name not in exempt]
        if (user_site := installation.user_site) and user_site not in needed:
            found += [NO_USER_SITE] * user_site.is_dir()
        with contextlib.suppress(OSError):
            found += [NO_WORKING_FOLDER] * any(Path().iterdir())
        return tuple(dict.fromkeys(found))

    def _run(self, environ: Mapping[str, str], module: str) -> Run | TimedOut:
        with_folder = not environ.get(NO_WORKING_FOLDER.variable)
        if self.script and with_folder:
            return Run(f"it would run {self.script}", files=[str(self.script)])
        told: dict[str, Any] = {}

        def on_line(line: str) -> bool:
            if line.startswith(_TOLD):
                with contextlib.suppress(SyntaxError, ValueError):  # Other output may cut in.
                    told.update(ast.literal_eval(line.partition(" ")[2]))
            return line.startswith(_TOLD)

        options = ["nofolder"] * (not with_folder) + ["callback"] * ("XLA_FLAGS" in environ)
        options += ["only", module] if module else ["then", *PUBLIC_MODULES]
        result = replace(self.context, environ=environ).run(
            [*self.python, "-Xfaulthandler"],
            unlogged=["-c", (PROBES / "session.py").read_text(), *options],
            env=self._writing_elsewhere(environ),
            timeout=self.timeout,
            on_line=on_line,
        )
        if "error" not in told and (result.status or "modules" not in told):
            death = death_of(result, self.timeout)
            if isinstance(death.verdict, TimedOut):
                return death.verdict
            told |= {"error": str(death.verdict), "files": death.files}
        return Run(told.pop("error", ""), result.output, **told)

    def _writing_elsewhere(self, environ: Mapping[str, str]) -> dict[str, str]:
        settings = isolating_variables(self.scratch)
        settings["PYTHONDONTWRITEBYTECODE"] = ""  # Its options say where bytecode goes.
        if "JAX_TRACEBACK_FILTERING" not in environ:  # The stack says whose file failed.
            settings["JAX_TRACEBACK_FILTERING"] = "off"
        for name in _NAMES_AN_OUTPUT:
            if environ.get(name) and self._could_write(environ[name]):
                settings[name] = str(self.scratch / name)
        if variable := environ.get("XLA_FLAGS"):
            settings["TF_CPP_MIN_LOG_LEVEL"] = "1"  # So that XLA's warnings show.
            with contextlib.suppress(OSError):
                flags = xla_flags.split(xla_flags.text_of(variable))[0]
                settings["XLA_FLAGS"] = xla_flags.join(xla_flags.writing_to(self.scratch, flags))
        return settings

    def _could_write(self, place: str) -> bool:
        """A place that JAX cannot write to stays, since that may be what stops it."""
        if "://" in place:
            return "etils" in self.installation.packages
        present = nearest_present(Path(place).absolute())
        return os.access(present, os.W_OK | os.X_OK) and present.is_dir()


def nearest_present(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if os.path.lexists(place))
