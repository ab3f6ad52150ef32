"""Whether this machine has an NVIDIA GPU, and which compiler XLA took for one."""

import os
import re
import subprocess
import sys
from pathlib import Path

_NVIDIA_DEVICES = ("/dev/nvidia0", "/dev/nvidiactl")
_WSL_DEVICE = "/dev/dxg"  # WSL2 has it for a GPU of any make.
_START_DRIVER = (
    "import ctypes; raise SystemExit(ctypes.CDLL('libcuda.so.1').cuInit(0) in (34, 100))"
)

#: With these variables, XLA logs its choice of compiler.
LOG_COMPILER = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "assemble_compilation_provider=3"}


def has_gpu() -> bool:
    if any(Path(device).exists() for device in _NVIDIA_DEVICES):
        return True
    if not Path(_WSL_DEVICE).exists():
        return False
    # Only NVIDIA's driver knows. 34 and 100 are its answers for a stub, and for no device.
    environ = {name: v for name, v in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    command = [sys.executable, "-Ic", _START_DRIVER]
    try:
        return not subprocess.run(command, env=environ, capture_output=True, timeout=60).returncode
    except subprocess.TimeoutExpired:
        return True  # There is a driver, and the checks will say that it hangs.


def compiler_in(log: str) -> str:
    """What a process with LOG_COMPILER said. Empty for an XLA that does not say."""
    if ptxas := re.search(r"Using ptxas\(path=(.*?), version=([\d.]+)\)", log):
        return f"ptxas {ptxas[2]} ({ptxas[1]})"
    other = re.search(r"Using (?:only )?(libnvjitlink|libnvptxcompiler|the driver) for comp", log)
    return other[1].replace("libnvjitlink", "nvJitLink") if other else ""
