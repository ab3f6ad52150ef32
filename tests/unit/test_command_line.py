import pytest

from jaxwright import __version__
from jaxwright.cli import main
from jaxwright.cli.arguments import parse
from jaxwright.errors import NeedsSourceError, UsageError
from manual import REPOSITORY

ALL_12 = ["jaxlib", "jax-cuda12-pjrt", "jax-cuda12-plugin"]
ALL_13 = ["jaxlib", "jax-cuda13-pjrt", "jax-cuda13-plugin"]


@pytest.mark.parametrize(
    ("line", "wheels"),
    [
        ("", ["jaxlib"]),
        ("build", ["jaxlib"]),
        ("--noenable_cuda", ["jaxlib"]),
        ("--enable_cuda=FALSE --build_gpu_plugin false", ["jaxlib"]),
        ("--enable_cuda --build_gpu_plugin", ALL_12),
        ("--enable-cuda True --build-gpu-plugin=true", ALL_12),
        ("--enable_cuda --gpu_plugin_cuda_version=13", ALL_13),
        ("--enable_cuda --cuda_version=13", ALL_13),
        ("--enable_cuda --build_cuda_pjrt_plugin", ["jax-cuda12-pjrt"]),
        ("--enable_cuda --build_gpu_kernel_plugin=cuda", ["jax-cuda12-plugin"]),
        ("build --wheels=jaxlib,jax-cuda-plugin,jax-cuda-pjrt --cuda_major_version 13", ALL_13),
        ("build --wheels=cuda-pjrt --bazel_startup_options= --python=3.11", ["jax-cuda12-pjrt"]),
        ("--target_cpu_features=release --enable_mkl_dnn --target_cpu=x86_64", ["jaxlib"]),
    ],
)
def test_both_command_lines_choose_wheels(plan, line, wheels):
    assert [wheel.base.project.name for wheel in plan(*line.split()).sets[0].layered] == wheels


@pytest.mark.parametrize(
    ("line", "note"),
    [
        ("--enable_cuda", "builds all three wheels"),
        ("--cuda_major_version=13", "no CUDA wheel is being built"),
        ("--disable_nccl", "--disable_nccl has no effect"),
        ("--rocm_path=/opt/rocm", "no ROCm wheel"),
        ("--use_clang=false", "always built with clang"),
        ("--use_new_wheel_build_rule", "has no effect"),
        ("--cuda_compute_capabilities=sm_80", "has no effect"),
        ("--bazel_options=--config=debug", "no debug information"),
        ("--bazel_options=--repo_env=ML_WHEEL_GIT_HASH=abc", "without ML_WHEEL_TYPE"),
        ("--wheels=jax-cache --strip", "--strip has no effect"),
        ("--wheels=jax-cache --base_version=0.11.2", "--base_version has no effect"),
        ("--wheels=jax-cache --bazel_options=--jobs=2", "made without Bazel"),
        ("--wheels=jax-cache --python_version=3.12", "suits any Python"),
        ("--from_source=none", "there is no JAX checkout"),
        ("--configure_only --output_path=out", "makes no wheel"),
        ("release --nosmoke --device=cpu", "the wheels are not run"),
    ],
)
def test_a_flag_with_nothing_to_act_on_gets_a_note(plan, line, note):
    (said,) = plan(*line.split()).notes
    assert note in said


@pytest.mark.parametrize(
    "flag",
    [
        "--target_cpu_features=native",
        "--noenable_mkl_dnn",
        "--disable_mkl_dnn",
        "--noenable_nccl",
        "--disable_nccl",
        "--clang_path=/usr/bin/clang",
        "--cuda_version=12.3.2",
        "--cudnn_path=/usr",
        "--local_xla_path=/xla",
        "--build_cuda_with_clang",
        "--bazel_options=--copt=-O3",
        "--bazel_options=--override_repository=xla=/xla",
        "--bazel_options=--config=asan",
        "--bazel_options=--repo_env=CC=gcc",
        "--from_source=all",
    ],
)
def test_a_flag_that_needs_a_compile_is_refused_by_name(plan, flag):
    with pytest.raises(NeedsSourceError) as raised:
        plan("--enable_cuda", flag)
    assert flag.removeprefix("--bazel_options=") in raised.value.message


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--enable_cud", "did you mean --enable_cuda?"),
        ("biuld", "There is no command biuld"),
        ("--enable_cuda=maybe", "takes true or false"),
        ("--enable_cuda --noenable_cuda", "both turned on and turned off"),
        ("--enable_cuda --enable_rocm", "contradict"),
        ("--enable_cuda --nobuild_gpu_plugin", "contradicts"),
        ("--noenable_cuda --build_gpu_plugin", "contradicts"),
        ("--enable_cuda --wheels=jaxlib", "leaves out a CUDA wheel"),
        ("--release --version_suffix=+a", "contradict"),
        ("--cuda_major_version=12 --gpu_plugin_cuda_version=13", "both CUDA 12 and CUDA 13"),
        ("--gpu_plugin_cuda_version=11", "is not 12 or 13"),
        ("--wheels=mosaic-gpu-cuda", "--jax_source"),
        ("--enable_rocm", "jax-rocm-pjrt needs a source build"),
        ("--wheels=cuda-pjrt,rocm-pjrt", "cannot be built in one run"),
        ("--from_source=jax-cuda-pjrt", "not being built"),
        ("--enable_cuda --cuda_compute_capabilities=8.7", "for which the base has no code"),
        ("--jax_source=missing", "neither a folder nor URL@REF"),
        ("--jax_source=~no-such-user/jax", "neither a folder nor URL@REF"),
        ("--overlay=~no-such-user/x", "not a folder"),
        ("--jax_source=.", "not a JAX checkout"),
        ("--jax_source=file:///jax@--upload-pack=x", "not a branch"),
        ("--remote_cache=ftp://cache", "not an http"),
        ("--offline=/dev", "not a folder that `fetch` made"),
        ("--wheels=jaxlb", "no wheel called 'jaxlb'"),
        ("--python_version=3.10", "no base for Python 3.10"),
        ("--python_version=3.11 --base_version=0.12.1", "no base for Python 3.11"),
        ("--python_version=/usr/bin/python3", "--python_bin_path"),
        ("--base_version=0.9.0", "jaxwright lock 0.9.0"),
        ("--base_version=latest", "not a version"),
        ("--version_suffix=mine", "with its + or dot"),
        ("--version_suffix=.1", "does not make a valid version"),
        ("--target_cpu=riscv", "unknown"),
        ("--enable_cuda --cuda_compute_capabilities=sm_35", "cannot compile for sm_35"),
        ("--enable_cuda --cuda_compute_capabilities=80", "not like sm_80"),
        ("--bazel_options=jobs", "not a Bazel option"),
        ("--bazel_options=--repo_env=HERMETIC_PYTHON_VERSION=3.12", "--python_version"),
        ("--bazel_path=missing", "not an executable file"),
        ("--python_bin_path=missing", "not an executable file"),
        ("--base_wheels=missing.whl", "no wheel or folder"),
        ("--overlay=missing", "not a folder"),
        ("--output_path=/dev/null/dist", "not a folder"),
        ("requirements_update", "jaxwright lock"),
    ],
)
def test_a_wrong_request_is_one_message_and_status_2(capsys, line, message):
    assert main([*line.split(), "--dry_run"]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert error.count("error:") == 1


def test_a_bazel_option_may_be_a_word_of_its_own():
    args = parse(["--bazel_options", "--jobs=2", "--bazel-startup-options", "--batch"])
    assert args.keywords == {"bazel_options": ["--jobs=2"], "bazel_startup_options": ["--batch"]}


def test_a_dry_run_prints_the_plan_and_writes_nothing(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    secret = "--bazel_options=--remote_header=Authorization=Bearer hunter2"
    assert main(["--enable_cuda", "--python=3.11", "--dry_run", secret]) == 0
    printed = capsys.readouterr().out
    assert "0.10.2+<fingerprint>" in printed
    assert "download jax_cuda12_pjrt-0.10.2" in printed
    assert "//jaxlib/tools:jax_cuda12_plugin_wheel" in printed
    assert "hunter2" not in printed
    assert list(tmp_path.iterdir()) == []


def test_the_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"jaxwright {__version__}\n"


@pytest.mark.parametrize("flag", ["--verbose", "--smoke", "--offline", "--install"])
def test_a_flag_that_needs_no_value_leaves_the_folder_alone(flag):
    keywords = parse(["kernels", flag, "my kernels", "--name", "x"]).keywords
    assert keywords == {flag[2:]: True, "folder": "my kernels", "name": "x"}


@pytest.mark.parametrize("command", [[], ["kernels"]])
def test_fetch_takes_the_flags_of_the_build_that_it_is_for(command):
    call = parse(["fetch", *command, "folder", "--name", "x", "--offline"])
    assert call == (
        "fetch",
        {"command": "kernels", "folder": "folder", "name": "x", "offline": True},
    )


@pytest.mark.processes  # Git says which of the package's files it ignores.
def test_a_dry_run_of_kernels(capsys, tmp_path):
    folder = REPOSITORY / "examples/rms_norm"
    assert main(["kernels", str(folder), "--name=mine", "--dry_run"]) == 0
    printed = capsys.readouterr().out
    assert "download jaxlib-0.6.0" in printed
    assert "//kernels/mine:cpu.pack @jaxwright_request//kernels/mine:cuda.pack" in printed
    assert list(tmp_path.iterdir()) == []


def test_a_cache_folder_in_a_home_that_does_not_exist(capsys, monkeypatch):
    monkeypatch.setenv("JAXWRIGHT_CACHE_DIR", "~no-such-user/cache")
    assert main(["--dry_run"]) == 2
    assert "Set JAXWRIGHT_CACHE_DIR" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("argv", "advice"),
    [("kernel my-ops", "Did you mean kernels?"), ("init my-ops", "init kernels|release DIR")],
)
def test_a_near_miss_says_what_to_type(argv, advice):
    with pytest.raises(UsageError) as raised:
        parse(argv.split())
    assert advice in raised.value.hint
