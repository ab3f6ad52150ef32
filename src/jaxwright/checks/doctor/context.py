"""The environment that the doctor looks at."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from jaxwright.checks.doctor.session import Session
from jaxwright.checks.inspection.findings import (
    Finding,
    Install,
    Step,
    Uninstall,
    VariableStep,
    changed,
    entries_of,
)
from jaxwright.checks.inspection.installation import Installation, Package
from jaxwright.checks.inspection.prober import Answer, Call, Prober, TimedOut, is_jax_setting
from jaxwright.checks.inspection.scheduler import matches
from jaxwright.checks.report import CheckSkipped
from jaxwright.frozen import frozen
from jaxwright.wheel.distributions import Kind

OLDEST_JAX = Version("0.4.38")  # For probes. The session takes any.


@frozen
class DoctorContext:
    session: Session
    shadows: Sequence[Finding] = ()  # Other checks judge what will be left when these are mended.
    cache: str = ""  # The compilation cache to look at, if any.
    only: Sequence[str] = ()
    modules: Sequence[str] = ()  # Those that --module names.

    @property
    def installation(self) -> Installation:
        return self.session.installation

    @property
    def environ(self) -> Mapping[str, str]:
        return self.session.context.environ

    def wants(self, id: str) -> bool:
        return not self.only or matches(id, self.only)

    @functools.cached_property
    def prober(self) -> Prober:
        """Its processes have none of the user's JAX_ variables, XLA_FLAGS or working folder."""
        jax, session = self.installation.packages.get("jax"), self.session
        if not jax or Version(jax.release) < OLDEST_JAX:
            raise CheckSkipped(f"This check needs jax {OLDEST_JAX} or later.")
        steps = [s for found in self.shadows for s in found.steps if isinstance(s, VariableStep)]
        environ = {n: v for n, v in changed(self.environ, *steps).items() if not is_jax_setting(n)}
        settings = {"XLA_FLAGS": "", "PYTHONDONTWRITEBYTECODE": ""}
        for name in ("LD_LIBRARY_PATH", "PYTHONPATH"):
            if entries := entries_of(environ, name):
                settings[name] = os.pathsep.join(map(_absolute, entries))
        context = replace(session.context, environ=environ)
        return Prober(context, session.python, session.scratch, session.timeout, settings)

    def ask(self, *call: object) -> Answer:
        return in_time(self.prober.ask_each([call]))[0]

    @functools.cached_property
    def driver(self) -> Answer:
        call: Call = ("nvidia.driver",)
        return self.prober.ask_each([call])[0]

    @property
    def cuda_kernels(self) -> Package:
        if not (found := self.installation.cuda(Kind.KERNELS)):
            raise CheckSkipped("No CUDA plugin is installed.")
        return found[0]

    @property
    def cuda_major(self) -> int:
        assert self.cuda_kernels.project
        assert self.cuda_kernels.project.cuda_major
        return self.cuda_kernels.project.cuda_major

    def switch_to_cuda(self, major: int) -> list[Step]:
        old = [p for p in self.installation.of_jax if p.project and p.project.cuda_major]
        # cuDNN and NCCL share their file names with their namesakes for another CUDA.
        suffix = f"-cu{self.cuda_major}"
        old += [p for name, p in self.installation.packages.items() if name.endswith(suffix)]
        wanted = f"jax-cuda{major}-plugin[with-cuda]=={self.cuda_kernels.release}"
        return [*map(Uninstall, old), Install(wanted)]


def in_time(answers: list[Answer]) -> list[Answer]:
    """Raises TimedOut, so that no check takes a slow machine for a fault."""
    for answer in answers:
        if isinstance(answer.verdict, TimedOut):
            raise answer.verdict
    return answers


def _absolute(entry: str) -> str:
    return entry if entry.startswith("$") else str(Path(entry).absolute())  # $ORIGIN and its kin.
