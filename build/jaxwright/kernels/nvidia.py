"""NVIDIA's libraries: linked against stubs here, and found in pip's packages when they run."""

from collections.abc import Iterable
from dataclasses import dataclass

from jaxwright.fetch.locks import CondaLock

#: By the name in kernels.toml: the linker's name, and the project that it is part of.
_LIBRARIES = {
    "cublas": ("cublas", "cublas"),
    "cublaslt": ("cublasLt", "cublas"),
    "cufft": ("cufft", "cufft"),
    "curand": ("curand", "curand"),
    "cusolver": ("cusolver", "cusolver"),
    "cusparse": ("cusparse", "cusparse"),
    "nvrtc": ("nvrtc", "cuda-nvrtc"),
    "cuda": ("cuda", None),  # The driver, which no package brings.
}
NAMES = tuple(_LIBRARIES)

TARGET_FOLDER = "targets/x86_64-linux"


@dataclass(frozen=True)
class Linkage:
    options: list[str]
    requirements: list[str]


def linkage(names: Iterable[str], cuda_major: int, stubs: CondaLock, folder: str) -> Linkage:
    """For a library that is installed in `folder` of site-packages."""
    chosen = [_LIBRARIES[name] for name in sorted(set(names))]
    projects = sorted({project for _, project in chosen if project})
    to_site_packages = "/".join(".." for _ in folder.split("/"))
    paths = dict.fromkeys(_installed_folder(project, cuda_major) for project in projects)
    options = [f"-l{library}" for library, _ in chosen]
    options += [f"-Wl,-rpath,$ORIGIN/{to_site_packages}/{path}" for path in paths]
    return Linkage(options, [_requirement(project, cuda_major, stubs) for project in projects])


def _installed_folder(project: str, cuda_major: int) -> str:
    own = project.replace("-", "_") if cuda_major == 12 else f"cu{cuda_major}"
    return f"nvidia/{own}/lib"


def _requirement(project: str, cuda_major: int, stubs: CondaLock) -> str:
    """No older than the headers. CUDA 13 dropped the suffix; its -cu13 names are empty."""
    (package,) = (p for p in stubs.packages if p.name.removeprefix("lib") == f"{project}-dev")
    major, minor = package.version.split(".")[:2]
    name = f"nvidia-{project}{'-cu12' if cuda_major == 12 else ''}"
    return f'{name}>={major}.{minor},<{int(major) + 1}; extra == "with-cuda"'
