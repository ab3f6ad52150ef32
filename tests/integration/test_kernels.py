"""Users' kernels, through real compilers into real JAX."""

import json
import re
import shutil
import sys
import zipfile

import pytest

from fake_wheels import contents_of, info_of
from harness import CUDA, ONE_GPU, REPOSITORY, hashes_in, one_error, run, wheels_in
from jaxwright.downloads import conda, conda_pins
from jaxwright.downloads.locks import Locks
from jaxwright.host.context import Context
from jaxwright.kernels.handlers import is_taken_by_jax
from jaxwright.wheel import fatbin
from plain_kernels import plain_folder, quick, stopped_in_gdb, value_in
from tiny_projects import CALL, handler, write

EXAMPLE = REPOSITORY / "examples/rms_norm"


def thorough(*cases):
    values = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [pytest.param(*one, marks=pytest.mark.thorough) for one in values]


@pytest.fixture
def kernels(checkout, tmp_path):
    def make(folder, *arguments, **options):
        out = f"--output_path={tmp_path / 'out'}"
        return checkout.run("kernels", folder, "--name=mine", out, *arguments, **options)

    return make


@pytest.mark.parametrize("version", [*thorough("0.6.0", "0.10.2"), "0.12.1"])
def test_one_wheel_serves_stock_jax(example_wheel, stock_jax, version):
    python = stock_jax.new(f"jax=={version}", f"jaxlib=={version}", example_wheel)
    assert run(python, "-I", EXAMPLE / "check.py").endswith("match jax.numpy on cpu.\n")


@pytest.mark.thorough
def test_too_old_a_jaxlib_is_told_so_and_goes_on(example_wheel, stock_jax):
    python = stock_jax.new("jax==0.4.38", "jaxlib==0.4.38")
    stock_jax.install(python, "--no-deps", example_wheel)
    output = run(python, "-Ic", "import jax; print(jax.numpy.ones(3).sum())")
    assert "need jaxlib 0.6.0 or later, and this is 0.4.38" in output
    assert output.endswith("\n3.0\n")


def test_the_wheel_says_what_it_needs(example_wheel):
    assert example_wheel.name.endswith("-py3-none-manylinux_2_17_x86_64.whl")
    assert "Requires-Dist: jaxlib>=0.6.0\n" in info_of(example_wheel, "METADATA")
    code = contents_of(example_wheel)["jax_plugins/rms_norm/cuda/libkernels.so"]
    assert set(fatbin.architectures(code)) == {"sm_90"}


@pytest.mark.thorough
def test_the_same_bytes_from_any_folder_with_no_cache(checkout, example_wheel, tmp_path):
    source = shutil.copytree(EXAMPLE, tmp_path / "é $(x) 'q'/kérnels ü")
    checkout.bazel("clean")
    flags = ("--name=rms-norm", ONE_GPU, "--bazel_options=--disk_cache=")
    checkout.run("kernels", source, *flags, f"--output_path={tmp_path}", umask=0o077)
    assert wheels_in(tmp_path)["rms_norm"].read_bytes() == example_wheel.read_bytes()

    entries = json.loads((source / "compile_commands.json").read_text())
    assert [entry["file"] for entry in entries] == [
        str(source / f"rms_norm.{s}") for s in ("cc", "cu")
    ]
    words = [word for word in entries[0]["arguments"] if word != "-c"]
    assert "xla/ffi/api/ffi.h" in run(*words, "-M", cwd=entries[0]["directory"])


@pytest.mark.thorough
@pytest.mark.parametrize("major", [12, 13])
def test_clangd_finds_true_errors_and_no_false_ones(kernels, tmp_path, major):
    context = Context()
    clang = conda_pins.packages(context, Locks({}), ["clang-22", "clang-tools=22"], None, context)
    conda.install(context, clang)
    folder = shutil.copytree(EXAMPLE, tmp_path / "my kernels")
    settings = 'nvcc_options = ["--use_fast_math", "-DFOR_NVCC", "--expt-relaxed-constexpr"]\n'
    files = {"kernels.toml": settings, "more.cu": "#include <cub/util_type.cuh>\nint a = FOR_NVCC;"}
    kernels(write(folder, files), ONE_GPU, f"--cuda_major_version={major}")

    def check(name, **options):
        clangd = conda.prefix_of(context, clang) / "bin/clangd"
        return run(clangd, f"--check={name}", "--check-lines=1", cwd=folder, **options)

    for name in ("rms_norm.cc", "rms_norm.cu", "more.cu"):
        assert "completed, 0 errors" in check(name)
    write(folder, {"more.cu": "__global__ void F() { oops; }"})
    assert "undeclared identifier 'oops'" in check("more.cu", status=3)


def test_kernels_go_into_jaxlib(small, tmp_path):
    small.build(tmp_path / "out", "--kernels", plain_folder(tmp_path / "source", value=7))
    members = contents_of(wheels_in(tmp_path / "out")["jaxlib"])
    assert json.loads(members["jaxlib/kernels/targets.json"])["handlers"]["value"] == "Value"


@pytest.mark.thorough
def test_kernels_go_into_the_set_and_come_off_again(checkout, dist, environment, tmp_path):
    source = shutil.copytree(EXAMPLE, tmp_path / "rms_norm")
    write(source, {"plain.cc": handler("Plain", 7)})
    output = checkout.build(tmp_path / "out", *CUDA, ONE_GPU, "--kernels", source)
    assert "CUDA kernels, for sm_90: jaxwright_axpy, rms_norm_backward, rms_norm_forward." in output
    jaxlib = wheels_in(tmp_path / "out")["jaxlib"]
    assert jaxlib.name.endswith("manylinux_2_27_x86_64.whl")

    environment.pip("install", "--no-deps", f"--target={tmp_path / 'site'}", jaxlib)
    env = {"PYTHONPATH": tmp_path / "site", "JAX_PLATFORMS": "cpu"}
    assert run(environment.python, "-c", CALL, "Plain", env=env, cwd=tmp_path / "out").endswith(
        "[7]\n"
    )
    assert "match jax.numpy" in run(environment.python, "-P", source / "check.py", env=env)

    checkout.build(tmp_path / "again", "--base_wheels", jaxlib)
    assert hashes_in(tmp_path / "again").items() < hashes_in(dist).items()


def test_only_what_an_edit_reaches_is_compiled(kernels, tmp_path):
    declaration = 'extern "C" int Second();'
    outside = write(tmp_path / "out side", {"value.h": "#define VALUE (BASE + 1)\n"})
    folder = write(
        tmp_path / "my kernels",
        {
            "kernels.toml": 'include = ["../out side"]\ndefines = ["BASE=40"]\n',
            "sub folder/é.cc": quick(
                "Value", "VALUE + Second()", "#include <value.h>\n#warning mind\n" + declaration
            ),
            "second.cc": quick("Second", 200),
        },
    )
    assert f"warning: {folder}/sub folder/é.cc:3:2: warning: #warning mind" in kernels(folder)
    write(outside, {"value.h": "#define VALUE (BASE + 2)\n"})
    output = kernels(folder, "--verbose", "--bazel_options=--subcommands")
    assert len(re.findall("mnemonic: KernelCompile", output)) == 1
    assert value_in(tmp_path / "out") == 242


@pytest.mark.parametrize(
    ("major", "requirement", "folder"),
    [
        (12, "nvidia-curand-cu12", "nvidia/curand/lib"),
        pytest.param(13, "nvidia-curand", "nvidia/cu13/lib", marks=pytest.mark.thorough),
    ],
)
def test_nvidia_libraries_come_from_pip(kernels, stock_jax, tmp_path, major, requirement, folder):
    before = "#include <curand.h>\nint Version() { int v = 0; curandGetVersion(&v); return v; }"
    files = {
        "kernels.toml": 'nvidia_libraries = ["cuRAND"]',
        "a.cu": quick("A", "Version()", before),
    }
    kernels(write(tmp_path / "source", files), f"--cuda_major_version={major}", ONE_GPU)
    (wheel,) = (tmp_path / "out").glob("*.whl")
    assert f"Requires-Dist: {requirement}>=10." in info_of(wheel, "METADATA")
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if "curand" in name]

    python = stock_jax.new(f"{wheel}[with-cuda]", "jax==0.12.1")
    (library,) = python.parents[1].glob("lib/*/site-packages/jax_plugins/mine/cuda/*.so")
    load = f"import ctypes; ctypes.CDLL({str(library)!r}); print(open('/proc/self/maps').read())"
    assert f"site-packages/{folder}/libcurand.so.10" in run(python, "-Ic", load)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a b.cc": quick("A", "oops")}, "{folder}/a b.cc:4:"),
        ({"é.cu": quick("A", "oops")}, "{folder}/é.cu(4): error"),
        *thorough(
            (
                {"a.cc": '#include "h.h"\n', "h.h": "\noops; // XLA_FFI_DEFINE_HANDLER_SYMBOL"},
                "{folder}/h.h:2:",
            ),
            ({"a.cc": "// XLA_FFI_DEFINE_HANDLER_SYMBOL(A, ...)"}, "define no handler"),
            ({"a.cc": quick("A"), "b.cc": quick("A")}, "Two handlers are called A: in "),
            ({"a.cc": quick("lapack_sgetrf_ffi")}, "is one that JAX uses"),
            ({"a.cc": quick("A", "Lost(1)", "int Lost(int);")}, "symbol Lost(int) is unresolved"),
            ({"a.cc": quick("A"), "kernels.toml": "targets.x.cpu = 'B'"}, "They define: A."),
        ),
    ],
)
def test_bad_kernels_get_a_message_and_no_wheel(kernels, tmp_path, files, expected):
    folder = write(tmp_path / "my kérnels", files)
    assert expected.format(folder=folder) in one_error(kernels(folder, ONE_GPU, status=1))
    assert not list(tmp_path.glob("out/*.whl"))


@pytest.mark.thorough
def test_every_target_that_jax_registers_is_kept_for_it(environment):
    listing = """
import importlib, jax, json, pkgutil, jax_cuda12_plugin as gpu
from jax._src.lib import xla_client
jax.numpy.linalg.qr(jax.numpy.eye(2))
names = set(xla_client.custom_call_targets("cpu"))
for module in pkgutil.iter_modules(gpu.__path__):
    if module.name in ("_linalg", "_prng", "_solver", "_sparse", "_rnn", "_hybrid", "_triton"):
        names |= set(importlib.import_module(f"{gpu.__name__}.{module.name}").registrations())
print(json.dumps(sorted(names)))
"""
    names = json.loads(environment.script(listing, JAX_PLATFORMS="cpu").splitlines()[-1])
    assert {"lapack_sgetrf_ffi", "cusolver_getrf_ffi"} <= set(names)
    assert [name for name in names if not is_taken_by_jax(name)] == ["jaxwright_axpy"]


def test_one_wheel_for_both_cuda_releases(kernels, checkout, tmp_path):
    files = {"a.cc": quick("A"), "a.cu": quick("A", "CUDART_VERSION / 1000")}
    kernels(write(tmp_path / "source", files), "--cuda_major_version=12,13", "--version=1", ONE_GPU)
    wheel = tmp_path / "out/mine-1-py3-none-manylinux_2_17_x86_64.whl"
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    call = "import ctypes, sys; print([ctypes.CDLL(path).A() for path in sys.argv[1:]])"
    libraries = sorted(tmp_path.glob("site/jax_plugins/mine/*/libkernels.so"))
    assert [path.parent.name for path in libraries] == ["cpu", "cuda12", "cuda13"]
    assert run(sys.executable, "-ISc", call, *libraries) == "[1, 12, 13]\n"
    assert "meet PyPI's own rules" in checkout.run("audit", wheel, "--verbose")


def test_builds_for_finding_faults_never_replace_the_real_wheel(kernels, test_tools, tmp_path):
    source = 'extern "C" int Value() {\n  int local = 24601;\n  return local + *new int(1);\n}\n'
    folder = write(plain_folder(tmp_path / "source"), {"a.cc": source})
    by_hand = [f"--bazel_options=--{to}=-fsanitize=address" for to in ("copt", "linkopt")]
    for flags in ([], ["--debug"], by_hand):
        kernels(folder, "--version=1", *flags)
    assert sorted(hashes_in(tmp_path / "out")) == [
        "mine-1+asan-py3-none-linux_x86_64.whl",
        "mine-1+debug-py3-none-manylinux_2_17_x86_64.whl",
        "mine-1-py3-none-manylinux_2_17_x86_64.whl",
    ]
    (wheel,) = (tmp_path / "out").glob("*+debug-*")
    shown = stopped_in_gdb(test_tools, wheel, "a.cc:3", tmp_path / "site")
    assert f"{folder}/a.cc:3" in shown
    assert "local = 24601" in shown


def test_the_cache_alone_serves_stock_jax(checkout, stock_jax, tmp_path):
    checkout.build(tmp_path, "--wheels=jax-cache")
    (wheel,) = tmp_path.glob("jax_cache-*-py3-none-any.whl")
    python, cache = stock_jax.new("jax==0.12.1", wheel), tmp_path / "cache"
    env = {"JAX_COMPILATION_CACHE_DIR": cache, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    for _ in range(2):
        run(python, "-Ic", "import jax; jax.jit(lambda x: x + 1)(1)", env=env)
    assert json.loads(run(python, "-Im", "jax_cache", "stats", cache, "--json"))["hits"] == 1
