"""Users' kernels, through real compilers into real JAX."""

import json
import re
import shutil
import zipfile

import pytest

from fake_wheels import contents_of, info_of
from harness import CUDA, ONE_GPU, REPOSITORY, hashes_in, one_error, run, wheels_in
from jaxwright.kernels.handlers import is_taken_by_jax
from jaxwright.wheel import fatbin
from tiny_projects import CALL, handler, write

EXAMPLE = REPOSITORY / "examples/rms_norm"


@pytest.fixture
def kernels(checkout, first_build, tmp_path):
    def make(folder, *arguments, **options):
        out = f"--output_path={tmp_path / 'out'}"
        return checkout.run("kernels", folder, "--name=mine", out, *arguments, **options)

    return make


@pytest.mark.parametrize(
    "version", ["0.6.0", pytest.param("0.10.2", marks=pytest.mark.thorough), "0.12.1"]
)
def test_one_wheel_serves_stock_jax(example_wheel, stock_jax, version):
    python = stock_jax.new(f"jax=={version}", f"jaxlib=={version}", example_wheel)
    assert run(python, "-I", EXAMPLE / "check.py").endswith("match jax.numpy on cpu.\n")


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
    for entry in entries:
        words = [word for word in entry["arguments"] if word != "-c"]
        assert "xla/ffi/api/ffi.h" in run(*words, "-M", "-U__CUDA_ARCH__", cwd=entry["directory"])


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


def test_only_what_an_edit_reaches_is_compiled(kernels, stock_jax, tmp_path):
    outside = write(tmp_path / "out side", {"value.h": "#define VALUE (BASE + 1)\n"})
    folder = write(
        tmp_path / "my kernels",
        {
            "kernels.toml": 'include = ["../out side"]\ndefines = ["BASE=40"]\n',
            "sub folder/é.cc": handler("First", "VALUE", "#include <value.h>\n#warning mind"),
            "second.cc": handler("Second", 2),
        },
    )
    assert f"warning: {folder}/sub folder/é.cc:3:2: warning: #warning mind" in kernels(folder)
    write(outside, {"value.h": "#define VALUE (BASE + 2)\n"})
    output = kernels(folder, "--verbose", "--bazel_options=--subcommands")
    assert len(re.findall("mnemonic: KernelCompile", output)) == 1

    (wheel,) = (tmp_path / "out").glob("*.whl")
    python = stock_jax.new("jax==0.12.1", wheel)
    assert run(python, "-Ic", CALL, "First", "Second") == "[42, 2]\n"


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
        "a.cu": handler("A", "Version()", before),
    }
    kernels(write(tmp_path / "source", files), f"--cuda_major_version={major}", ONE_GPU)
    (wheel,) = (tmp_path / "out").glob("*.whl")
    assert f"Requires-Dist: {requirement}>=10." in info_of(wheel, "METADATA")
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if "curand" in name]

    python = stock_jax.new("jax==0.12.1", f"{wheel}[with-cuda]")
    (library,) = python.parents[1].glob("lib/*/site-packages/jax_plugins/mine/cuda/*.so")
    load = f"import ctypes; ctypes.CDLL({str(library)!r}); print(open('/proc/self/maps').read())"
    assert f"site-packages/{folder}/libcurand.so.10" in run(python, "-Ic", load)


def quick(name, value=1, before=""):
    """Has the symbols of a handler, without the header that takes seconds to compile."""
    body = f"static volatile int handler;\nreturn handler + {value};"
    return f'// XLA_FFI_DEFINE_HANDLER_SYMBOL\n{before}\nextern "C" int {name}() {{ {body} }}\n'


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a b.cc": quick("A", "oops")}, "{folder}/a b.cc:4:"),
        ({"é.cu": quick("A", "oops")}, "{folder}/é.cu(4): error"),
        (
            {"a.cc": '#include "h.h"\n', "h.h": "\noops; // XLA_FFI_DEFINE_HANDLER_SYMBOL"},
            "{folder}/h.h:2:",
        ),
        ({"a.cc": "// XLA_FFI_DEFINE_HANDLER_SYMBOL(A, ...)"}, "define no handler"),
        ({"a.cc": quick("A"), "b.cc": quick("A")}, "Two handlers are called A: in "),
        ({"a.cc": quick("lapack_sgetrf_ffi")}, "is one that JAX uses"),
        ({"a.cc": quick("A", "Lost(1)", "int Lost(int);")}, "symbol Lost(int) is unresolved"),
        ({"a.cc": quick("A"), "kernels.toml": "targets.x.cpu = 'B'"}, "They define: A."),
    ],
)
def test_bad_kernels_get_a_message_and_no_wheel(kernels, tmp_path, files, expected):
    folder = write(tmp_path / "my kérnels", files)
    assert expected.format(folder=folder) in one_error(kernels(folder, ONE_GPU, status=1))
    assert not list(tmp_path.glob("out/*.whl"))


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


def test_the_cache_alone_serves_stock_jax(checkout, first_build, stock_jax, tmp_path):
    checkout.build(tmp_path, "--wheels=jax-cache")
    (wheel,) = tmp_path.glob("jax_cache-*-py3-none-any.whl")
    python, cache = stock_jax.new("jax==0.12.1", wheel), tmp_path / "cache"
    env = {"JAX_COMPILATION_CACHE_DIR": cache, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    for _ in range(2):
        run(python, "-Ic", "import jax; jax.jit(lambda x: x + 1)(1)", env=env)
    assert json.loads(run(python, "-Im", "jax_cache", "stats", cache, "--json"))["hits"] == 1
