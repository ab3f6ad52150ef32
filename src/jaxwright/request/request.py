"""A request for wheels, whichever command or API call made it. The core is given nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from jaxwright.host.abi import Python
from jaxwright.kernels.pyproject import Pyproject
from jaxwright.plugins.description import PluginDescription
from jaxwright.wheel.distributions import Kind
from jaxwright.wheel.machines import NATIVE, Machine


@dataclass(frozen=True)
class KernelsRequest:
    name: str
    version: Version | None
    folder: Path
    min_jaxlib: Version
    with_cuda: bool | None  # None compiles the .cu files if there are any.
    #: The .dist-info files that its pyproject.toml gives, if that is where its name is from.
    info: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Pep517Request:
    """For a project that has a build of its own."""

    pyproject: Pyproject
    min_jaxlib: Version | None
    with_cuda: bool | None
    config_settings: Mapping[str, str | list[str]]
    exclude: tuple[str, ...]


@dataclass(frozen=True)
class PluginRequest:
    name: str
    version: Version | None
    library: Path
    description: PluginDescription
    exclude: tuple[str, ...]


@dataclass(frozen=True)
class ConfigureRequest:
    """For `configure`, which makes no wheel."""

    folder: Path
    min_jaxlib: Version
    cuda_major: int | None
    architectures: tuple[str, ...]
    nvidia_libraries: bool
    bazel_path: str | None


@dataclass(frozen=True, kw_only=True)
class Request:
    # Which wheels. There is a set for each Python with each CUDA release.
    kinds: tuple[Kind, ...] = ()
    pass_through: tuple[str, ...] = ()
    jax_cache: bool = False
    own_wheel: KernelsRequest | Pep517Request | PluginRequest | None = None
    gpu_platform: str | None = None
    pythons: tuple[Python, ...] = ()  # With none, that of `install` or of the tools.
    cuda_majors: tuple[int, ...] = ()  # With none, the bases decide.
    machine: Machine = NATIVE

    # What goes into them.
    base_version: Version | None = None
    nightly: bool = False  # Build on the best nightly, or with no checkout the newest.
    base_wheels: tuple[Path, ...] = ()
    patches: tuple[Path, ...] = ()
    overlays: tuple[Path, ...] = ()
    kernels: tuple[Path, ...] = ()
    conda_packages: tuple[str, ...] = ()
    conda_lock: Path | None = None
    compute_capabilities: str | None = None
    version_suffix: str | None = None  # Empty for the bare version.
    strip: bool = False

    # How they are built.
    jax_source: str | None = None
    from_source: tuple[Kind, ...] | None = None  # None for auto.
    native_flags: Mapping[str, str | bool] = field(default_factory=dict)
    python_bin_path: str | None = None
    bazel_path: str | None = None
    bazel_options: tuple[str, ...] = ()
    bazel_startup_options: tuple[str, ...] = ()
    remote_cache: str | None = None
    remote_executor: str | None = None

    # Where they go.
    output_path: Path
    is_release: bool = False
    index: Path | None = None
    index_url: str | None = None  # It ends in /simple/.
    smoke: bool = False
    test_command: tuple[str, ...] = ()
    test_requires: tuple[str, ...] = ()
    install: str | None = None  # Empty for the active environment.
    editable: bool = False
    dry_run: bool = False
    configure_only: bool = False

    #: The flags that were given, by name, as a command line spells them.
    given: Mapping[str, list[str]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
