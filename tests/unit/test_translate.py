"""The options and targets that a checkout is built with."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jax_skeleton
from jax_tree import CONFIGS, build_file_with, rc_with
from jaxwright.errors import UsageError
from jaxwright.jax_wheels.checkout.bazel_release import recorded_in
from jaxwright.jax_wheels.checkout.finding import split_remote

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
    assert plan.sets[0].workspace.options.given == ()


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
            "//jaxlib/tools:jax_rocm_plugin_wheel --config=rocm --repo_env=ROCM_PATH=/rocm "
            "--repo_env=TF_ROCM_AMDGPU_TARGETS=gfx942",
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


def options_of(tree, *flags, **environment):
    return tree.plan(*flags, **environment).sets[0].checkout_build.in_effect


@pytest.fixture
def newer(tree):
    """The tree as it is in the era of 0.12.1, with its bases built from that."""
    (tree.root / ".bazelrc").write_text(rc_with(CONFIGS) + jax_skeleton.ci_configs("0.12"))
    (tree.root / "build/requirements_lock_3_11.txt").unlink()
    tree.git("commit", "--all", "--amend", "--no-edit")
    tree.git("replace", "HEAD@{1}", "HEAD")
    return tree


def test_cuda_is_compiled_as_the_trees_own_ci_does(newer):
    def compilers(*flags):
        options = options_of(newer, "--wheels=cuda-pjrt", "--from_source=all", *flags, minor=12)
        return [option.rpartition("_")[2] for option in options if "build_cuda_with" in option]

    assert compilers() == ["clang"]
    assert compilers("--cuda_major_version=13") == ["nvcc"]
    assert compilers("--nobuild_cuda_with_clang") == ["nvcc"]
    assert newer.compiled("--build_cuda_with_clang") == ""
    assert newer.compiled("--bazel_options=--config=build_cuda_with_clang") == ""


def test_the_pythons_and_the_standard_are_the_trees(newer):
    with pytest.raises(UsageError, match=r"for Python 3.11, only for 3.12, 3.13, 3.14, 3.14t"):
        newer.plan("--from_source=all")
    assert newer.plan("--from_source=all", minor=12).sets[0].checkout_build.cxx_standard == "c++20"


def test_rocm_gets_the_trees_configs_and_default_targets(tree):
    def rocm(*flags):
        return [o for o in options_of(tree, "--enable_rocm", *flags) if "rocm" in o.lower()]

    tree.write("build/rocm/rocm.bazelrc", "common:rocm --config=rocm_base\n" + rc_with("rocm_base"))
    assert rocm() == ["--config=rocm"]
    tree.write("build/rocm/rocm.bazelrc", rc_with("rocm_release_wheel rocm_clang_local"))
    assert rocm() == ["--config=rocm_release_wheel"]
    assert rocm("--clang_path=/clang") == ["--config=rocm_clang_local"]
    tree.write("build/rocm/rocm.bazelrc", "common:rocm --action_env TF_ROCM_AMDGPU_TARGETS=a\n")
    assert "--action_env=TF_ROCM_AMDGPU_TARGETS=b" in rocm("--rocm_amdgpu_targets=b")


def test_a_link_to_ccache_stays_and_clang_is_asked_for_its_version(tree, tmp_path):
    (tmp_path / "ccache").write_text("#!/bin/sh\necho Ubuntu clang version 19.1.7")
    (tmp_path / "ccache").chmod(0o755)
    for name in ("clang", "clang++"):
        (tmp_path / name).symlink_to("ccache")
    options = options_of(tree, f"--clang_path={tmp_path}/clang")
    assert {f"--repo_env=CC={tmp_path}/clang", f"--repo_env=CXX={tmp_path}/clang++"} < set(options)
    assert not [option for option in options if "xnn_" in option]


def test_a_wheel_records_head_only_if_it_is_nothing_else(tree):
    option = f"--//jaxlib/tools:jaxlib_git_hash={tree.git('rev-parse', 'HEAD')}"
    tree.write("jax/_src/api.py")
    assert option in options_of(tree, "--from_source=all")
    assert option not in options_of(tree, "--local_xla_path=/xla")
    tree.write("jaxlib/init.py")
    assert option not in options_of(tree, "--from_source=all")


def test_the_options_stay_the_same_as_the_cuda_wheels_come_to_need_compiling(tree):
    tree.write("jaxlib/jit.cc")
    before = tree.three().sets[0].checkout_build
    tree.write("jaxlib/gpu/solver.cc")
    assert tree.three().sets[0].checkout_build.in_effect == before.in_effect


def test_jax_is_built_without_jaxlib_unless_that_is_compiled_too(tree):
    flags = ("--wheels=jax,jaxlib,cuda-plugin", "--base_wheels", *tree.bases)
    tree.write("jaxlib/gpu/solver.cc")
    assert "--//jax:build_jaxlib=false" in options_of(tree, *flags)
    tree.write("jaxlib/jit.cc")
    assert "--//jax:build_jaxlib=false" not in options_of(tree, *flags)


def test_the_wheels_are_downloaded_from_a_remote_executor(tree):
    tree.write(".bazelrc.user", "build --remote_download_minimal")
    assert tree.compiled() == ""
    assert "--remote_download_outputs=toplevel" in options_of(tree, "--from_source=all")


@given(st.text())
def test_bazels_address_and_hash_are_read_without_running_anything(text):
    script = jax_skeleton.build_script("9.3.1")
    release = recorded_in(script, "9.3.1")
    assert release.url == "http://127.0.0.1:9/download/9.3.1/bazel-9.3.1-linux-x86_64"
    assert release.sha256 == jax_skeleton.BAZEL_SHA256
    assert recorded_in(script, "9.3.0") is None
    assert recorded_in(text, "9.3.1") is None
