"""What we know of CUDA: its releases, GPU architectures, drivers and libraries."""

import re
from collections.abc import Iterable, Mapping

from jaxwright.errors import UsageError

MAJORS = (12, 13)
DEFAULT_MAJOR = 12
OLDEST_DRIVER = {12: 525, 13: 580}
OLDEST_CUDNN = {12: (9, 0), 13: (9, 12)}
#: The driver's libraries. They must match the kernel module, so no wheel may hold them.
DRIVERS = ("libcuda.so*", "libnvidia-*")
#: The libraries that come in pip's `nvidia` packages.
PIP_LIBRARIES = ("libcu*", "libnv*", "libnccl*")
#: All that XLA needs in order to compile: ptxas, libdevice, and nvJitLink, which newer XLA prefers.
COMPILE_TOOLS = {
    12: ("nvidia-cuda-nvcc-cu12", "nvidia-nvjitlink-cu12"),
    13: ("nvidia-cuda-nvcc", "nvidia-nvvm", "nvidia-nvjitlink"),
}
#: Where conda's packages put headers and libraries.
CONDA_FOLDER = "targets/x86_64-linux"
#: What kernels may link, by its name in kernels.toml: the linker's name, and NVIDIA's project.
LIBRARIES = {
    "cublas": ("cublas", "cublas"),
    "cublaslt": ("cublasLt", "cublas"),
    "cufft": ("cufft", "cufft"),
    "curand": ("curand", "curand"),
    "cusolver": ("cusolver", "cusolver"),
    "cusparse": ("cusparse", "cusparse"),
    "nvrtc": ("nvrtc", "cuda-nvrtc"),
    "cuda": ("cuda", None),  # The driver, which no package brings.
}
#: NVIDIA's project for each of its libraries that a wheel may load, by the name in lib<name>.so.
PROJECTS = {
    **{name: project for name, project in LIBRARIES.values() if project},
    "cudart": "cuda-runtime",
    "cupti": "cuda-cupti",
    "nvJitLink": "nvjitlink",
    "cufftw": "cufft",
    "cusolverMg": "cusolver",
    "cudnn": "cudnn",
    "nccl": "nccl",
}
SONAMES = tuple(f"lib{name}.so*" for name in PROJECTS)
#: NVIDIA's too, but we know of no pip package for them.
OTHER_SONAMES = (
    *("libcublas*", "libcudnn*", "libcudss*", "libcufft*", "libcufile*", "libcusolver*"),
    *("libcusparse*", "libcutensor*", "libnpp*", "libnvjpeg*", "libnvshmem*"),
)
EXTRA = "with-cuda"  # The extra of a wheel that requires them.
#: The first CUDA release that can compile for each of the newer architectures.
FIRST_RELEASE_FOR = {
    **dict.fromkeys((100, 101, 120), (12, 8)),
    **dict.fromkeys((103, 121), (12, 9)),
    **dict.fromkeys((88, 110), (13, 0)),
    107: (13, 4),  # With an earlier release, XLA aborts on this GPU.
}
#: The oldest architecture that each CUDA release can compile for.
OLDEST_ARCHITECTURE = {12: 50, 13: 75}

#: What official wheels are built for, so our kernel runs wherever they do.
DEFAULT_ARCHITECTURES = {
    12: ("sm_50", "sm_60", "sm_70", "sm_80", "sm_90", "sm_100", "sm_101", "compute_120"),
    13: ("sm_75", "sm_80", "sm_90", "sm_100", "sm_110", "compute_120"),
}

# Jetson and its kin run no machine code but their own.
_EMBEDDED = (53, 62, 72, 87, 88, 101, 110)

_FIRST_WITH_SUFFIX = {"": 0, "a": 90, "f": 100}


def parse_architectures(text: str, cuda_major: int) -> tuple[str, ...]:
    """Parse a list of GPUs. `sm_90` is machine code; `compute_90` and `9.0` add PTX."""
    found = set()
    for word in text.lower().replace(",", " ").replace(";", " ").split() or [""]:
        match = re.fullmatch(r"(sm_|compute_|)([0-9]{1,2})(\.?)([0-9])([af]?)", word)
        if not match or bool(match[1]) == bool(match[3]):
            raise UsageError(
                f"--cuda_compute_capabilities: {word!r} is not like sm_80, compute_90 or 8.6."
            )
        number, suffix = int(match[2] + match[4]), match[5]
        first = FIRST_RELEASE_FOR.get(number, (0, 0))
        oldest = max(OLDEST_ARCHITECTURE[cuda_major], _FIRST_WITH_SUFFIX[suffix])
        # Whether any other exists is for the compiler to say, once it is at hand.
        if number < oldest or cuda_major < first[0]:
            raise UsageError(
                f"--cuda_compute_capabilities: CUDA {cuda_major} cannot compile for {word}.",
                f"The oldest of that kind is sm_{oldest}{suffix}."
                if number < oldest
                else f"That GPU needs CUDA {first[0]}.{first[1]} or later.",
            )
        found.add((number, suffix, match[1] or "compute_"))
    return tuple(
        f"{kind}{number}{suffix}"
        for number, suffix, kind in sorted(found)
        if kind == "compute_" or (number, suffix, "compute_") not in found
    )


def runs_on(held: Iterable[str], gpu: str) -> bool:
    """Whether code for the `held` architectures can run on the one that `gpu` names."""
    wanted = int(re.sub(r"\D", "", gpu))
    for kind, _, digits in (architecture.partition("_") for architecture in held):
        number = int(digits)
        is_same_family = number // 10 == wanted // 10 and wanted not in _EMBEDDED
        if number == wanted or (number < wanted and (kind == "compute" or is_same_family)):
            return True
    return False


def pip_package(project: str, cuda_major: int) -> tuple[str, str]:
    """Return the pip package of one of NVIDIA's projects, and the folder of its libraries."""
    if cuda_major == 12 or project in ("cudnn", "nccl"):
        return f"nvidia-{project}-cu{cuda_major}", f"nvidia/{project.replace('-', '_')}/lib"
    return f"nvidia-{project}", f"nvidia/cu{cuda_major}/lib"  # Its -cu13 names are empty.


def project_of(soname: str) -> str | None:
    return PROJECTS.get(soname.removeprefix("lib").partition(".so")[0])


def requirement(project: str, cuda_major: int, linked: Mapping[str, str]) -> str:
    """Return that on a project's pip package. `linked` has conda packages' versions, by name."""
    spellings = (f"lib{project}-dev", f"{project.replace('runtime', 'cudart')}-dev", project)
    wanted = ""
    if version := next(filter(None, map(linked.get, spellings)), None):
        major, minor = version.split(".")[:2]  # No older than the headers.
        wanted = f">={major}.{minor},<{int(major) + 1}"
    return f'{pip_package(project, cuda_major)[0]}{wanted}; extra == "{EXTRA}"'


def gencode(architecture: str) -> str:
    """Return nvcc's option. As in XLA, sm_90 is machine code, and compute_90 adds PTX."""
    kind, _, number = architecture.partition("_")
    code = f"sm_{number}" if kind == "sm" else f"[sm_{number},compute_{number}]"
    return f"--generate-code=arch=compute_{number},code={code}"


def cmake_architecture(architecture: str) -> str:
    kind, _, number = architecture.partition("_")
    return f"{number}-real" if kind == "sm" else number


def label(cuda_major: int) -> str:
    """Return the local version that tells a project's wheels apart."""
    return f"cu{cuda_major}"


def extra_for(cuda_major: int) -> str:
    """Return what stands for EXTRA in a wheel that has libraries for several CUDA releases."""
    return f"cuda{cuda_major}"


def major_of_label(local: str | None) -> int | None:
    return next((m for m in MAJORS if label(m) in (local or "").split(".")), None)
