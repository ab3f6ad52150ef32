"""Each command's flags, as typed on a command line or passed to `jaxwright.api`.

The parsers and the API's signatures are both made from these classes, whose docstrings
are the headings of --help. Standard library only, so that --help needs no set-up.
"""

from collections.abc import Sequence
from dataclasses import MISSING
from typing import Any

from jaxwright.frozen import frozen
from jaxwright.request.fields import (
    Flag,
    PathLike,
    Paths,
    Words,
    native,
    repeated,
    retired,
    switch,
    value,
)

_ALWAYS_CLANG = "JAX is always built with clang"
_NO_UPDATE = "is refused, because it rewrites tracked files; use JAX's own build.py"
_ROCM_DECIDES = "the installed ROCm names the wheels"


def _optional(metavar: str, help: str) -> Any:
    return Flag("optional", metavar, help).field()


@frozen(kw_only=True)
class CommonFlags:
    """every command"""

    quiet: bool = True  # Only the API is: it prints nothing.
    verbose: bool | None = switch("show every command and its output")
    settings: PathLike | None = value(
        "FILE", "read flags from this file, or from none if empty; default: jaxwright.toml"
    )


@frozen(kw_only=True)
class _Offline:
    """downloads"""

    offline: bool | PathLike | None = _optional(
        "DIR", "use no network, only what `fetch` gathered; default: ./jaxwright-offline"
    )


@frozen(kw_only=True)
class NightlyFlags:
    """downloads"""

    nightly_index: str | None = value(
        "URL", "the index of JAX's nightly wheels, or none if empty; default: JAX's own"
    )


@frozen(kw_only=True)
class ReportFlags(CommonFlags):
    """results"""

    json: PathLike | None = value("FILE", "write the results as JSON")
    junit: PathLike | None = value("FILE", "write the results as JUnit XML")


@frozen(kw_only=True)
class _Budget:
    """limits"""

    budget: Words = repeated(
        "[NAME=]SIZE", "fail if a wheel is larger: MB, or with a unit, such as jaxlib=90MB"
    )


@frozen(kw_only=True)
class MakeFlags(_Offline, CommonFlags):
    """delivery"""

    output_path: PathLike | None = value("DIR", "the output folder; default: ./dist")
    smoke: bool | None = switch("check the wheels after building them")
    dry_run: bool | None = switch("print the plan and commands, and change nothing")


@frozen(kw_only=True)
class _Install:
    """delivery"""

    install: bool | PathLike | None = _optional(
        "ENV", "install what changed into this environment; default: the active one"
    )


@frozen(kw_only=True)
class ToolchainFlags:
    """compiling"""

    cuda_major_version: int | Words | Sequence[int] = repeated(
        "12|13",
        "the CUDA release, or 12,13 for `release` and `kernels`; default: 12",
        "gpu_plugin_cuda_version",
    )
    cuda_compute_capabilities: Words | None = value(
        "LIST",
        "the GPUs to compile for, such as sm_80,compute_90, or local; default: JAX's own list",
    )
    bazel_path: PathLike | None = value("PATH", "the Bazel to use")


@frozen(kw_only=True)
class CompileFlags(ToolchainFlags):
    """compiling"""

    bazel_options: Words = repeated("OPTION", "an option for `bazel build`")
    bazel_startup_options: Words = repeated("OPTION", "a startup option for Bazel")
    remote_cache: str | None = value("URL", "a Bazel remote cache")
    remote_executor: str | None = value("URL", "a Bazel remote execution service")


@frozen(kw_only=True)
class _JaxCompileFlags(CompileFlags):
    """compiling"""

    python_bin_path: PathLike | None = value("PATH", "package with this Python and its own tools")
    detailed_timestamped_log: bool | None = switch("--verbose, with the time on each line")


@frozen(kw_only=True)
class _FromSource:
    """from source (JAX's flags for its compiler, CPU, CUDA, ROCm and oneAPI work too)"""

    jax_source: PathLike | None = value(
        "PATH|URL@REF", "a JAX checkout; default: the one you are in"
    )
    from_source: Words = value(
        "auto|all|none|LIST",
        "which wheels to compile; auto compiles those that the checkout's changes reach",
        default="auto",
    )
    requirements_update: bool | None = switch(_NO_UPDATE, is_shown=False)
    requirements_nightly_update: bool | None = switch(_NO_UPDATE, is_shown=False)
    target_cpu_features: str | None = native(
        "the CPU instructions to use; default: release",
        "release",
        choices=("release", "native", "default"),
    )
    enable_mkl_dnn: bool | None = native("compile with oneDNN, as the official wheels do", True)
    disable_mkl_dnn: bool | None = native("compile without oneDNN", False)
    clang_path: PathLike | None = native("compile with this clang")
    local_xla_path: PathLike | None = native("compile this XLA checkout")
    enable_nccl: bool | None = native("compile with NCCL, as the official wheels do", True, "CUDA")
    disable_nccl: bool | None = native("compile without NCCL", False, "CUDA")
    enable_mosaic_gpu: bool | None = retired("Mosaic GPU is always built", True)
    build_cuda_with_clang: bool | None = native("compile CUDA code with clang", False, "CUDA")
    cuda_version: str | None = native("the whole version of CUDA to download", platform="CUDA")
    cudnn_version: str | None = native("the whole version of cuDNN to download", platform="CUDA")
    nccl_version: str | None = native("the whole version of NCCL to download", platform="CUDA")
    cuda_path: PathLike | None = native("use the CUDA in this folder", platform="CUDA")
    cudnn_path: PathLike | None = native("use the cuDNN in this folder", platform="CUDA")
    rocm_path: PathLike | None = native("use the ROCm in this folder", platform="ROCm")
    rocm_version: str | None = retired(_ROCM_DECIDES)
    rocm_amdgpu_targets: str | None = native("the AMD GPUs to compile for", platform="ROCm")
    gpu_plugin_rocm_version: str | None = retired(_ROCM_DECIDES)
    oneapi_version: str | None = native("the version of oneAPI", platform="oneAPI")
    oneapi_intelgpu_targets: str | None = native("the Intel GPUs to compile for", platform="oneAPI")
    use_clang: bool | None = retired(_ALWAYS_CLANG, True)
    gcc_path: PathLike | None = retired(_ALWAYS_CLANG)
    remote_build: bool | None = retired("Bazel's options choose where actions run", False)
    use_new_wheel_build_rule: bool | None = retired("there is only one wheel rule", False)


@frozen(kw_only=True)
class _Contents:
    """what goes into the wheels"""

    base_version: str | None = value("V|nightly", "the JAX release or the nightly to build on")
    base_wheels: Paths = Flag("several", "WHEEL|DIR", "your own wheels to build on").field(())
    patch: Paths = repeated("FILE", "apply a unified diff, in the paths of JAX's repository")
    overlay: Paths = repeated(
        "DIR", "lay files over the wheels by installed path; a later folder wins"
    )
    kernels: Paths = repeated(
        "DIR",
        "compile this folder's .cc files into jaxlib, and its .cu files into the CUDA kernels",
    )
    layer: bool | None = switch(
        "add our cache and kernels; --nolayer gives only your changes, and needs no Bazel"
    )
    version_suffix: str | None = value(
        "SUFFIX", "end the version with this, such as +mybuild or .dev20270101"
    )
    release: bool | None = switch(
        "give the wheels the official version, with no label; see also the command `release`"
    )
    strip: bool | None = switch("move symbol tables into an archive beside each wheel")


@frozen(kw_only=True)
class JaxWheelFlags(_Contents, _FromSource, _JaxCompileFlags, NightlyFlags, MakeFlags):
    """which wheels"""

    enable_cuda: bool | None = switch("build jaxlib and both CUDA wheels")
    build_gpu_plugin: bool | None = switch("the same as --enable_cuda")
    wheels: Words = repeated(
        "LIST", "the wheels to build, of jaxlib,jax-cuda-pjrt,jax-cuda-plugin,jax,jax-cache"
    )
    python_version: Words | None = value(
        "X.Y",
        "the Python that the wheels are for, such as 3.12 or 3.14-ft; default: this one",
        "python",
    )
    target_cpu: Words | None = value(
        "CPU", "the machine to build for: x86_64, aarch64, darwin_arm64, windows; default: this one"
    )
    enable_rocm: bool | None = switch("build the ROCm wheels, in a JAX checkout", is_shown=False)
    build_cuda_kernel_plugin: bool | None = switch("build the CUDA kernels alone", is_shown=False)
    build_cuda_pjrt_plugin: bool | None = switch("build the PJRT wheel alone", is_shown=False)
    build_gpu_pjrt_plugin: bool | None = switch("build the PJRT wheel alone", is_shown=False)
    build_gpu_kernel_plugin: str | None = Flag(
        "value",
        "cuda|rocm",
        "build that kernels wheel alone",
        (),
        ("", "cuda", "rocm"),
        is_shown=False,
    ).field()


@frozen(kw_only=True)
class BuildFlags(JaxWheelFlags, _Install):
    """delivery"""

    editable: bool | None = switch("write folders for pip install -e, instead of wheels")
    configure_only: bool | None = switch("write .jax_configure.bazelrc and stop")


@frozen(kw_only=True)
class TestFlags:
    """your own tests"""

    test_command: str | None = value(
        "COMMAND",
        "run your tests with the wheels installed; for kernels, on the oldest and the newest JAX",
    )
    test_requires: Words = repeated("REQUIREMENT", "a package that your tests need, such as pytest")


@frozen(kw_only=True)
class ReleaseFlags(JaxWheelFlags, TestFlags, _Budget, ReportFlags):
    """the release"""

    python_version: Words = repeated(
        "LIST", "the Pythons to build for, such as 3.12,3.13; default: this one", "python"
    )
    target_cpu: Words = repeated(
        "LIST", "the machines to build for, such as x86_64,aarch64; default: this one"
    )
    index: PathLike | None = value("DIR", "add the release to the lasting package index in DIR")
    upload_url: str | None = value("URL", "upload the release to a hosted index instead")
    index_url: str | None = value("URL", "where installers find that index")
    verify_reproducible: bool | None = switch("build again with every cache off, and compare")
    device: str = value(
        "auto|cpu|gpu",
        "run the checks on this device; gpu fails if there is no GPU",
        default="auto",
    )


@frozen(kw_only=True)
class _OwnWheel(MakeFlags, _Install):
    """the wheel"""

    version: str | None = value(
        "V", "the wheel's version, with --name; default: 0.0.0 and a digest of the contents"
    )


@frozen(kw_only=True)
class _OwnBuild:
    """a project with its own build"""

    python_version: Words = repeated(
        "LIST", "the Pythons to build for, such as 3.12,3.13; default: this one", "python"
    )
    config_setting: Words = repeated("KEY=VALUE", "a setting for the project's build backend")
    exclude: Words = repeated("SONAME", "a library not to bundle, such as MPI's; may hold *")


@frozen
class KernelsFlags(TestFlags, _OwnBuild, _OwnWheel, CompileFlags):
    """the wheel"""

    folder: PathLike = Flag(
        "argument", "DIR", "a project or its sdist; with --name, a folder of .cc and .cu files"
    ).field(MISSING)
    name: str | None = value("N", "the wheel's name, for a folder that has no build of its own")
    min_jaxlib: str | None = value(
        "V",
        "the release whose FFI headers are used; default: the oldest allowed, from 0.6.0",
        "base_version",
    )
    conda_packages: Words = repeated(
        "SPEC", "a package from conda-forge that the build needs, such as fftw=3.3"
    )
    conda_lock: PathLike | None = value(
        "FILE", "keep the lock of --conda_packages here; default: in the cache folder"
    )
    enable_cuda: bool | None = switch("compile the .cu files; default: if there are any")
    target_cpu: str | None = value(
        "x86_64|aarch64", "the processor to compile for; aarch64 works only for a folder of kernels"
    )
    debug: bool | None = switch("build for a debugger, with no optimisation; the wheel is +debug")
    sanitize: Words = repeated(
        "address,undefined", "build with these sanitizers, and preload them for --test_command"
    )


@frozen
class PluginFlags(_OwnWheel):
    """the wheel"""

    library: PathLike = Flag("argument", "LIBRARY", "a shared library").field(MISSING)
    name: str = value("N", "the plugin's name, which JAX_PLATFORMS takes too", default=MISSING)
    priority: int | str = value(
        "N",
        "JAX uses the device of the highest priority; the CPU has 0 and CUDA 500; default: 400",
        default=400,
    )
    option: Words = repeated("KEY=VALUE", "a client option: text, a number, true, false or [1,2]")
    exclude: Words = repeated("SONAME", "a library not to bundle, such as a driver's; may hold *")


@frozen
class ConfigureFlags(_Offline, ToolchainFlags, CommonFlags):
    """the project"""

    folder: PathLike | None = Flag("argument", "DIR", "a Bazel project; default: this one").field()
    min_jaxlib: str = value(
        "V", "the release whose FFI headers are used; default: 0.6.0", default="0.6.0"
    )
    enable_cuda: bool | None = switch("fetch nvcc too")
    nvidia_libraries: bool | None = switch(
        "fetch the headers and stubs of cuBLAS and NVIDIA's other libraries too"
    )
    target_cpu: str | None = value("x86_64|aarch64", "the processor to compile for")


@frozen
class SmokeFlags(TestFlags, NightlyFlags, _Offline, ReportFlags):
    """what to check"""

    wheels: Paths = Flag("arguments", "WHEEL|DIR", "the wheels to check; default: dist").field(())
    python: PathLike | None = value(
        "PATH", "make the environment from this Python; with no wheels, check it as it is"
    )
    device: str = value(
        "auto|cpu|gpu|NAME",
        "auto uses a GPU if there is one; gpu fails if there is none; NAME is a plugin's",
        default="auto",
    )
    only: Words = value(
        "IDS", "run only these checks or groups, such as cache,gpu.compile", default=()
    )
    timeout: float | str | None = value("SECONDS", "how long each process may take; default: 180")


@frozen
class AuditFlags(_Budget, ReportFlags):
    """what to check"""

    wheels: Paths = Flag("arguments", "WHEEL|DIR", "the wheels to check; default: dist").field(())


@frozen
class DoctorFlags(ReportFlags):
    """what to check"""

    python: PathLike | None = value("PATH", "the Python that has JAX; default: the python on PATH")
    cache_dir: PathLike | None = value(
        "DIR", "a compilation cache to look at; default: $JAX_COMPILATION_CACHE_DIR"
    )
    module: Words = repeated("NAME", "also try to import this module, such as flax.nnx")
    only: Words = value(
        "IDS", "run only these checks or groups, such as packages,cuda.cudnn", default=()
    )
    timeout: float | str | None = value("SECONDS", "how long each process may take; default: 60")


@frozen(kw_only=True)
class _BisectResults(CommonFlags):
    """results"""

    json: PathLike | None = value("FILE", "write the results as JSON")
    report: PathLike | None = value("FILE", "the Markdown report; default: in the cache folder")


@frozen(kw_only=True)
class _Trials:
    """each trial"""

    requires: Words = repeated("REQUIREMENT", "install this too; or a folder, wheel or .txt file")
    python_version: str | None = value(
        "X.Y", "the Python of the trials; default: one that runs the range and the newest JAX"
    )
    enable_cuda: bool | None = switch("install the CUDA plugin too")
    cuda_major_version: int | str | None = value(
        "12|13", "install the plugin for this CUDA release; default: 12"
    )
    timeout: float | str | None = value(
        "SECONDS", "a longer run is a hang; default: ten times the longest run, and at least 30"
    )
    max_disk_gb: float | str = value(
        "GB", "the most disk space for downloaded packages; default: 10", default=10
    )


@frozen
class BisectFlags(_Trials, NightlyFlags, _BisectResults):
    """the search"""

    command: Words = Flag(
        "arguments", "COMMAND", "its python and scripts are those of the release on trial"
    ).field(())
    good: str | None = value("V", "a release on which it works; default: search backwards")
    bad: str | None = value(
        "V",
        "a release on which it fails; default: the active environment's JAX, or else the newest",
    )
    measure: str | None = value(
        "time|memory|REGEX", "find where this got higher; REGEX's group is a number in the output"
    )
    match: str | None = value("REGEX", "a failure is bad only if a line of its output has this")
    every_release: bool | None = switch("try all from --good to --bad, and print the requirement")
    jax_source: PathLike | None = value("PATH", "a JAX checkout, in which to find the commit")
    workaround_seconds: float | str = value(
        "SECONDS", "how long to look for a workaround; 0 for not at all; default: 120", default=120
    )


@frozen
class LockFlags(NightlyFlags, CommonFlags):
    """what to pin"""

    version: str | None = Flag(
        "argument", "VERSION|nightly", "the JAX to pin; default: the newest release"
    ).field()
    toolchains: bool | None = switch("pin Bazel and the compilers again instead")


@frozen
class PatchFlags(_Offline, CommonFlags):
    """the patches"""

    action: str = Flag("argument", "edit|save|rebase", "what to do").field(MISSING)
    target: PathLike = Flag(
        "argument", "DIR|VERSION", "the Git repository, or for rebase the release"
    ).field(MISSING)
    patch: Paths = repeated("FILE", "the patches; default: those in the settings file")
    base_version: str | None = value("V", "the JAX release that the patches are for")
    python_version: Words = repeated("X.Y", "download jaxlib for this Python; default: this one")
    enable_cuda: bool | None = switch("include the CUDA plugin's Python")
    cuda_major_version: int | Words | Sequence[int] = repeated(
        "12|13", "the CUDA release; default: 12"
    )


@frozen
class YankFlags(CommonFlags):
    """what to withdraw"""

    version: str = Flag("argument", "VERSION", "the release, such as 0.12.1+2").field(MISSING)
    index: PathLike | None = value("DIR", "the index; default: that of `release` in the settings")
    reason: str | None = value("TEXT", "what installers tell those who still ask for it")
    undo: bool | None = switch("restore the release")


@frozen
class InitFlags(CommonFlags):
    """the project"""

    template: str = Flag("argument", "kernels|release", "the kind of project").field(MISSING)
    folder: PathLike = Flag(
        "argument", "DIR", "the new folder, after which the project is named"
    ).field(MISSING)


@frozen
class CleanFlags(CommonFlags):
    """what to remove"""

    all: bool | None = switch("remove everything that jaxwright put in the cache folder")
    dry_run: bool | None = switch("only show what would be removed")


#: The commands that make wheels.
MAKERS: dict[str, type[MakeFlags]] = {
    "build": BuildFlags,
    "release": ReleaseFlags,
    "kernels": KernelsFlags,
    "plugin": PluginFlags,
}
#: Each has a table of its own in a settings file.
COMMANDS: dict[str, type[CommonFlags]] = {
    **MAKERS,
    "smoke": SmokeFlags,
    "audit": AuditFlags,
    "doctor": DoctorFlags,
    "bisect": BisectFlags,
    "configure": ConfigureFlags,
    "lock": LockFlags,
    "patch": PatchFlags,
    "yank": YankFlags,
    "init": InitFlags,
    "clean": CleanFlags,
}
CONTRADICTIONS = (
    ("enable_cuda", "enable_rocm"),
    ("enable_nccl", "disable_nccl"),
    ("enable_mkl_dnn", "disable_mkl_dnn"),
    ("release", "version_suffix"),
    ("configure_only", "smoke"),
    ("configure_only", "install"),
    ("editable", "smoke"),
    ("editable", "strip"),
    ("index", "upload_url"),
)
#: Together they say which wheels to build.
CHOOSING_WHEELS = frozenset(JaxWheelFlags.__annotations__.keys() - {"python_version", "target_cpu"})
