"""Turns the flags of both command lines into the options and targets of one checkout.

Config names have changed over the years, so each is looked up in the checkout's own .bazelrc.
"""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.version import Version

from jaxwright.bazel import options as bazel_options
from jaxwright.bazel.rcfile import RcOptions
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.jax_wheels.checkout.checkout import ROCM_RC, Checkout
from jaxwright.jax_wheels.request import JaxRequest
from jaxwright.wheel.distributions import Distribution, Kind
from jaxwright.wheel.names import module_of

_TOOLS = "//jaxlib/tools:"
_GIT_HASH = f"{_TOOLS}jaxlib_git_hash"

# The option that each flag's value is appended to, by platform.
_VALUE_OPTIONS = {
    "CUDA": {
        "cuda_version": "--repo_env=HERMETIC_CUDA_VERSION=",
        "cudnn_version": "--repo_env=HERMETIC_CUDNN_VERSION=",
        "nccl_version": "--repo_env=HERMETIC_NCCL_VERSION=",
        "cuda_path": "--repo_env=LOCAL_CUDA_PATH=",
        "cudnn_path": "--repo_env=LOCAL_CUDNN_PATH=",
    },
    "ROCm": {
        "rocm_path": "--repo_env=ROCM_PATH=",
        "rocm_amdgpu_targets": "--repo_env=TF_ROCM_AMDGPU_TARGETS=",
    },
    "oneAPI": {
        "oneapi_version": "--repo_env=ONEAPI_VERSION=",
        "oneapi_intelgpu_targets": "--repo_env=TF_ONEAPI_INTELGPU_TARGETS=",
    },
}


@frozen
class CheckoutBuild:
    """How the checkout's Bazel is run."""

    checkout: Checkout
    platform: str | None  # Of the GPU wheels in the set, whether or not they are compiled.
    cuda_major: int
    startup_options: tuple[str, ...]
    options: tuple[str, ...]  # For .jax_configure.bazelrc.
    #: Left out of that file, as upstream does: tests that are run later need the real libraries.
    command_options: tuple[str, ...]
    uses_bzlmod: bool = False
    own_options: tuple[str, ...] = ()  # From the checkout's .bazelrc.user.
    overridden: tuple[str, ...] = ()  # Those of them that the command line beats.
    compiles_cuda: bool = False
    cxx_standard: str = "c++17"
    clang_version: str = ""  # What a local clang says of itself.

    @property
    def in_effect(self) -> list[str]:
        """In the order in which Bazel reads them."""
        return [*self.options, *self.own_options, *self.command_options]


@frozen
class Clang:
    """A clang of this machine."""

    program: Path
    cxx: Path
    is_named: bool  # By --clang_path, and not just found on PATH.
    version: str  # What it says of itself.

    @classmethod
    def find(cls, context: Context, named: str | bool | None) -> "Clang | None":
        if not (found := str(named) if named else shutil.which("clang")):
            return None
        # As in JAX's script, one on PATH is followed to its headers. ccache's links lead elsewhere.
        real = Path(found).resolve()
        program = real if not named and "clang" in real.name else Path(found)
        cxx = [path.with_name(path.name.replace("clang", "clang++")) for path in (program, real)]
        cxx = [path for path in cxx if "clang++" in path.name and path.exists()]
        version = (context.output_of([program, "--version"]) or b"").decode(errors="replace")
        return cls(program, next(iter(cxx), program.with_name("clang++")), bool(named), version)


class _Configs:
    def __init__(self, checkout: Checkout, rc: RcOptions) -> None:
        self._checkout = checkout
        self.defined = rc.configs

    def if_any(self, *names: str) -> list[str]:
        """The first that the checkout has."""
        return [f"--config={name}" for name in names if name in self.defined][:1]

    def required(self, wanted_by: str, *names: str) -> list[str]:
        if found := self.if_any(*names):
            return found
        raise UsageError(
            f"{wanted_by} needs the config {names[0]}, which {self._checkout.root / '.bazelrc'} "
            "does not have."
        )


def plan_checkout_build(
    request: JaxRequest,
    checkout: Checkout,
    projects: Sequence[Distribution],
    *,
    named_rc: RcOptions,
    from_environment: Sequence[str],
    clang: Clang | None,
    python: Python,
    cuda_major: int,
    architectures: Sequence[str],
    version: Version,
    commit: str | None,
) -> CheckoutBuild:
    if not checkout.supports(python):
        raise UsageError(
            f"JAX {checkout.version} in {checkout.root} cannot be built for Python {python}, only "
            f"for {', '.join(map(str, checkout.pythons))}.",
            "Choose one of those with --python_version, or run this with it.",
        )
    # The GPU options do not follow what is compiled today, or jaxlib would compile again tomorrow.
    platform = request.gpu_platform
    compiles_cuda = any(p.cuda_major for p in projects) or "mosaic-gpu-cuda" in request.pass_through

    startup, everything = [], checkout.rc + checkout.user_rc + named_rc
    if platform == "ROCm" and "rocm" not in checkout.rc.configs:
        everything += checkout.rocm_rc
        startup.append(f"--bazelrc={checkout.root / ROCM_RC}")
    configs, flags = _Configs(checkout, everything), request.native_flags
    for option in request.bazel.options:
        if option.startswith("--config="):
            configs.required("--bazel_options", option.removeprefix("--config="))

    own = list(bazel_options.expand_configs(checkout.user_rc.always, configs.defined))
    asked = bazel_options.expand_configs(request.bazel.options, configs.defined)
    uses_bzlmod = checkout.uses_bzlmod([*own, *asked])

    rc = [*_python(python, uses_bzlmod), "--verbose_failures=true"]
    if xla := flags.get("local_xla_path"):
        rc.append(f"--override_repository=xla={xla}")
        rc += [f"--override_module=xla={xla}"] if uses_bzlmod else []
    if platform and (flags.get("disable_nccl") or flags.get("enable_nccl") is False):
        rc += configs.required("Leaving out NCCL", "nonccl")
    rc += _compiler(configs, clang, platform)
    rc += _cpu(configs, flags)
    with_clang = flags.get("build_cuda_with_clang", checkout.compiles_cuda_with_clang(cuda_major))
    rc += _gpu(configs, {**flags, "build_cuda_with_clang": with_clang}, platform, cuda_major)
    if platform == "ROCm":  # Its config names a compiler of its own.
        paths = [
            o.partition("=")[2] for o in rc if o.startswith("--action_env=CLANG_COMPILER_PATH")
        ]
        rc += [f"--{kind}_env={path}" for path in paths for kind in ("action", "repo")]
    rc[:0] = from_environment
    if platform == "CUDA" and request.compute_capabilities:
        rc.append(f"--repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES={','.join(architectures)}")
    rc += [option for option in request.bazel.options if "=ML_WHEEL_" not in option]
    rc += _version(version)

    stubs = configs.if_any("cuda_libraries_from_stubs", "no_cuda_libs", "cuda_wheel")
    command = stubs if platform == "CUDA" else []
    # The checkout reads .bazelrc.user last, so what it contradicts is said again after that.
    latest = {_setting(option): option for option in rc}
    overridden = [o for o in own if _setting(o) and latest.get(_setting(o), o) != o]
    command += dict.fromkeys(latest[_setting(option)] for option in overridden)
    if "jax" in request.pass_through and Distribution(Kind.JAXLIB) not in projects:
        command.append("--//jax:build_jaxlib=false")
    if commit and _GIT_HASH in checkout.targets:  # With it, the wheel can be a base later.
        command.append(f"--{_GIT_HASH}={commit}")
    given = [*everything.always, "--config=linux", *rc]
    all_options = list(bazel_options.expand_configs(given, configs.defined))
    if any(re.fullmatch("--remote_download_(outputs=)?minimal", o) for o in all_options):
        command.append("--remote_download_outputs=toplevel")
    standards = [o.rpartition("=")[2] for o in all_options if o.startswith("--cxxopt=-std=")]
    return CheckoutBuild(
        checkout=checkout,
        platform=platform,
        cuda_major=cuda_major,
        startup_options=(*startup, *request.bazel.startup_options),
        options=tuple(rc),
        command_options=tuple(command),
        uses_bzlmod=uses_bzlmod,
        own_options=tuple(own),
        overridden=tuple(option for option in overridden if "=ML_WHEEL_" not in option),
        compiles_cuda=compiles_cuda,
        cxx_standard=["c++17", *standards][-1],
        clang_version=clang.version if clang and f"--repo_env=CC={clang.program}" in rc else "",
    )


def _setting(option: str) -> str | None:
    """The variable or repository that an option sets."""
    match = re.match(
        r"--(repo_env|action_env|override_repository|override_module|define)=\w+=", option
    )
    return match[0] if match else None


def pass_through_target(checkout: Checkout, name: str, cuda_major: int) -> str:
    special = {
        "jax": "//:jax_wheel",
        "mosaic-gpu-cuda": f"{_TOOLS}mosaic_gpu_wheel_cuda{cuda_major}",
    }
    return checkout.target(name, [special.get(name, f"{_TOOLS}{module_of(name)}_wheel")])


def _python(python: Python, uses_bzlmod: bool) -> Iterator[str]:
    suffix = "-ft" if python.free_threaded and not uses_bzlmod else ""
    yield f"--repo_env=HERMETIC_PYTHON_VERSION=3.{python.minor}{suffix}"
    if python.free_threaded:
        yield "--@rules_python//python/config_settings:py_freethreaded=yes"


def _compiler(configs: _Configs, clang: Clang | None, platform: str | None) -> Iterator[str]:
    # A checkout with this config brings a compiler of its own, which is the default.
    if "clang_local" in configs.defined:
        clang = clang if clang and clang.is_named else None
    elif clang is None:
        raise UsageError(
            "This checkout brings no compiler of its own, and there is no clang on PATH.",
            "Install clang, or name one with --clang_path.",
        )
    if clang:
        for_platform = [f"{platform.lower()}_clang_local"] if platform else []
        yield from configs.if_any(*for_platform, "clang_local")
        real = clang.program
        yield f"--action_env=CLANG_COMPILER_PATH={real}"
        yield f"--repo_env=CC={real}"
        yield f"--repo_env=CXX={clang.cxx}"
        yield f"--repo_env=BAZEL_COMPILER={real}"
        if platform == "CUDA":
            yield f"--action_env=CLANG_CUDA_COMPILER_PATH={real}"
        yield from configs.if_any("clang")
    # XNNPACK would use instructions that clang knows only from 19 on.
    number = re.search(r"clang version (\d+)", clang.version) if clang else None
    if not (number and int(number[1]) >= 19):
        yield "--define=xnn_enable_avxvnniint8=false"


def _cpu(configs: _Configs, flags: Mapping[str, str | bool]) -> Iterator[str]:
    if not flags.get("disable_mkl_dnn") and flags.get("enable_mkl_dnn") is not False:
        yield from configs.if_any("mkl_open_source_only")
    match flags.get("target_cpu_features", "release"):
        case "release":
            yield from configs.required("A build with the release's CPU features", "avx_posix")
        case "native":
            yield from configs.required("--target_cpu_features=native", "native_arch_posix")


def _gpu(
    configs: _Configs, flags: Mapping[str, str | bool], platform: str | None, cuda_major: int
) -> Iterator[str]:
    if platform == "CUDA":
        unnumbered = ["cuda"] if cuda_major == 12 else []
        yield from configs.required(f"CUDA {cuda_major}", f"cuda{cuda_major}", *unnumbered)
        if flags.get("build_cuda_with_clang"):
            yield from configs.required("--build_cuda_with_clang", "build_cuda_with_clang")
        else:
            yield from configs.if_any("build_cuda_with_nvcc", "nvcc_clang")
    elif platform == "ROCm":
        # With --clang_path, rocm_clang_local has been given, and includes the rest.
        if not (flags.get("clang_path") and "rocm_clang_local" in configs.defined):
            if "rocm_base" not in bazel_options.configs_reached(["rocm"], configs.defined):
                yield from configs.if_any("rocm_base")
            yield from configs.required("ROCm", "rocm_release_wheel", "rocm")
    elif platform == "oneAPI":
        yield from configs.required("oneAPI", "oneapi")
    for name, option in _VALUE_OPTIONS.get(platform or "", {}).items():
        if name in flags:
            yield f"{option}{flags[name]}"
            # An older tree sets its default in the actions' environment.
            older = option.replace("repo_env", "action_env")
            if any(o.startswith(older) for options in configs.defined.values() for o in options):
                yield f"{older}{flags[name]}"


def _version(version: Version) -> Iterator[str]:
    """Upstream's default, .dev0+selfbuilt, would not fit a set that has prebuilt wheels."""
    suffix = str(version).removeprefix(version.base_version)
    yield f"--repo_env=ML_WHEEL_TYPE={'custom' if suffix else 'release'}"
    yield f"--repo_env=ML_WHEEL_VERSION_SUFFIX={suffix}"
    yield "--repo_env=ML_WHEEL_BUILD_DATE="
    yield "--repo_env=ML_WHEEL_GIT_HASH="
