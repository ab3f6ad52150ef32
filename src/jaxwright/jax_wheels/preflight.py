"""Finds in seconds what would otherwise stop a compile after hours."""

import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from jaxwright import cuda
from jaxwright.bazel import options as bazel_options
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.host.context import Context
from jaxwright.jax_wheels.checkout_plan import CheckoutBuild
from jaxwright.jax_wheels.resources import GB, Resources, file_system_of

LEAST_MEMORY, ENOUGH_MEMORY = 2 * GB, 10 * GB
LEAST_DISK, ENOUGH_DISK = 2 * GB, 40 * GB

_PROBE = """\
#include <optional>
#include <string>
int main() { return std::optional<std::string>().has_value(); }
"""


def check(context: Context, build: CheckoutBuild, resources: Resources, output_root: Path) -> None:
    overrides = [o for o in build.in_effect if o.startswith("--override_repository=xla=/")]
    if overrides and not Path(xla := overrides[-1].split("=", 2)[2], "xla").is_dir():
        raise UsageError(f"{xla} is not an XLA checkout: it has no xla/ folder.")
    settings = bazel_options.repo_settings(build.in_effect)
    if any(option.startswith("--action_env=CLANG_COMPILER_PATH=") for option in build.options):
        _check_compiler(context, settings["CC"], settings["CXX"], build.cxx_standard)
    if build.platform == "CUDA":
        _check_cuda(context, settings, build.cuda_major)
    _check_resources(context, resources, output_root)


def _check_compiler(context: Context, cc: str, cxx: str, standard: str) -> None:
    for program in (cc, cxx):
        if not shutil.which(program):
            raise UsageError(f"The compiler {program} is not an executable file.")
    identity = context.run([cc, "--version"], timeout=60)
    if "clang" not in identity.output.partition("\n")[0]:
        raise UsageError(
            f"{cc} is not clang, and JAX's build passes options that only clang has.",
            "Name a clang with --clang_path.",
        )
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "probe.cc").write_text(_PROBE)
        command = [cxx, f"-std={standard}", "probe.cc", "-o", "probe"]
        result = context.run(command, cwd=Path(scratch), timeout=120)
    if result.status:
        raise UsageError(
            f"{cxx} cannot compile and link a {standard} program:\n{result.last_lines(5)}",
            "Install its C++ standard library and linker, or leave out --clang_path.",
        )


def _check_cuda(context: Context, settings: Mapping[str, str], major: int) -> None:
    for name, example in (("CUDA", "12.9.1"), ("CUDNN", "9.10.2"), ("NCCL", "2.27.7")):
        version = settings.get(f"HERMETIC_{name}_VERSION")
        is_downloaded = version and not settings.get(f"LOCAL_{name}_PATH")
        if is_downloaded and not re.fullmatch(r"[0-9]+(\.[0-9]+){2,3}", version or ""):
            raise UsageError(f"The {name} version needs three parts, such as {example}.")
    release = _release(settings.get("HERMETIC_CUDA_VERSION", ""))

    if folder := settings.get("LOCAL_CUDA_PATH"):
        _require_files("CUDA", folder, "bin/nvcc", "include/cuda.h")
        printed = context.run([Path(folder, "bin/nvcc"), "--version"], timeout=60).output
        release = _release(printed.partition("release ")[2])
    if release and release[0] != major:
        raise UsageError(
            f"The wheels are for CUDA {major}, but the toolkit is CUDA {release[0]}.",
            f"Pass --cuda_major_version={release[0]}, or choose another toolkit.",
        )
    for number in re.findall(r"[0-9]+", settings.get("HERMETIC_CUDA_COMPUTE_CAPABILITIES", "")):
        if release and release < cuda.FIRST_RELEASE_FOR.get(int(number), ()):
            raise UsageError(
                f"CUDA {release[0]}.{release[1]} cannot compile for sm_{number}.",
                "Choose a later CUDA, or take that GPU out of --cuda_compute_capabilities.",
            )

    cudnn = _release(settings.get("HERMETIC_CUDNN_VERSION", ""))
    if folder := settings.get("LOCAL_CUDNN_PATH"):
        _require_files("cuDNN", folder, "include/cudnn.h", "include/cudnn_version.h")
        header = Path(folder, "include/cudnn_version.h").read_text(errors="replace")
        cudnn = _release(".".join(re.findall(r"#define CUDNN_M(?:AJ|IN)OR +([0-9]+)", header)))
    if cudnn and cudnn < cuda.OLDEST_CUDNN[major]:
        raise UsageError(
            f"cuDNN {cudnn[0]}.{cudnn[1]} is too old for JAX with CUDA {major}.",
            "Choose a later cuDNN with --cudnn_version or --cudnn_path.",
        )


def _release(text: str) -> tuple[int, int] | None:
    match = re.match(r"([0-9]+)\.([0-9]+)", text)
    return (int(match[1]), int(match[2])) if match else None


def _require_files(what: str, folder: str, *names: str) -> None:
    for name in names:
        if not Path(folder, name).is_file():
            raise UsageError(f"{folder} is not a {what} installation: it has no {name}.")


def _check_resources(context: Context, resources: Resources, output_root: Path) -> None:
    move = "--bazel_startup_options=--output_user_root=DIR moves Bazel's files."
    existing = next(folder for folder in (output_root, *output_root.parents) if folder.exists())
    free = shutil.disk_usage(existing).free
    if free < LEAST_DISK:
        raise JaxwrightError(f"Only {free / GB:.1f} GB is free in {existing}.", move)
    if resources.memory < LEAST_MEMORY:
        raise JaxwrightError(
            f"This machine or its cgroup allows {resources.memory / GB:.1f} GB of memory, too "
            "little for Bazel and a compiler."
        )
    if free < ENOUGH_DISK:
        context.console.warn(
            f"{free / GB:.0f} GB free in {existing} may be too little for XLA. {move}"
        )
    if resources.memory < ENOUGH_MEMORY:
        context.console.warn(
            f"{resources.memory / GB:.0f} GB of memory may be too little to link XLA."
        )
    if file_system_of(existing).startswith("nfs"):
        context.console.warn(
            f"{existing} is on NFS, where Bazel is slow and its locks unsafe. {move}"
        )
