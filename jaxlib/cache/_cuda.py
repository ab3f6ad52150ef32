"""The CUDA toolkit's files that XLA runs or links while it compiles GPU code."""

import os
import sys
from pathlib import Path

from ._digests import file_digest

_EXECUTABLE = ".exe" if sys.platform == "win32" else ""


def toolkit_digests(data_dir: str) -> dict[str, str]:
    """Looks in XLA's order, starting at `xla_gpu_cuda_data_dir`, and takes the first of each.

    To take all would make keys differ between hosts by files that neither uses.
    """
    preferred = [Path(data_dir)] if data_dir else []
    roots = [
        *(Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)),
        Path("/usr/local/cuda"),
        Path("/opt/cuda"),
        Path(sys.prefix),
    ]
    programs = [
        *(root / "bin" for root in preferred),
        *map(Path, filter(None, os.environ.get("PATH", "").split(os.pathsep))),
        *(root / "bin" for root in roots),
    ]
    bitcode = [*(root / "nvvm/libdevice" for root in preferred + roots), Path()]
    return {
        "ptxas": _first(programs, f"ptxas{_EXECUTABLE}"),
        "nvlink": _first(programs, f"nvlink{_EXECUTABLE}"),
        "libdevice": _first(bitcode, "libdevice.10.bc"),
    }


def _first(folders: list[Path], name: str) -> str:
    for folder in folders:
        try:
            return file_digest(folder / name)
        except OSError:
            continue
    return "none"
