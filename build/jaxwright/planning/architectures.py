"""GPU architectures, as `--cuda_compute_capabilities` names them."""

import re
from collections.abc import Iterable

from jaxwright import process
from jaxwright.console import Console
from jaxwright.errors import UsageError

#: What the pinned nvcc of each CUDA release can compile for.
SUPPORTED = {
    12: (50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 103, 120, 121),
    13: (75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121),
}

#: What official wheels are built for, so our kernel runs wherever they do.
DEFAULT = {
    12: ("sm_50", "sm_60", "sm_70", "sm_80", "sm_90", "sm_100", "sm_101", "compute_120"),
    13: ("sm_75", "sm_80", "sm_90", "sm_100", "sm_110", "compute_120"),
}

# Jetson and its kin run no machine code but their own.
_EMBEDDED = (53, 62, 72, 87, 88, 101, 110)

_FIRST_WITH_SUFFIX = {"": 0, "a": 90, "f": 100}


def parse(text: str, cuda_major: int) -> tuple[str, ...]:
    """`sm_90` is machine code. `compute_90` and `9.0` add PTX, which later GPUs can run too."""
    found = set()
    for word in text.lower().replace(",", " ").replace(";", " ").split() or [""]:
        match = re.fullmatch(r"(sm_|compute_|)([0-9]{1,2})(\.?)([0-9])([af]?)", word)
        if not match or bool(match[1]) == bool(match[3]):
            raise UsageError(
                f"--cuda_compute_capabilities: {word!r} is not like sm_80, compute_90 or 8.6."
            )
        number, suffix = int(match[2] + match[4]), match[5]
        if number not in SUPPORTED[cuda_major] or number < _FIRST_WITH_SUFFIX[suffix]:
            raise UsageError(
                f"--cuda_compute_capabilities: CUDA {cuda_major} cannot compile for {word}.",
                f"It has {', '.join(f'sm_{number}' for number in SUPPORTED[cuda_major])}.",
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


def of_local_gpus(console: Console) -> str:
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    found = re.findall(rb"(\d+)\.(\d)", process.output_of(console, query) or b"")
    if not found:
        raise UsageError(
            "--cuda_compute_capabilities=local found no GPU: nvidia-smi is missing or lists none.",
            "Name the architectures instead, such as sm_87.",
        )
    return ",".join(f"sm_{int(major + minor)}" for major, minor in found)
