"""The options and targets that a checkout is built with."""

import pytest

from jax_tree import build_file_with, rc_with
from jaxwright.checkout.finding import split_remote
from jaxwright.errors import UsageError

pytestmark = pytest.mark.processes


def test_the_2023_flags_become_todays_options(tree):
    flags = (
        "--enable_cuda --build_gpu_plugin --noenable_nccl --enable_mkl_dnn=false "
        "--target_cpu_features=native --cuda_path=/cuda --cudnn_path=/cudnn --cudnn_version=9.8.0 "
        "--cuda_compute_capabilities=8.0 --bazel_options=--copt=-g"
    )
    plan = tree.plan(*flags.split())
    assert plan.sets[0].checkout_build.options[:-4] == (
        "--repo_env=HERMETIC_PYTHON_VERSION=3.11",
        "--verbose_failures=true",
        "--config=nonccl",
        "--define=xnn_enable_avxvnniint8=false",
        "--config=native_arch_posix",
        "--config=cuda12",
        "--config=build_cuda_with_nvcc",
        "--repo_env=HERMETIC_CUDNN_VERSION=9.8.0",
        "--repo_env=LOCAL_CUDA_PATH=/cuda",
        "--repo_env=LOCAL_CUDNN_PATH=/cudnn",
        "--repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES=compute_80",
        "--copt=-g",
    )
    assert plan.sets[0].checkout_build.command_options == ("--config=cuda_libraries_from_stubs",)
    assert plan.facts.options.for_workspace == ()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (
            "--wheels=cuda-pjrt --cuda_version=13.0.0 --nccl_version=2.27.7 "
            "--build_cuda_with_clang",
            "//jaxlib/tools:jax_cuda13_pjrt_wheel --config=cuda13 --config=build_cuda_with_clang "
            "--repo_env=HERMETIC_CUDA_VERSION=13.0.0 --repo_env=HERMETIC_NCCL_VERSION=2.27.7",
        ),
        (
            "--wheels=cuda-pjrt --clang_path=/llvm/clang",
            "--config=cuda_clang_local --config=clang --repo_env=CXX=/llvm/clang++ "
            "--action_env=CLANG_CUDA_COMPILER_PATH=/llvm/clang --config=mkl_open_source_only",
        ),
        (
            "--local_xla_path=/xla --python_version=3.14-ft",
            "--override_repository=xla=/xla --repo_env=HERMETIC_PYTHON_VERSION=3.14-ft "
            "--@rules_python//python/config_settings:py_freethreaded=yes --config=avx_posix",
        ),
        (
            "--enable_rocm --rocm_path=/rocm --rocm_amdgpu_targets=gfx942",
            "//jaxlib/tools:jax_rocm_plugin_wheel --config=rocm --action_env=ROCM_PATH=/rocm "
            "--action_env=TF_ROCM_AMDGPU_TARGETS=gfx942",
        ),
        (
            "--wheels=jax-oneapi-pjrt --oneapi_version=2025.1",
            "//jaxlib/tools:jax_oneapi_pjrt_wheel --config=oneapi --repo_env=ONEAPI_VERSION=2025.1",
        ),
        ("--wheels=mosaic-gpu-cuda", "//jaxlib/tools:mosaic_gpu_wheel_cuda12 --config=cuda12"),
        (
            "--wheels=jax --version_suffix=.dev5",
            "//:jax_wheel --//jax:build_jaxlib=false --repo_env=ML_WHEEL_VERSION_SUFFIX=.dev5",
        ),
    ],
)
def test_todays_flags_become_options_and_targets(tree, flags, expected):
    (one,) = tree.plan(*flags.split()).sets
    assert set(expected.split()) <= {*one.checkout_build.in_effect, *one.checkout_targets}


def test_bzlmod_changes_the_options_unless_it_is_turned_off(tree):
    flags = ("--local_xla_path=/xla", "--python_version=3.14-ft")
    tree.write("MODULE.bazel")
    options = tree.plan(*flags).sets[0].checkout_build.options
    assert {"--override_module=xla=/xla", "--repo_env=HERMETIC_PYTHON_VERSION=3.14"} <= set(options)
    tree.write(".bazelrc", "common --noenable_bzlmod\n")
    assert "--override_module=xla=/xla" not in tree.plan(*flags).sets[0].checkout_build.options
    assert tree.plan(*flags, "--bazel_options=--enable_bzlmod").sets[0].checkout_build.uses_bzlmod


def test_an_older_tree_gets_its_older_names(tree):
    (tree.root / ".bazelrc").write_text(
        rc_with("avx_posix cuda nvcc_clang").replace("common", "build")
    )
    (tree.root / "jaxlib/tools/BUILD.bazel").write_text(
        build_file_with("jaxlib_wheel jax_cuda_pjrt_wheel jax_cuda13_pjrt_wheel")
    )
    (one,) = tree.plan("--wheels=cuda-pjrt", "--clang_path=/clang").sets
    assert one.checkout_targets == ["//jaxlib/tools:jax_cuda_pjrt_wheel"]
    assert {"--config=cuda", "--config=nvcc_clang"} <= set(one.checkout_build.options)
    for flags, message in [
        ("--wheels=cuda-pjrt --cuda_major_version=13", "needs the config cuda13"),
        ("--wheels=cuda-pjrt --disable_nccl", "needs the config nonccl"),
        ("--bazel_options=--config=asan", "needs the config asan"),
        ("--wheels=cuda-plugin", "has no //jaxlib/tools:jax_cuda12_plugin_wheel"),
    ]:
        with pytest.raises(UsageError, match=message):
            tree.plan(*flags.split(), "--clang_path=/clang")


def test_a_tree_with_no_wheel_target_is_refused_by_name(tree):
    (tree.root / "jaxlib/tools/BUILD.bazel").write_text('# name = "jaxlib_wheel"\n')
    with pytest.raises(UsageError, match=r"is JAX 0\.10\.2, which is too old"):
        tree.plan()


@pytest.mark.parametrize(
    ("text", "split"),
    [
        ("https://host/jax@release/0.10", ("https://host/jax", "release/0.10")),
        ("https://me:token@host/jax.git", ("https://me:token@host/jax.git", "HEAD")),
        ("git@host:team/jax.git@v1", ("git@host:team/jax.git", "v1")),
        ("/tmp@main", ("file:///tmp", "main")),
        ("/tmp", None),
    ],
)
def test_url_at_ref(text, split):
    assert split_remote(text) == split
