"""The files of a JAX tree that jaxwright reads, shaped as each era has them. None is JAX's own."""

BAZEL_SHA256 = "ab" * 32


def build_script(bazel, sha256=BAZEL_SHA256):
    return f"""
import collections
raise SystemExit("it must be read, and not run")
BAZEL_BASE_URI = "http://127.0.0.1:9/download/{bazel}/"
BazelPackage = collections.namedtuple("BazelPackage", "base_uri file sha256")
bazel_packages = {{
  ("Linux", "aarch64"): BazelPackage(
      base_uri=None, file="bazel-{bazel}-linux-arm64", sha256="{"cd" * 32}"),
  ("Linux", "x86_64"): BazelPackage(
      base_uri=None, file="bazel-{bazel}-linux-x86_64", sha256=("{sha256}")),
}}
"""


def ci_configs(era):
    """Up to 0.11 every CUDA wheel is compiled by nvcc. In 0.12.1 CUDA 12's is by clang."""
    standard, for_12 = {"0.10": ("c++17", "nvcc"), "0.12": ("c++20", "clang")}[era]
    return f"""
common:linux --config=posix
common:posix --cxxopt=-std={standard}
common:ci_linux_x86_64 --config=avx_posix --config=mkl_open_source_only
common:ci_linux_x86_64_cuda_common --config=build_cuda_with_nvcc --config=ci_linux_x86_64
common:ci_linux_x86_64_cuda12 --config=cuda12 --config=ci_linux_x86_64_cuda_common
common:ci_linux_x86_64_cuda12 --config=build_cuda_with_{for_12}
common:ci_linux_x86_64_cuda13 --config=cuda13 --config=ci_linux_x86_64_cuda_common
"""


def files(era):
    pythons = ["3_11"] * (era == "0.10") + ["3_12", "3_13", "3_14", "3_14_ft"]
    empty = [
        *(f"build/requirements_lock_{python}.txt" for python in pythons),
        *("build/build.py", "build/test-requirements.txt", "build/nvidia-requirements.txt"),
        *("jax/_src/BUILD", "jax/_src/pallas/BUILD", "jax/experimental/BUILD", "pyproject.toml"),
        *("jax/tools/toolchains/BUILD", "third_party/xla/revision.bzl"),
    ]
    return dict.fromkeys(empty, "")
