"""JAX's flags that steer the compile of its own native code."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NativeFlag:
    name: str
    #: The value that official wheels are built with, if we know that they are.
    official: str | bool | None = None
    #: It matters only to this platform's wheels.
    platform: str | None = None
    #: Why no value makes a difference, if none does.
    retired: str | None = None
    choices: tuple[str, ...] | None = None

    @property
    def is_boolean(self) -> bool:
        return isinstance(self.official, bool)

    def spelled(self, value: str | bool) -> str:
        if isinstance(value, bool):
            return f"--{self.name}" if value else f"--no{self.name}"
        return f"--{self.name}={value}"


_ALWAYS_CLANG = "JAX is always built with clang"
_ROCM_DECIDES = "the installed ROCm names the wheels"

NATIVE_FLAGS = (
    NativeFlag("target_cpu_features", "release", choices=("release", "native", "default")),
    NativeFlag("enable_mkl_dnn", True),
    NativeFlag("disable_mkl_dnn", False),
    NativeFlag("clang_path"),
    NativeFlag("local_xla_path"),
    NativeFlag("enable_nccl", True, "CUDA"),
    NativeFlag("disable_nccl", False, "CUDA"),
    NativeFlag("enable_mosaic_gpu", True, retired="Mosaic GPU is always built"),
    NativeFlag("build_cuda_with_clang", False, "CUDA"),
    NativeFlag("cuda_version", platform="CUDA"),
    NativeFlag("cudnn_version", platform="CUDA"),
    NativeFlag("nccl_version", platform="CUDA"),
    NativeFlag("cuda_path", platform="CUDA"),
    NativeFlag("cudnn_path", platform="CUDA"),
    NativeFlag("rocm_path", platform="ROCm"),
    NativeFlag("rocm_version", retired=_ROCM_DECIDES),
    NativeFlag("rocm_amdgpu_targets", platform="ROCm"),
    NativeFlag("gpu_plugin_rocm_version", retired=_ROCM_DECIDES),
    NativeFlag("oneapi_version", platform="oneAPI"),
    NativeFlag("oneapi_intelgpu_targets", platform="oneAPI"),
    NativeFlag("use_clang", True, retired=_ALWAYS_CLANG),
    NativeFlag("gcc_path", retired=_ALWAYS_CLANG),
    NativeFlag("remote_build", False, retired="Bazel's own options choose where actions run"),
    NativeFlag("use_new_wheel_build_rule", False, retired="there is only one wheel rule"),
)
