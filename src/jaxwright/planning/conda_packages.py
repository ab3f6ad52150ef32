"""The conda-forge packages that a build of kernels asks for."""

import re
from collections.abc import Sequence

from jaxwright.downloads import conda_pins
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.locks import Locks
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.request.request import Request

_OF_CUDA = re.compile(r"cuda-|libcu(?!rl|ps)|libn(v|pp)|cudnn|cutensor|nccl")


def read(
    context: Context, asking: Context, request: Request, locks: Locks, majors: Sequence[int]
) -> dict[int, CondaLock]:
    """Return their lock for each CUDA release. NVIDIA's packages must match our nvcc."""
    specs, file, found = request.conda_packages, request.conda_lock, {}
    is_of_cuda = any(map(_OF_CUDA.match, specs))
    if is_of_cuda and file and len(majors) > 1:
        raise UsageError("One --conda_lock cannot pin NVIDIA's packages for two CUDA releases.")
    for major in majors if specs else ():
        release = locks.toolchain(f"cuda{major}").version.rpartition(".")[0]
        wanted = [*specs, *[f"cuda-version={release}"] * is_of_cuda]
        found[major] = conda_pins.packages(context, locks, wanted, file, asking)
    return found
