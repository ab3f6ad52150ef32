"""The conda-forge packages that a build of kernels asks for."""

import re
from collections.abc import Sequence

from jaxwright.downloads import conda_pins
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.locks import Locks
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.kernels.folder import KernelFolder
from jaxwright.kernels.request import CompileRequest
from jaxwright.wheel.machines import X86_64, Machine

_OF_CUDA = re.compile(r"cuda-|libcu(?!rl|ps)|libn(v|pp)|cudnn|cutensor|nccl")


def read(
    context: Context,
    download_context: Context,
    request: CompileRequest,
    folders: Sequence[KernelFolder],
    locks: Locks,
    majors: Sequence[int],
    machine: Machine = X86_64,
) -> dict[int, CondaLock]:
    """Return their lock for each CUDA release. NVIDIA's packages must match our nvcc."""
    given = (*request.conda_packages, *(s for one in folders for s in one.settings.conda_packages))
    # A comma before a name parts two packages. Before an operator it is within one's version.
    specs = {one.strip() for spec in given for one in re.split(r",(?=\s*[A-Za-z_])", spec)}
    for spec in (spec for spec in specs if not re.fullmatch(r"\w[\w.*+!<>=~|, -]*", spec)):
        raise UsageError(f"conda_packages: {spec!r} is not like fftw or eigen>=3.4.")
    file, found = request.conda_lock, {}
    is_of_cuda = any(map(_OF_CUDA.match, specs))
    if is_of_cuda and file and len(majors) > 1:
        raise UsageError("One --conda_lock cannot pin NVIDIA's packages for two CUDA releases.")
    for major in majors if specs else ():
        release = locks.toolchain(f"cuda{major}").version.rpartition(".")[0]
        wanted = [*specs, *[f"cuda-version={release}"] * is_of_cuda]
        found[major] = conda_pins.packages(context, locks, wanted, file, download_context, machine)
    return found
