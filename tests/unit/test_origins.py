"""Which wheels a checkout has to compile, and with which options. Git is real; Bazel is not run."""

import subprocess

import pytest

from fake_wheels import VERSION_PY, base_wheel
from jaxwright.console import Console
from jaxwright.errors import NeedsSourceError, UsageError
from jaxwright.source.checkout import Checkout
from jaxwright.source.finding import split_remote
from jaxwright.source.git import Repository
from jaxwright.source.reach import Reach
from jaxwright.wheel.kinds import Kind

pytestmark = pytest.mark.processes

NAMES = ("jaxlib", "jax-cuda12-pjrt", "jax-cuda12-plugin")
CONFIGS = (
    "clang clang_local cuda_clang_local mkl_open_source_only avx_posix native_arch_posix nonccl "
    "cuda12 cuda13 cuda_libraries_from_stubs build_cuda_with_nvcc build_cuda_with_clang "
    "oneapi debug"
)
TARGETS = (
    "jaxlib_wheel jax_cuda12_pjrt_wheel jax_cuda12_plugin_wheel jax_cuda13_pjrt_wheel "
    "jax_cuda13_plugin_wheel jax_rocm_pjrt_wheel jax_rocm_plugin_wheel jax_oneapi_pjrt_wheel "
    "mosaic_gpu_wheel_cuda12"
)


def rc_with(configs):
    return "".join(f"common:{name} --define={name}=1\n" for name in configs.split())


def build_file_with(targets):
    return "".join(f'jax_wheel(\n    name = "{name}",\n)\n' for name in targets.split())


TREE = {
    ".bazelrc": rc_with(CONFIGS),
    ".bazelversion": "7.7.1\r\n",
    "BUILD.bazel": build_file_with("jax_wheel"),
    "build/rocm/rocm.bazelrc": rc_with("rocm"),
    "jax/version.py": '_version = "0.10.2"\n',
    "jax_plugins/cuda/__init__.py": "# the base's own\n",
    "jaxlib/__init__.py": "# the base's own\n",
    "jaxlib/setup.py": "",
    "jaxlib/version.py": "",
    "jaxlib/jit.cc": '#include "jaxlib/helpers.h"\n',
    "jaxlib/helpers.h": "",
    "jaxlib/helpers.cc": '#include "jaxlib/helpers.h"\n#include "jaxlib/deep.h"\n',
    "jaxlib/deep.h": "",
    "jaxlib/cpu/lapack.h": "",
    "jaxlib/cpu/lapack_using_system.cc": '#include "jaxlib/cpu/lapack.h"\n',
    "jaxlib/gpu/vendor.h": "",
    "jaxlib/gpu/solver.cc": '#include "jaxlib/helpers.h"\n#include "jaxlib/cpu/lapack.h"\n',
    "jaxlib/mosaic/gpu/call.cc": '#include "jaxlib/gpu/vendor.h"\n',
    "jaxlib/tools/BUILD.bazel": build_file_with(TARGETS),
}


class Tree:
    """A checkout, and bases that were built from its first commit."""

    def __init__(self, root, plan):
        self.root, self._plan = root, plan
        for name, text in TREE.items():
            self.write(name, text)
        self.git("init")
        self.commit()
        version = (
            VERSION_PY.format(release="0.10.2") + f"_git_hash = '{self.git('rev-parse', 'HEAD')}'"
        )
        self.bases = [base_wheel(root.parent, files={"jaxlib/version.py": version})]
        self.bases += [base_wheel(root.parent, name) for name in NAMES[1:]]

    def write(self, name, text="# changed\n"):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.root / name).open("a") as file:
            file.write(text)

    def git(self, *arguments):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", *arguments]
        return subprocess.check_output(command, cwd=self.root, text=True).strip()

    def commit(self):
        self.git("add", ".")
        self.git("commit", "-m", "test")

    def plan(self, *argv, **environment):
        checkout = Checkout.of(Repository(Console(), self.root))
        return self._plan(*argv, checkout=checkout, **environment)

    def three(self, *argv, **environment):
        return self.plan("--enable_cuda", *argv, "--base_wheels", *self.bases, **environment)

    def compiled(self, *argv, **environment):
        wheels = self.three(*argv, **environment).wheels
        return " ".join(w.project.kind.name.lower() for w in wheels if w.base.origin == "source")


@pytest.fixture
def tree(tmp_path, plan):
    return Tree(tmp_path / "jax", plan)


ALL = "jaxlib pjrt kernels"


@pytest.mark.parametrize(
    ("name", "compiled"),
    [
        ("jax/_src/api.py", ""),
        ("docs/index.rst", ""),
        ("jaxlib/jit_test.cc", ""),
        ("jaxlib/__init__.py", ""),
        ("jax_plugins/cuda/__init__.py", ""),
        ("jaxlib/setup.py", "jaxlib"),
        ("jaxlib/untracked é.py", "jaxlib"),
        ("jaxlib/jit.cc", "jaxlib"),
        ("jaxlib/helpers.cc", "jaxlib kernels"),
        ("jaxlib/deep.h", "jaxlib kernels"),
        ("jaxlib/cpu/lapack_using_system.cc", "jaxlib kernels"),
        ("jaxlib/gpu/solver.cc", "kernels"),
        ("jaxlib/gpu/vendor.h", "pjrt kernels"),
        ("jaxlib/cuda/BUILD", "pjrt kernels"),
        ("jaxlib/mosaic/gpu/call.cc", "pjrt kernels"),
        ("jaxlib/mosaic/gpu/BUILD", "pjrt kernels"),
        ("jaxlib/thunky/custom_call.cc", ALL),
        ("jaxlib/thunky/thunky.py", "jaxlib"),
        ("MODULE.bazel.lock", ""),
        ("earlier/jaxwright-manifest.json", ""),
        ("jaxlib/BUILD", ALL),
        ("jax/version.py", ALL),
        ("third_party/xla/revision.bzl", ALL),
        ("never heard of it", ALL),
    ],
)
def test_what_a_change_reaches(tree, name, compiled):
    tree.write(name)
    assert tree.compiled() == compiled
    reasons = [wheel.base.reason for wheel in tree.three().wheels if wheel.base.origin == "source"]
    assert reasons == [f"{name} changed"] * len(compiled.split())


def test_python_that_ships_unchanged_is_overlaid_where_it_is_installed(tree):
    tree.write("jaxlib/__init__.py")
    tree.write("jax_plugins/cuda/__init__.py")
    tree.commit()
    assert [[file.installed_path for file in wheel.overlay] for wheel in tree.three().wheels] == [
        ["jaxlib/__init__.py"],
        ["jax_plugins/xla_cuda12/__init__.py"],
        [],
    ]


def test_python_that_the_build_rewrites_is_not_overlaid(tree):
    rewritten = {"jax_plugins/xla_cuda12/__init__.py": "# generated\n"}
    base_wheel(tree.root.parent, NAMES[1], files=rewritten)
    tree.write("jax_plugins/cuda/__init__.py")
    assert tree.compiled() == "pjrt"


def test_a_deleted_or_hidden_file_counts(tree):
    (tree.root / "jaxlib/__init__.py").unlink()
    tree.git("update-index", "--assume-unchanged", "jaxlib/gpu/solver.cc")
    tree.write("jaxlib/gpu/solver.cc")
    assert tree.compiled() == "jaxlib kernels"


def test_a_touched_file_and_our_own_output_do_not_count(tree):
    (tree.root / "jaxlib/jit.cc").touch()
    tree.write("wheels/a.whl")
    assert tree.compiled(f"--output_path={tree.root / 'wheels'}") == ""


def test_what_cannot_be_compared_is_compiled(tree):
    assert "lacks the release's commit" in tree.plan().wheels[0].base.reason
    assert "not 0.11.2" in tree.plan("--base_version=0.11.2", minor=12).wheels[0].base.reason
    (tree.root / ".git").rename(tree.root.parent / "moved")
    assert {wheel.base.reason for wheel in tree.three().wheels} == {
        "the checkout is no Git repository, or needs Git's safe.directory"
    }


@pytest.mark.parametrize(
    ("flag", "compiled"),
    [
        ("--from_source=all", ALL),
        ("--from_source=cuda-pjrt", "pjrt"),
        ("--target_cpu_features=native", ALL),
        ("--clang_path=/clang", ALL),
        ("--disable_nccl", "pjrt kernels"),
        ("--cuda_compute_capabilities=sm_87", "pjrt kernels"),
        ("--cuda_compute_capabilities=sm_86,sm_121", ""),
        ("--bazel_options=--override_repository=xla=/xla", ALL),
        ("--bazel_options=--config=debug", ALL),
        ("--bazel_options=--repo_env=LOCAL_CUDNN_PATH=/cudnn", "pjrt kernels"),
        ("--bazel_options=--jobs=2", ""),
    ],
)
def test_what_a_flag_reaches(tree, flag, compiled):
    assert tree.compiled(flag) == compiled


def test_the_checkouts_user_rc_and_the_environment_count(tree):
    assert tree.compiled(JAXCI_XLA_GIT_DIR="/xla") == ALL
    tree.write(".bazelrc.user", "build --jobs=2\nbuild:unused --copt=-O0\ntest --copt=-O0\n")
    assert tree.compiled() == ""
    tree.write(".bazelrc.user", "build --config=unused\n")
    assert tree.three().wheels[0].base.reason == f"--copt=-O0 in {tree.root}/.bazelrc.user"
    with pytest.raises(NeedsSourceError, match="drop --from_source=none"):
        tree.three("--from_source=none")


@pytest.mark.parametrize(
    ("line", "compiled"),
    [
        ("build:linux --copt=-O0", ALL),
        ("build:cuda_common --copt=-O0", "pjrt kernels"),
        ("build --config=public_cache", ""),
    ],
)
def test_configs_are_followed_through_the_checkouts_rc(tree, line, compiled):
    tree.write(
        ".bazelrc", "common:cuda12 --config=cuda_common\ncommon:public_cache --remote_cache=x\n"
    )
    tree.git("commit", "--all", "--amend", "--no-edit")
    tree.git("replace", "HEAD@{1}", "HEAD")
    tree.write(".bazelrc.user", line)
    assert tree.compiled() == compiled


def test_a_build_file_reaches_whatever_uses_its_folder(tree):
    tree.write("jaxlib/jit.cc", '#include "jaxlib/mosaic/gpu/call.h"\n')
    assert Reach(tree.root).of("jaxlib/mosaic/gpu/BUILD") == set(Kind)


def test_the_command_line_beats_the_checkouts_user_rc(tree):
    tree.write(".bazelrc.user", "build --override_repository=xla=/a --repo_env=OTHER=1")
    plan = tree.plan("--local_xla_path=/b")
    assert plan.source.command_options == ("--override_repository=xla=/b",)
    assert "xla=/a in" in plan.notes[0]


def test_gpus_given_as_a_bazel_option_reach_our_kernel_too(tree):
    option = "--bazel_options=--repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES=sm_87"
    assert tree.three(option).architectures == ("sm_87",)


def test_a_reason_holds_no_credential(tree):
    (wheel, *_) = tree.three("--bazel_options=--repo_env=GITHUB_TOKEN=hunter2").wheels
    assert wheel.base.reason.endswith("GITHUB_TOKEN=****")


def test_a_wheel_left_out_of_from_source_is_reported_stale(tree):
    tree.write("jaxlib/helpers.h")
    (warning,) = tree.three("--from_source=jaxlib").warnings
    assert "jax-cuda12-plugin is not compiled" in warning


def test_the_2023_flags_become_todays_options(tree):
    flags = (
        "--enable_cuda --build_gpu_plugin --noenable_nccl --enable_mkl_dnn=false "
        "--target_cpu_features=native --cuda_path=/cuda --cudnn_path=/cudnn --cudnn_version=9.8.0 "
        "--cuda_compute_capabilities=8.0 --bazel_options=--copt=-g"
    )
    plan = tree.plan(*flags.split())
    assert plan.source.options[:-4] == (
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
    assert plan.source.command_options == ("--config=cuda_libraries_from_stubs",)
    assert plan.bazel_options == ()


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
    source = tree.plan(*flags.split()).source
    assert set(expected.split()) <= {*source.options, *source.command_options, *source.targets}


def test_bzlmod_changes_the_options_unless_it_is_turned_off(tree):
    flags = ("--local_xla_path=/xla", "--python_version=3.14-ft")
    tree.write("MODULE.bazel")
    options = tree.plan(*flags).source.options
    assert {"--override_module=xla=/xla", "--repo_env=HERMETIC_PYTHON_VERSION=3.14"} <= set(options)
    tree.write(".bazelrc", "common --noenable_bzlmod\n")
    assert "--override_module=xla=/xla" not in tree.plan(*flags).source.options
    assert tree.plan(*flags, "--bazel_options=--enable_bzlmod").source.uses_bzlmod


def test_an_older_tree_gets_its_older_names(tree):
    (tree.root / ".bazelrc").write_text(
        rc_with("avx_posix cuda nvcc_clang").replace("common", "build")
    )
    (tree.root / "jaxlib/tools/BUILD.bazel").write_text(
        build_file_with("jaxlib_wheel jax_cuda_pjrt_wheel")
    )
    source = tree.plan("--wheels=cuda-pjrt", "--clang_path=/clang").source
    assert source.targets == ["//jaxlib/tools:jax_cuda_pjrt_wheel"]
    assert {"--config=cuda", "--config=nvcc_clang"} <= set(source.options)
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
