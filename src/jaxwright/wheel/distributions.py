"""The kinds of wheel, and the names that each goes by."""

import enum

from packaging.utils import canonicalize_name

from jaxwright import cuda
from jaxwright.frozen import frozen


class Kind(enum.Enum):
    """The values are the names that `--wheels` takes."""

    JAXLIB = "jaxlib"
    PJRT = "jax-cuda-pjrt"
    KERNELS = "jax-cuda-plugin"
    JAX = "jax"


#: Those that hold native code, and so may have to be compiled.
NATIVE_KINDS = (Kind.JAXLIB, Kind.PJRT, Kind.KERNELS)
CUDA_KINDS = frozenset({Kind.PJRT, Kind.KERNELS})


@frozen
class Distribution:
    """A distribution that we build."""

    kind: Kind
    cuda_major: int | None = None

    @classmethod
    def of(cls, kind: Kind, cuda_major: int) -> "Distribution":
        return cls(kind, cuda_major if kind in CUDA_KINDS else None)

    @classmethod
    def named(cls, name: str) -> "Distribution | None":
        """Return the native distribution of that name."""
        name = canonicalize_name(name)
        return next((project for project in DISTRIBUTIONS if project.name == name), None)

    @property
    def name(self) -> str:
        return self.kind.value.replace("cuda", f"cuda{self.cuda_major}")

    @property
    def stem(self) -> str:
        """The name as file names and Bazel targets spell it."""
        return self.name.replace("-", "_")

    @property
    def package(self) -> str:
        """The folder in site-packages that this wheel owns."""
        if self.kind is Kind.PJRT:
            return f"jax_plugins/xla_cuda{self.cuda_major}"
        return self.stem

    @property
    def version_file(self) -> str:
        return f"{self.package}/version.py"

    @property
    def essentials(self) -> tuple[str, ...]:
        """Files without which a base is of no use."""
        library = ("xla_cuda_plugin.so",) if self.kind is Kind.PJRT else ()
        return tuple(f"{self.package}/{name}" for name in ("__init__.py", "version.py", *library))

    @property
    def renames(self) -> dict[str, str]:
        """Where base files move to make room for ours."""
        if self.kind is Kind.PJRT:
            # It finds its library beside __file__, so it has to stay in this folder.
            return {f"{self.package}/__init__.py": f"{self.package}/_upstream.py"}
        return {}


DISTRIBUTIONS = tuple(
    dict.fromkeys(Distribution.of(kind, major) for major in cuda.MAJORS for kind in NATIVE_KINDS)
)
JAX = Distribution(Kind.JAX)
