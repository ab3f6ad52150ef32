"""What a folder of kernels may hold besides C++, and what it may link."""

import json
import re
import shutil

import pytest

from fake_wheels import contents_of
from harness import ONE_GPU, cached, compile_library, one_error, run, wheels_in
from jaxwright.wheel import fatbin
from plain_kernels import plain_folder, quick, value_in
from tiny_projects import CALL, handler, write

NEWER_HEADER = "#define XLA_FFI_API_FFI_H_\n#error This is a newer release's header.\n"
SPLIT = {
    "device.cu": """
        extern "C" int twice(int);
        __global__ void Set(int* out, int value) { *out = value; }
        void Launch(cudaStream_t stream, int* out) { Set<<<1, 1, 0, stream>>>(out, twice(1)); }
    """,
    "launch.h": "#pragma once\n#include <cuda_runtime_api.h>\nvoid Launch(cudaStream_t, int*);",
    "host.cc": quick("OnGpu", "(Launch(nullptr, nullptr), 0)", '#include "launch.h"'),
    "twice.c": "int twice(int new) { return 2 * new; }",
}


@pytest.fixture
def kernels(checkout, tmp_path):
    def make(folder, *arguments, **options):
        out = f"--output_path={tmp_path / 'out'}"
        return checkout.run("kernels", folder, "--name=mine", out, *arguments, **options)

    return make


def libraries_in(folder, value):
    """One that needs another, which has no SONAME."""
    compile_library(folder / "libinner.so", f"int inner(void) {{ return {value}; }}")
    options = (f"-L{folder}", "-linner", "-Wl,-rpath,$ORIGIN,-soname,libouter.so.1")
    source = "int inner(void); int outer(void) { return inner(); }"
    compile_library(folder / "libouter.so", source, *options)


def test_c_openmp_and_libraries(kernels, checkout, stock_jax, store, tmp_path):
    before = """
        #include <omp.h>
        #include <xxhash.h>
        extern "C" { int twice(int); int outer(); }
        int Threads() {
          int count = 0;
          #pragma omp parallel num_threads(3) reduction(+ : count)
          count += 1;
          return count;
        }
    """
    value = "1000 * (XXH_versionNumber() > 800) + 100 * Threads() + 10 * twice(2) + outer()"
    files = {
        "kernels.toml": """
            cxx_options = ["-fopenmp"]
            c_options = ["-DFACTOR=2"]
            include = ["vendor"]
            libraries = ["../the libraries/libouter.so", "xxhash"]
            conda_packages = ["xxhash"]
        """,
        "all.cc": handler("All", value, before),
        "twice.c": "int twice(int new) { return FACTOR * new; }",
        "vendor/xla/ffi/api/ffi.h": NEWER_HEADER,
    }
    folder = write(tmp_path / "source", files)
    checkout.run("configure", write(tmp_path / "only for gcc", {"WORKSPACE": ""}))
    libraries_in(tmp_path / "the libraries", 1)
    assert "vendor/xla/ffi/api are not used, but jaxlib's" in kernels(folder)
    libraries_in(tmp_path / "the libraries", 5)
    output = kernels(folder)
    shutil.rmtree(tmp_path / "the libraries")

    (wheel,) = (tmp_path / "out").glob("*-py3-none-manylinux_2_17_x86_64.whl")
    for name in ("libgomp", "libinner", "libouter", "libxxhash"):
        assert f" {name}-" in output.partition("Bundled:")[2]
    assert not [name for name, data in contents_of(wheel).items() if bytes(store) in data]
    assert "warn " not in checkout.run("audit", wheel)
    assert run(stock_jax.new("jax==0.6.0", wheel), "-Ic", CALL, "All") == "[1345]\n"
    for entry in json.loads((folder / "compile_commands.json").read_text()):
        if entry["file"].endswith(".c"):
            run(*entry["arguments"], "-fsyntax-only", cwd=entry["directory"])


def test_cuda_host_code_in_a_cc_file(kernels, tmp_path):
    output = kernels(write(tmp_path / "source", SPLIT), ONE_GPU)
    assert "CUDA kernels, for sm_90: OnGpu." in output
    members = contents_of(wheels_in(tmp_path / "out")["mine"])
    assert set(fatbin.architectures(members["jax_plugins/mine/cuda/libkernels.so"])) == {"sm_90"}
    assert not [name for name in members if "/cpu/" in name]


@pytest.mark.thorough
def test_shared_ptx_compiles_for_the_oldest_gpu_and_has_code_for_each(kernels, tmp_path):
    refusal = "#if __CUDA_ARCH__ == 890\n#error compiled for a later GPU\n#endif\n"
    source = write(tmp_path / "source", SPLIT | {"device.cu": refusal + SPLIT["device.cu"]})
    gpus = "--cuda_compute_capabilities=sm_89,sm_80,sm_90a,compute_120"
    assert "compiled for a later GPU" in one_error(kernels(source, gpus, status=1))
    (source / "kernels.toml").write_text("shared_ptx = true")
    kernels(source, gpus)
    code = contents_of(wheels_in(tmp_path / "out")["mine"])["jax_plugins/mine/cuda/libkernels.so"]
    assert set(fatbin.architectures(code)) == {"sm_80", "sm_89", "sm_90", "sm_120", "compute_120"}


def test_unresolved_symbols_are_a_short_list(kernels, tmp_path):
    before = "namespace n { int Lost(int); int Gone(float); }"
    value = " + ".join(["n::Lost(1) * n::Gone(2)"] * 20)
    folder = plain_folder(tmp_path / "source", before, value=value)
    lines = one_error(kernels(folder, status=1)).splitlines()
    assert lines[0] == "These symbols are unresolved:"
    assert sorted(lines[1:3]) == ["  n::Gone(float)", "  n::Lost(int)"]
    assert len(lines) == 5  # With the hint and the log.


@pytest.mark.thorough
def test_a_build_after_the_inputs_were_deleted(second_checkout, tmp_path):
    folder = plain_folder(tmp_path / "source", value=3)
    second_checkout.run("kernels", folder, "--name=one", f"--output_path={tmp_path / 'one'}")
    shutil.rmtree(second_checkout.root / "build/inputs")
    second_checkout.run("kernels", folder, "--name=two", f"--output_path={tmp_path / 'two'}")
    assert value_in(tmp_path / "two") == 3


@pytest.mark.thorough
def test_eigen_fftw_and_an_archive(kernels, stock_jax, tmp_path):
    before = '#include <Eigen/Core>\n#include <fftw3.h>\nextern "C" int seven();'
    value = "Eigen::Vector3i(1, 2, 3).sum() + fftw_alignment_of(nullptr) + seven()"
    settings = 'libraries = ["fftw3", "libseven.a"]\nconda_packages = ["eigen", "fftw"]'
    folder = write(tmp_path / "source", {"kernels.toml": settings, "a.cc": handler("A", 1)})
    (folder / "libseven.a").write_text("!<arch>\n")
    kernels(folder)
    tools = str(cached("toolchains/gcc-*/bin/*-gnu-gcc")).removesuffix("gcc")
    run(
        f"{tools}gcc",
        "-c",
        "-fPIC",
        "-xc",
        "-",
        "-o7.o",
        input="int seven(){return 7;}",
        cwd=folder,
    )
    run(f"{tools}ar", "rs", "libseven.a", "7.o", cwd=folder)
    output = kernels(write(folder, {"a.cc": handler("A", value, before)}), "--smoke")
    assert re.search(r"pass  oldest .*jax", output)
    python = stock_jax.new("jax==0.12.1", wheels_in(tmp_path / "out")["mine"])
    assert run(python, "-Ic", CALL, "A") == "[13]\n"


@pytest.mark.thorough
def test_openmp_is_bundled_into_jaxlib_too(checkout, tmp_path):
    source = handler("A", "omp_get_max_threads()", "#include <omp.h>")
    files = {"a.cc": source, "b.c": "int b;", "kernels.toml": "cxx_options = '-fopenmp'"}
    checkout.build(tmp_path / "out", "--kernels", write(tmp_path / "source", files))
    members = contents_of(wheels_in(tmp_path / "out")["jaxlib"])
    assert [name for name in members if name.startswith("jaxlib/kernels/libgomp-")]
    assert " 0 failed" in checkout.run("audit", tmp_path / "out")
