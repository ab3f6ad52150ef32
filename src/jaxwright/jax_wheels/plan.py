"""A plan: everything that a build will do, decided before anything is compiled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from packaging.version import Version

from jaxwright.downloads.locks import ReleaseLock
from jaxwright.host.abi import Python
from jaxwright.jax_wheels.bases import Base, Compiled
from jaxwright.jax_wheels.checkout_plan import CheckoutBuild
from jaxwright.jax_wheels.facts import Facts
from jaxwright.kernels.compile_plan import KernelPlan
from jaxwright.kernels.project.plan import ProjectBuild
from jaxwright.plugins.library import Library
from jaxwright.request.request import KernelsRequest, PluginRequest, Request
from jaxwright.wheel.distributions import Kind
from jaxwright.wheel.overlay import OverlayFile


class WheelKey(NamedTuple):
    name: str
    python: Python | None = None  # None if the wheel suits any.


@dataclass(frozen=True)
class Layered:
    """A base with our layer on it."""

    key: WheelKey
    base: Base
    overlay: tuple[OverlayFile, ...]
    packages: tuple[OverlayFile, ...]  # The Python that comes with kernel folders.

    @property
    def target(self) -> str:
        return f"//jaxlib/tools:{self.base.project.stem}_wheel"

    @property
    def layer_target(self) -> str:
        """That of the thin wheel of our Python, which needs no base and no compiler."""
        return f"//jaxlib/tools:{self.base.project.stem}_layer"


@dataclass(frozen=True)
class JaxWheel:
    """A prebuilt `jax` with files changed."""

    key: WheelKey
    base: Base
    overlay: tuple[OverlayFile, ...]


@dataclass(frozen=True)
class PassedThrough:
    """A wheel just as the JAX checkout makes it."""

    key: WheelKey
    target: str


@dataclass(frozen=True)
class KernelsWheel:
    key: WheelKey
    request: KernelsRequest
    package: str  # The folder in site-packages that JAX finds it by.


@dataclass(frozen=True)
class ProjectWheel:
    """What a project's own build backend makes."""

    key: WheelKey
    build: ProjectBuild


@dataclass(frozen=True)
class PluginWheel:
    key: WheelKey
    request: PluginRequest
    package: str
    library: Library


@dataclass(frozen=True)
class CacheWheel:
    """The compilation cache alone, for stock JAX."""

    key: WheelKey


StandaloneRecipe = KernelsWheel | PluginWheel | CacheWheel
Recipe = Layered | JaxWheel | PassedThrough | ProjectWheel | StandaloneRecipe
NO_BASE = "none"  # The origin of a stand-alone wheel.


def origin_of(recipe: Recipe) -> tuple[str, str]:
    """Return the name of a wheel's origin, and what decided it."""
    if isinstance(recipe, Layered | JaxWheel):
        return recipe.base.origin.name, recipe.base.reason
    return Compiled.name if isinstance(recipe, PassedThrough) else NO_BASE, ""


@dataclass(frozen=True)
class SetPlan:
    """The wheels that are installed together: those of one Python and one CUDA release."""

    python: Python
    wheels: tuple[Recipe, ...]
    to_build: tuple[Recipe, ...]  # Those that no earlier set of the plan has.
    kernels: KernelPlan
    headers: Base | None  # The jaxlib whose FFI headers the kernels are compiled with.
    checkout_build: CheckoutBuild | None
    version: Version | None  # None when each wheel gets its own fingerprint.
    accepted_by_jax: bool
    nightly: ReleaseLock | None = None  # The one whose version the set has.
    guessed: tuple[Base, ...] = ()  # Those that a dry run did not download and read.

    @property
    def label(self) -> str:
        """Such as cp312-cuda13."""
        majors = {w.base.project.cuda_major for w in self.wheels if isinstance(w, Layered)}
        return "-".join([self.python.abi, *(f"cuda{major}" for major in majors if major)])

    @property
    def layered(self) -> list[Layered]:
        return [recipe for recipe in self.to_build if isinstance(recipe, Layered)]

    @property
    def on_bases(self) -> list[Layered | JaxWheel]:
        return [recipe for recipe in self.to_build if isinstance(recipe, Layered | JaxWheel)]

    @property
    def projects(self) -> list[ProjectBuild]:
        return [recipe.build for recipe in self.to_build if isinstance(recipe, ProjectWheel)]

    @property
    def bases(self) -> list[Base]:
        """Those of the wheels to build, and jaxlib's if only its headers are needed."""
        kinds = {recipe.base.project.kind for recipe in self.layered}
        compiles = self.kernel_targets or kinds - {Kind.PJRT}
        bases = [recipe.base for recipe in self.on_bases]
        return list(dict.fromkeys([*bases, self.headers] if self.headers and compiles else bases))

    @property
    def checkout_targets(self) -> list[str]:
        makers = (*(base.origin for base in self.bases), *self.to_build)
        return [maker.target for maker in makers if isinstance(maker, Compiled | PassedThrough)]

    @property
    def kernel_targets(self) -> dict[str, str]:
        """For a wheel of kernels: the target of each library, and where that is installed."""
        if not any(isinstance(recipe, KernelsWheel) for recipe in self.to_build):
            return {}
        package = f"@jaxwright_request//kernels/{self.kernels.names[0]}"
        return {f"{package}:{p}.pack": to for p, to in self.kernels.destinations.items()}

    @property
    def workspace_targets(self) -> list[str]:
        return [*(recipe.target for recipe in self.layered), *self.kernel_targets]


@dataclass(frozen=True)
class Plan:
    request: Request
    facts: Facts
    sets: tuple[SetPlan, ...]
    #: Of every wheel's version. None gives each a fingerprint.
    suffix: str | None
    #: The ML_WHEEL_* and SOURCE_DATE_EPOCH values, from wherever they were set.
    version_settings: Mapping[str, str]
    timestamp: int
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def recipes(self) -> dict[WheelKey, Recipe]:
        return {recipe.key: recipe for one in self.sets for recipe in one.to_build}
