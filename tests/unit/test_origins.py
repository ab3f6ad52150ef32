"""Which wheels a checkout has to compile."""

import pytest

from fake_wheels import base_wheel
from jax_tree import NAMES
from jaxwright.errors import NeedsSourceError
from jaxwright.jax_wheels.checkout.reach import Reach
from jaxwright.wheel.distributions import NATIVE_KINDS
from nightly_index import as_nightly

pytestmark = pytest.mark.processes

ALL = "jaxlib pjrt kernels"


@pytest.mark.parametrize(
    ("name", "compiled"),
    [
        ("jax/_src/api.py", ""),
        ("docs/index.rst", ""),
        ("jaxlib/jit_test.cc", ""),
        ("jaxlib/init.py", ""),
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
        ("jaxlib/thunky/custom_call.cc", "pjrt"),
        ("jaxlib/thunky/mlir_to_proto.cc", "jaxlib"),
        ("jaxlib/thunky/other.cc", ALL),
        ("jaxlib/mosaic/gpu/runtime.cc", "kernels"),
        ("jaxlib/mosaic/gpu/passes.cc", "pjrt"),
        ("jaxlib/gpu/triton.proto", "kernels"),
        ("jaxlib/thunky/thunky.py", "jaxlib"),
        ("MODULE.bazel.lock", ""),
        ("earlier/jaxwright-manifest.json", ""),
        ("jaxlib/BUILD", ALL),
        ("jax/version.py", ALL),
        *((name, "") for name in ("jaxlib/.init.py.swp", "jaxlib/jit.cc.orig", "BUILD_NOTES.txt")),
        ("jaxlib/mosaic/dialect/gpu/mosaic_gpu.td", "jaxlib pjrt"),
        ("third_party/xla/revision.bzl", ALL),
        ("third_party/never heard of it", ALL),
        *((name, ALL) for name in ("jax/BUILD", "jax/tools/toolchains/BUILD", "jax/_src/a.bzl")),
        *((name, ALL) for name in ("build/nvidia-requirements.txt", "new.bzl", "WORKSPACE.bzlmod")),
        *(
            (name, "")
            for name in ("jax/_src/BUILD", "jax/_src/pallas/BUILD", "jax/experimental/BUILD")
        ),
        *(
            (name, "")
            for name in ("jax/_src/export/serialization.fbs", "pyproject.toml", "setup.py")
        ),
        *((name, "") for name in ("build/build.py", "build/test-requirements.txt", "scratch.py")),
        *((name, "") for name in ("notes/a.cc", "jaxlib/rocm/BUILD", "jax_plugins/rocm/setup.py")),
        *((name, "") for name in ("jaxlib/mosaic/gpu/wheel/BUILD.bazel", "jaxlib/_jax.pyi")),
    ],
)
def test_what_a_change_reaches(tree, name, compiled):
    tree.write(name)
    assert tree.compiled() == compiled
    reasons = [
        wheel.base.reason
        for wheel in tree.three().sets[0].layered
        if wheel.base.origin.name == "source"
    ]
    assert reasons == [f"{name} changed"] * len(compiled.split())


def test_python_that_ships_unchanged_is_overlaid_where_it_is_installed(tree):
    tree.write("jaxlib/init.py")
    tree.write("jax_plugins/cuda/__init__.py")
    tree.commit()
    assert [
        [file.installed_path for file in wheel.overlay] for wheel in tree.three().sets[0].layered
    ] == [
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
    (tree.root / "jaxlib/init.py").unlink()
    tree.git("update-index", "--assume-unchanged", "jaxlib/gpu/solver.cc")
    tree.write("jaxlib/gpu/solver.cc")
    assert tree.compiled() == "jaxlib kernels"


def test_a_touched_file_and_our_own_output_do_not_count(tree):
    (tree.root / "jaxlib/jit.cc").touch()
    tree.write("wheels/a.whl")
    assert tree.compiled(f"--output_path={tree.root / 'wheels'}") == ""


def test_what_cannot_be_compared_is_compiled(tree):
    assert "lacks the release's commit" in tree.plan().sets[0].layered[0].base.reason
    assert (
        "not 0.11.2" in tree.plan("--base_version=0.11.2", minor=12).sets[0].layered[0].base.reason
    )
    (tree.root / ".git").rename(tree.root.parent / "moved")
    assert {wheel.base.reason for wheel in tree.three().sets[0].layered} == {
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
    assert tree.three().sets[0].layered[0].base.reason == f"--copt=-O0 in {tree.root}/.bazelrc.user"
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
    assert Reach(tree.root).of("jaxlib/mosaic/gpu/BUILD") == set(NATIVE_KINDS)


def test_the_command_line_beats_the_checkouts_user_rc(tree):
    tree.write(".bazelrc.user", "build --override_repository=xla=/a --repo_env=OTHER=1")
    plan = tree.plan("--local_xla_path=/b")
    assert plan.sets[0].checkout_build.command_options == ("--override_repository=xla=/b",)
    assert "xla=/a in" in plan.notes[0]


def test_gpus_given_as_a_bazel_option_reach_our_kernel_too(tree):
    option = "--bazel_options=--repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES=sm_87"
    assert tree.three(option).sets[0].kernels.architectures == ("sm_87",)


def test_a_reason_holds_no_credential(tree):
    (wheel, *_) = tree.three("--bazel_options=--repo_env=GITHUB_TOKEN=hunter2").sets[0].layered
    assert wheel.base.reason.endswith("GITHUB_TOKEN=****")


def test_a_wheel_left_out_of_from_source_is_reported_stale(tree):
    tree.write("jaxlib/helpers.h")
    (warning,) = tree.three("--from_source=jaxlib").warnings
    assert "jax-cuda12-plugin is not compiled" in warning


def test_a_base_version_is_noted_when_everything_is_compiled(tree, plan):
    notes = plan(f"--jax_source={tree.root}", "--from_source=all", "--base_version=0.11.2").notes
    assert "--base_version has no effect: no wheel is built on a prebuilt base." in notes


def test_the_users_own_rc_file_and_variables_count(tree, tmp_path):
    assert tree.compiled(LOCAL_NCCL_PATH="/nccl") == "pjrt kernels"
    assert tree.compiled(TF_SYSTEM_LIBS="zlib") == ALL
    (tmp_path / ".bazelrc").write_text("build --jobs=3\nbuild:fast --copt=-O3\nbuild:quiet -k\n")
    assert tree.compiled("--bazel_options=--config=quiet") == ""
    assert tree.compiled("--bazel_options=--config=fast") == ALL
    (tmp_path / ".bazelrc").write_text("build --copt=-O0\n")
    assert tree.three().sets[0].layered[0].base.reason == f"--copt=-O0 in {tmp_path}/.bazelrc"
    assert tree.compiled("--bazel_startup_options=--nohome_rc") == ""


def test_a_compiled_wheel_takes_the_version_of_nightly_shaped_bases(tree, tmp_path):
    commit = tree.git("rev-parse", "HEAD")
    (tmp_path / "nightly").mkdir()
    tree.bases = [
        as_nightly(base, "0.10.2.dev5", commit, tmp_path / "nightly") for base in tree.bases
    ]
    tree.write("jaxlib/gpu/solver.cc")
    assert tree.compiled() == "kernels"
    assert {str(wheel.base.version) for wheel in tree.three().sets[0].layered} == {"0.10.2.dev5"}


def test_a_release_of_an_unreleased_tree_has_its_jax(tree, plan):
    (one,) = plan("release", f"--jax_source={tree.root}", "--from_source=all").sets
    assert [wheel.key.name for wheel in one.wheels] == ["jaxlib", "jax"]


def test_wheels_that_jaxs_tests_will_read_get_a_note(tree):
    tree.write("MODULE.bazel", 'local_wheels = {"jaxlib": "dist/jaxlib-*.whl"}')
    assert "reads the wheels in dist/" in tree.plan(f"--output_path={tree.root}/dist").notes[0]
    assert tree.plan().notes == ()


def test_a_wheel_that_was_compiled_with_changes_takes_no_commit_from_its_set(tree, tmp_path):
    tree.bases[1:] = [base_wheel(tmp_path, name, "0.10.2+selfbuilt") for name in NAMES[1:]]
    assert tree.compiled() == "pjrt kernels"
