"""The environment that the doctor looks at."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from jaxwright.checks.inspection import fix_commands, scratch
from jaxwright.checks.inspection.installation import Installation, Package
from jaxwright.checks.inspection.plugin_checks import NO_DRIVER
from jaxwright.checks.inspection.prober import Answer, Call, Prober, jax_settings
from jaxwright.checks.report import CheckSkipped
from jaxwright.host.context import Context
from jaxwright.wheel.projects import Kind

PROBE_TIMEOUT = 60
OLDEST_JAX = Version("0.4.38")
IMPORT_JAX: Call = ("loading.module", "jax")
DISCOVER: Call = ("plugins.discover",)


def path_entries(variable: str) -> list[str]:
    return value.split(os.pathsep) if (value := os.environ.get(variable)) else []


@dataclass(frozen=True)
class DoctorContext:
    context: Context
    installation: Installation
    folder: Path  # For what probes write.
    cache: str  # The compilation cache to look at, if any.

    @functools.cached_property
    def prober(self) -> Prober:
        jax = self.installation.packages.get("jax")
        if not jax or Version(jax.release) < OLDEST_JAX:
            raise CheckSkipped(f"this check needs jax {OLDEST_JAX} or later")
        bytecode = scratch.bytecode_option(self.context, self.installation, self.folder)
        # XLA_FLAGS has a check of its own. Probes run in another folder than the user's.
        settings = {"XLA_FLAGS": "", "PYTHONDONTWRITEBYTECODE": ""}
        for name in ("LD_LIBRARY_PATH", "PYTHONPATH"):
            if entries := path_entries(name):
                settings[name] = os.pathsep.join(map(_absolute, entries))
        python: list[str | Path] = [self.installation.python, bytecode]
        return Prober(self.context, python, self.folder, PROBE_TIMEOUT, settings, jax_settings())

    @functools.cached_property
    def on_cpu(self) -> dict[str, Answer]:
        calls = {"plugins": DISCOVER, "jit": ("runtime.jit",), "linalg": ("runtime.solve",)}
        answers = self.prober.ask_each(list(calls.values()), env=NO_DRIVER, first=DISCOVER)
        return dict(zip(calls, answers, strict=True))

    @functools.cached_property
    def on_gpu(self) -> list[Answer]:
        calls = [("runtime.jit",), ("runtime.solve",)]
        first = ("runtime.start", "cuda")
        return self.prober.ask_each(calls, env={"JAX_PLATFORMS": "cuda"}, first=first)

    @functools.cached_property
    def driver(self) -> Answer:
        return self.prober.ask_each([("nvidia.driver",)])[0]

    @property
    def cuda_kernels(self) -> Package:
        if not (found := self.installation.cuda(Kind.KERNELS)):
            raise CheckSkipped("no CUDA plugin is installed")
        return found[0]

    @property
    def cuda_major(self) -> int:
        assert self.cuda_kernels.project
        assert self.cuda_kernels.project.cuda_major
        return self.cuda_kernels.project.cuda_major

    def pip(self, verb: str, *arguments: str) -> str:
        return fix_commands.pip(self.installation, verb, *arguments)

    def reinstall(self, *packages: Package) -> str:
        return fix_commands.reinstall(self.installation, packages)

    def switch_to_cuda_12(self) -> str:
        old = [p.name for p in self.installation.of_jax if p.project and p.project.cuda_major]
        wanted = f"jax-cuda12-plugin[with-cuda]=={self.cuda_kernels.release}"
        # cuDNN and NCCL share their file names with their CUDA 12 namesakes.
        old += [name for name in self.installation.packages if name.endswith("-cu13")]
        return f"{self.pip('uninstall', *old)} && {self.pip('install', wanted)}"


def _absolute(entry: str) -> str:
    return entry if entry.startswith("$") else str(Path(entry).absolute())  # $ORIGIN and its kin.
