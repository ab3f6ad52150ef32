"""The GPU architectures that are asked for, and those that the pinned nvcc can compile for."""

import re
from collections.abc import Sequence

from jaxwright import cuda
from jaxwright.downloads import conda
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.errors import UsageError
from jaxwright.host.context import Context


def compilable(
    context: Context, nvcc: CondaLock, wanted: Sequence[str], *, or_ptx: bool = False
) -> tuple[str, ...]:
    """Return `wanted`, or refuse it. With `or_ptx`, an earlier GPU's PTX serves an unknown one."""
    if tuple(wanted) in cuda.DEFAULT_ARCHITECTURES.values():
        return tuple(wanted)
    listing = context.output_of([conda.prefix_of(context, nvcc) / "bin/nvcc", "--list-gpu-arch"])
    known = sorted(map(int, re.findall(rb"compute_(\d+)", listing or b"")))
    found = []
    for architecture in wanted:
        number = int(re.sub(r"\D", "", architecture))
        if number in known:
            found.append(architecture)
        elif or_ptx and (earlier := [other for other in known if other < number]):
            found.append(f"compute_{earlier[-1]}")
        else:
            raise UsageError(
                f"--cuda_compute_capabilities: nvcc {nvcc.version} cannot compile for "
                f"{architecture}. It has {', '.join(f'sm_{other}' for other in known)}.",
                f"To pin a later nvcc, edit `specs` in {nvcc.file_name}, and run: "
                "jaxwright lock --toolchains",
            )
    return tuple(dict.fromkeys(found))


def asked_for(context: Context, given: str | None, cuda_major: int) -> tuple[str, ...]:
    """Return the architectures that a value of --cuda_compute_capabilities names."""
    if given == "local":
        query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
        found = re.findall(rb"(\d+)\.(\d)", context.output_of(query) or b"")
        if not found:
            raise UsageError(
                "--cuda_compute_capabilities=local found no GPU: nvidia-smi is missing or lists "
                "none.",
                "Name the architectures instead, such as sm_87.",
            )
        given = ",".join(f"sm_{int(major + minor)}" for major, minor in found)
    return cuda.parse_architectures(given, cuda_major) if given else ()
