"""A plan of JAX's wheels: a recipe for each wheel, in sets."""

from collections.abc import Mapping
from pathlib import Path

from packaging.version import Version

from jaxwright.bazel.request import BazelRequest
from jaxwright.downloads.locks import ReleaseLock
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python
from jaxwright.jax_wheels.bases import Base, Compiled, Nightly
from jaxwright.jax_wheels.checkout.checkout import Checkout
from jaxwright.jax_wheels.checkout_plan import CheckoutBuild
from jaxwright.kernels.compile_plan import KernelPlan
from jaxwright.kernels.folder import KernelFolder
from jaxwright.kernels.workspace_build import WorkspacePlan
from jaxwright.pipeline.plan import SOURCE, Origin, Plan, WheelKey
from jaxwright.wheel.distributions import Kind
from jaxwright.wheel.machines import Machine
from jaxwright.wheel.overlay import OverlayFile
from jaxwright.wheel.provenance import PatchRecord


@frozen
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


@frozen
class Unlayered:
    """A base with only the user's changes. `jax` is always so, since we add nothing to it."""

    key: WheelKey
    base: Base
    overlay: tuple[OverlayFile, ...]


@frozen
class PassedThrough:
    """A wheel just as the JAX checkout makes it."""

    key: WheelKey
    target: str


@frozen
class CacheWheel:
    """The compilation cache alone, for stock JAX."""

    key: WheelKey


Recipe = Layered | Unlayered | PassedThrough | CacheWheel


def origin_of(recipe: Recipe) -> Origin:
    if not isinstance(recipe, Layered | Unlayered):
        return Origin(SOURCE) if isinstance(recipe, PassedThrough) else Origin()
    base = recipe.base
    commit = base.commit if isinstance(base.origin, Nightly) else None
    return Origin(base.origin.name, base.reason, base.is_stale, commit)


@frozen
class SetPlan:
    """The wheels that are installed together: those of one machine, Python and CUDA release."""

    machine: Machine
    qualifier: str  # The machine's name, if the plan has several.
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
    official: tuple[Base, ...] = ()  # With --nolayer: those that nothing changes.
    workspace: WorkspacePlan | None = None  # If our own Bazel has work to do.

    @property
    def label(self) -> str:
        """Such as cp312-cuda13, or cp312-aarch64."""
        bases = (
            *(w.base for w in self.wheels if isinstance(w, Layered | Unlayered)),
            *self.official,
        )
        majors = {base.project.cuda_major for base in bases}
        parts = [self.python.abi, *(f"cuda{major}" for major in majors if major), self.qualifier]
        return "-".join(filter(None, parts))

    @property
    def layered(self) -> list[Layered]:
        return [recipe for recipe in self.to_build if isinstance(recipe, Layered)]

    @property
    def on_bases(self) -> list[Layered | Unlayered]:
        return [recipe for recipe in self.to_build if isinstance(recipe, Layered | Unlayered)]

    @property
    def bases(self) -> list[Base]:
        """Those of the wheels to build, and jaxlib's if only its headers are needed."""
        kinds = {recipe.base.project.kind for recipe in self.layered}
        compiles = kinds - {Kind.PJRT}
        bases = [recipe.base for recipe in self.on_bases]
        return list(dict.fromkeys([*bases, self.headers] if self.headers and compiles else bases))

    @property
    def checkout_targets(self) -> list[str]:
        makers = (*(base.origin for base in self.bases), *self.to_build)
        return [maker.target for maker in makers if isinstance(maker, Compiled | PassedThrough)]


@frozen(kw_only=True)
class JaxPlan(Plan):
    sets: tuple[SetPlan, ...]
    suffix: str | None  # Of every wheel's version. None gives each a fingerprint.
    bazel: BazelRequest
    smoke_python: str | None  # The one that the user named for the tools, if the wheels suit it.
    is_release: bool
    configure_only: bool
    overlay_records: Mapping[Path, str]  # To be written.

    # What the wheels are made from.
    checkout: Checkout | None
    xla: Path | None
    users_kernels: tuple[KernelFolder, ...]
    patches: tuple[PatchRecord, ...]
    overlay_files: tuple[OverlayFile, ...]  # Those that no patch made.
    version_settings: Mapping[str, str]  # The ML_WHEEL_* and SOURCE_DATE_EPOCH values.

    @property
    def recipes(self) -> dict[WheelKey, Recipe]:
        return {recipe.key: recipe for one in self.sets for recipe in one.to_build}
