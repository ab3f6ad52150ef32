"""NVIDIA's driver and libraries, loaded as JAX would load them."""

import ctypes
import importlib
from pathlib import Path
from typing import Any

_COMPUTE_CAPABILITY = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR.


def driver() -> dict[str, Any]:
    """Makes no context, so it takes none of a GPU's memory."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return {"error": str(error)}

    def integer(function: Any, *arguments: int) -> int:
        value = ctypes.c_int()
        function(ctypes.byref(value), *arguments)
        return value.value

    status, gpus = cuda.cuInit(0), []
    for index in range(0 if status else integer(cuda.cuDeviceGetCount)):
        device, name = integer(cuda.cuDeviceGet, index), ctypes.create_string_buffer(256)
        cuda.cuDeviceGetName(name, len(name), device)
        major, minor = (integer(cuda.cuDeviceGetAttribute, n, device) for n in _COMPUTE_CAPABILITY)
        gpus.append([name.value.decode(errors="replace"), f"sm_{major}{minor}"])
    mapped = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    return {
        "library": next((line[line.index("/") :] for line in mapped if "/libcuda.so" in line), ""),
        "cuda": integer(cuda.cuDriverGetVersion),
        "status": status,
        "gpus": gpus,
    }


def versions(kernels_package: str, component: str) -> dict[str, int | None]:
    """Asking makes the kernels wheel load the library, along its own search path."""
    module = importlib.import_module(f"{kernels_package}._versions")
    try:
        loaded = getattr(module, f"{component}_get_version")()
    except Exception:  # Some need a driver to answer, and none says why it did not load.
        loaded = None
    return {"built": getattr(module, f"{component}_build_version")(), "loaded": loaded}


def load_error(library: str) -> str:
    try:
        ctypes.CDLL(library)
    except OSError as error:
        return str(error)
    return ""


def toolkit() -> str | None:
    """The folder in which JAX tells XLA to look for ptxas and libdevice."""
    folder: str | None = importlib.import_module("jax._src.lib").cuda_path
    return folder
