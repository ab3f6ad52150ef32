"""Whether NVIDIA's driver, and the GPUs behind it, can run the installed wheels."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxwright.checks.doctor.context import DoctorContext
from jaxwright.checks.inspection.findings import (
    DropEntry,
    Finding,
    Install,
    SetVariable,
    Step,
    entries_of,
)
from jaxwright.checks.inspection.gpus import has_gpu
from jaxwright.checks.inspection.installation import Package
from jaxwright.checks.report import CheckSkipped
from jaxwright.cuda import (
    COMPILE_TOOLS,
    FIRST_RELEASE_FOR,
    OLDEST_ARCHITECTURE,
    OLDEST_DRIVER,
    runs_on,
)
from jaxwright.wheel import fatbin

KERNEL_MODULE = Path("/proc/driver/nvidia/version")

_STUB, _NO_DEVICE = 34, 100  # CUresult.
_INSTALL = "Install NVIDIA's driver, version {} or later. Start a container with --gpus=all."


def driver(doctor: DoctorContext) -> str:
    major, found = doctor.cuda_major, _found(doctor)
    install = _INSTALL.format(OLDEST_DRIVER[major])
    if "error" in found:
        raise _fault(f"There is a GPU, but no driver library: {found['error']}", [], install)
    library, version = found["library"], f"{found['cuda'] // 1000}.{found['cuda'] % 1000 // 10}"
    if found["status"] == _STUB:
        detail = f"{library} is the toolkit's stub for linking, not a driver."
        raise _fault(detail, _avoiding(doctor, library), install)
    if found["status"] == _NO_DEVICE and "CUDA_VISIBLE_DEVICES" in doctor.environ:
        detail = f"CUDA_VISIBLE_DEVICES={doctor.environ['CUDA_VISIBLE_DEVICES']} hides every GPU."
        raise Finding(detail, SetVariable("CUDA_VISIBLE_DEVICES"))
    if found["status"]:
        detail = f"{library} does not start: cuInit returns {found['status']}."
        # They may differ in a sound install too, under NVIDIA's forward compatibility.
        if (module := _module_version()) and not library.endswith(f".so.{module}"):
            detail += f"\nIt does not match the kernel module, which is version {module}."
            reboot = "Reboot, so that the kernel loads the installed driver."
            raise _fault(detail, _avoiding(doctor, library), reboot)
        raise _fault(detail, [], install)
    if found["cuda"] // 1000 < major:
        raise _fault(
            f"{library} is for CUDA {version}, and {doctor.cuda_kernels.name} needs "
            f"CUDA {major}: driver {OLDEST_DRIVER[major]} or later.",
            doctor.switch_to_cuda(12) if found["cuda"] >= 12000 else [],
            install,
        )
    return f"{library} is for CUDA {version}, and sees {len(found['gpus'])} GPU(s)."


def architecture(doctor: DoctorContext) -> str:
    kernels = doctor.cuda_kernels
    if not (gpus := dict(_found(doctor).get("gpus", ()))):
        raise CheckSkipped("The driver sees no GPU.")
    for name, gpu in gpus.items():
        _require_compiler_for(doctor, name, gpu)
    if not (libraries := list(_architectures(doctor, kernels))):
        raise CheckSkipped(f"No library of {kernels.name} lists its architectures.")
    for name, gpu in gpus.items():
        for package, library, held in libraries:
            if not runs_on(held, gpu):
                detail = f"{library}, of {package}, has code for {' '.join(held)}"
                detail += f"\nand none of it runs on the {name} ({gpu})."
                raise _fault(detail, *_mend_architecture(doctor, package, gpu))
    return f"The wheels hold code for {', '.join(f'{name} ({gpu})' for name, gpu in gpus.items())}."


def _require_compiler_for(doctor: DoctorContext, name: str, gpu: str) -> None:
    """The wheels' own code may well run on a GPU for which XLA aborts when it compiles."""
    major, minor = FIRST_RELEASE_FOR.get(int(gpu.removeprefix("sm_")), (0, 0))
    if major < doctor.cuda_major:
        return
    tools = [name for name in COMPILE_TOOLS[major] if "nvvm" not in name]
    found = filter(None, map(doctor.installation.packages.get, tools))
    old = [str(package) for package in found if package.version.release[:2] < (major, minor)]
    steps = doctor.switch_to_cuda(major) if major > doctor.cuda_major else []
    if steps or old:
        held = f"The wheels are for CUDA {doctor.cuda_major}" if steps else f"You have {old[0]}"
        detail = f"XLA needs CUDA {major}.{minor} or later to compile for the {name} ({gpu})."
        raise Finding(
            f"{detail} {held}.", *steps, *(Install(f"{t}>={major}.{minor}") for t in tools)
        )


def _fault(detail: str, steps: list[Step], otherwise: str) -> Finding:
    return Finding(detail if steps else f"{detail}\n{otherwise}", *steps)


def _found(doctor: DoctorContext) -> dict[str, Any]:
    found: dict[str, Any] = doctor.driver.value()
    if not (has_gpu() or found.get("gpus")):
        raise CheckSkipped("This machine has no NVIDIA GPU.")
    return found


def _architectures(
    doctor: DoctorContext, kernels: Package
) -> Iterator[tuple[Package, Path, list[str]]]:
    """The base's smallest library that has any GPU code, and each that was compiled for it."""
    files = [file for file in kernels.files if re.fullmatch(r"[^/]+/[^/]+\.so", file.name)]
    for file in sorted(files, key=lambda file: (len(file.size), file.size)):
        if held := _held_by(kernels.root / file.name):
            yield kernels, kernels.root / file.name, held
            break
    for added in doctor.installation.kernels:
        if added.platform == "cuda" and (held := _held_by(added.library)):
            yield added.package, added.library, held


def _held_by(library: Path) -> list[str]:
    with contextlib.suppress(OSError):  # The check of RECORD reports it.
        return sorted(set(fatbin.architectures(library.read_bytes())), key=lambda a: (len(a), a))
    return []


def _mend_architecture(doctor: DoctorContext, package: Package, gpu: str) -> tuple[list[Step], str]:
    number, major = int(gpu.removeprefix("sm_")), doctor.cuda_major
    if number < OLDEST_ARCHITECTURE[12]:  # No JAX runs on it.
        return [SetVariable("JAX_PLATFORMS", "cpu")], ""
    if number < OLDEST_ARCHITECTURE[major]:
        return doctor.switch_to_cuda(12), ""
    flag = f"--cuda_compute_capabilities={gpu}"
    if not package.project:
        return [], f"Build {package.name} again with {flag}."
    build = f"jaxwright --enable_cuda --build_gpu_plugin --cuda_major_version={major}"
    return [], f"Compile the wheels for this GPU: {build} {flag} --jax_source=JAX_CHECKOUT"


def _module_version() -> str | None:
    with contextlib.suppress(OSError):
        if match := re.search(r"\s(\d{3}(?:\.\d+)+)\s", KERNEL_MODULE.read_text(errors="replace")):
            return match[1]
    return None


def _avoiding(doctor: DoctorContext, library: str) -> list[Step]:
    """Takes the library's folder off LD_LIBRARY_PATH, if it is there."""
    entries = entries_of(doctor.environ, "LD_LIBRARY_PATH")
    guilty = [entry for entry in entries if Path(entry, "libcuda.so.1").resolve() == Path(library)]
    return [DropEntry("LD_LIBRARY_PATH", entry) for entry in guilty]
