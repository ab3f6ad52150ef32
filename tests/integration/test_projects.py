"""Projects with a build of their own, through their real backends into real JAX."""

import os
import re
import shutil
import sys
import uuid
import zipfile

import pytest

from fake_wheels import contents_of, info_of
from harness import ONE_GPU, RELEASE, UNSHARE, cached, hashes_in, one_error, run, wheels_in
from jaxwright.wheel import elf, fatbin
from plain_kernels import stopped_in_gdb
from tiny_projects import REGISTER, commit, handler, pyproject, with_setuptools, write

PYTHON = f"cp3{sys.version_info.minor}"
CMAKE = "scikit_build_core.build"

CUDA_PROJECT = {
    "pyproject.toml": pyproject(CMAKE, ["scikit-build-core"], "dependencies = ['jax']"),
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(tiny LANGUAGES CUDA)
        find_package(CUDAToolkit REQUIRED)
        add_library(fill SHARED fill.cu)
        set_target_properties(fill PROPERTIES CUDA_ARCHITECTURES 75 CUDA_RUNTIME_LIBRARY Shared)
        target_compile_definitions(fill PRIVATE VALUE=${VALUE})
        install(TARGETS fill DESTINATION tiny)
    """,
    "fill.cu": """
        __global__ void Fill(int* out) { *out = 1; }
        extern "C" int Value() { int version = 0; cudaRuntimeGetVersion(&version); return VALUE; }
    """,
    "tiny/__init__.py": "",
}


NEEDS_JAX = "dependencies = ['jax>=0.5']"
PLAIN_SETUP = """\
import setuptools
{before}
module = setuptools.Extension("tiny.native", ["value.c"], {more})
setuptools.setup(packages=["tiny"], ext_modules=[module])
"""
PLAIN = {
    "pyproject.toml": pyproject(requires=["setuptools"]),
    "setup.py": PLAIN_SETUP.format(before="", more=""),
    "value.c": "int Value(void) { return VALUE; }",
    "tiny/__init__.py": "",
}


@pytest.fixture
def kernels(checkout, tmp_path):
    """On a machine whose own compilers are out of order."""
    names = ("cc", "c++", "gcc", "g++", "ld", "as", "ar", "nvcc")
    broken = write(tmp_path / "bin", dict.fromkeys(names, "#!/bin/sh\nexit 99\n"))
    for path in broken.iterdir():
        path.chmod(0o755)

    def make(source, *arguments, env=(), **options):
        env = {"PATH": f"{broken}:{os.environ['PATH']}", **dict(env)}
        out = f"--output_path={tmp_path / 'out'}"
        return checkout.run("kernels", source, out, *arguments, env=env, **options)

    return make


def state_of(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def value_of(wheel, folder):
    zipfile.ZipFile(wheel).extractall(folder)
    call = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).Value())"
    return int(run(sys.executable, "-ISc", call, *folder.glob("tiny/*.so")))


def facts_of(wheel, name, folder):
    with zipfile.ZipFile(wheel) as archive:
        return elf.describe(folder / archive.extract(name, folder))


@pytest.mark.thorough
def test_jaxbind_as_published(kernels, stock_jax, tmp_path):
    python = stock_jax.new("pip", "scikit-build-core")
    options = ("--no-deps", "--no-binary=jaxbind", "--no-build-isolation", f"--dest={tmp_path}")
    run(python, "-Im", "pip", "download", "jaxbind==1.3.1", *options)
    unoptimised = "--config_setting=cmake.args=-DCMAKE_CXX_FLAGS_RELEASE=-O0"
    output = kernels(tmp_path / "jaxbind-1.3.1.tar.gz", unoptimised, "--smoke", "--verbose")
    wheel = wheels_in(tmp_path / "out")["jaxbind"]
    assert wheel.name == f"jaxbind-1.3.1-{PYTHON}-{PYTHON}-manylinux_2_17_x86_64.whl"
    assert "Requires-Dist: jaxlib>=0.6.0\n" in info_of(wheel, "METADATA")
    assert "note: jaxbind allows jax>=0.5, jaxlib>=0.5, but" in output
    assert "with jax 0.6.0 and jaxlib 0.6.0" in output
    assert "smoke: 6 passed, 0 failed" in output


@pytest.mark.thorough
def test_setuptools_with_a_library_from_conda_forge(kernels, store, tmp_path):
    files = with_setuptools("XXH_versionNumber() > 800 ? 42 : 0", "#include <xxhash.h>", ["xxhash"])
    test = "import sys, tiny; print(tiny.answer()); sys.exit(tiny.answer() != int(sys.argv[1]))"
    folder = write(tmp_path / "my prøject", {**files, "tests/run.py": test})
    before, lock = state_of(folder), tmp_path / "conda.lock"
    flags = ("--conda_packages=xxhash", f"--conda_lock={lock}")
    output = kernels(folder, *flags, "--test_command=python tests/run.py 42", "--verbose")
    assert "pass  oldest.tests    42" in output
    assert "pass  newest.tests    42" in output
    assert state_of(folder) == before
    assert '"file": "xxhash-' in lock.read_text()

    (wheel,) = (tmp_path / "out").glob("*-manylinux_2_17_x86_64.whl")
    members = contents_of(wheel)
    assert [name for name in members if name.startswith("tiny.libs/libxxhash-")]
    native = facts_of(wheel, next(name for name in members if "native" in name), tmp_path / "x")
    assert native.search_path == ["$ORIGIN/../tiny.libs"]
    assert "libstdc++.so.6" not in native.needed
    assert members["tiny/built_in.txt"].startswith(b"/nonexistent")
    for path in (store, tmp_path, sys.base_prefix + "/include", "/tmp/jaxwright-"):
        assert not [name for name, content in members.items() if os.fsencode(path) in content]

    assert "requirement is raised" in output


def test_the_wheel_is_that_of_todays_files_in_git(kernels, store, tmp_path):
    files = {
        "pyproject.toml": pyproject(
            requires=["setuptools", "setuptools-scm"], more=NEEDS_JAX
        ).replace("version = '1.0'", "dynamic = ['version']")
        + "\n[tool.setuptools_scm]\n",
        "setup.py": PLAIN_SETUP.format(
            before="import jaxlib, os\nos.stat(os.environ['CONDA_PREFIX'] + '/include/xxhash.h')",
            more="libraries=['xxhash']",
        ),
        "value.c": "#include <value.h>\n#include <xxhash.h>\n"
        "int Value(void) { return XXH_versionNumber() > 800 ? VALUE : 0; }",
        ".gitignore": "token.json\n",
        **dict.fromkeys(("tiny/__init__.py", "tiny/table.json", "tiny/token.json"), ""),
    }
    folder = commit(write(tmp_path / "my prøject", files), "v2.5")
    before, flags = state_of(folder), ["--conda_packages=xxhash"]
    env = {"CPATH": write(tmp_path / "outside", {"value.h": "#define VALUE 1"})}
    assert "requirement is raised" in kernels(folder, *flags, env=env)
    wheel = tmp_path / f"out/tiny-2.5-{PYTHON}-{PYTHON}-manylinux_2_17_x86_64.whl"
    assert [name for name in contents_of(wheel) if re.match("tiny/.*json", name)] == [
        "tiny/table.json"
    ]
    assert "Requires-Dist: jaxlib>=0.6.0\n" in info_of(wheel, "METADATA")
    assert value_of(wheel, tmp_path / "first") == 1

    write(tmp_path / "outside", {"value.h": "#define VALUE 2"})
    kernels(folder, *flags, env=env)
    assert value_of(wheel, tmp_path / "second") == 2
    assert state_of(folder) == before

    good = hashes_in(tmp_path / "out")
    write(folder, {"value.c": "#warning first\nint value = oops;\n"})
    error = one_error(kernels(folder, *flags, env=env, status=1))
    assert error.splitlines()[1].startswith("  value.c:2:13: error: ")
    assert hashes_in(tmp_path / "out") == good


@pytest.mark.thorough
def test_a_local_build_requirement_is_built_again(kernels, tmp_path):
    helper = write(
        tmp_path / "helper", {"setup.py": "import setuptools as s; s.setup(name='helper')"}
    )
    requires = ["setuptools", f"helper @ {helper.as_uri()}"]
    setup = PLAIN_SETUP.format(before="import helper", more="define_macros=helper.MACROS")
    folder = write(tmp_path / "source", {**PLAIN, "pyproject.toml": pyproject(requires=requires)})
    write(folder, {"setup.py": setup})
    for value in (1, 22):
        shutil.rmtree(helper / "build", ignore_errors=True)
        write(helper, {"helper.py": f"MACROS = [('VALUE', '{value}')]"})
        kernels(folder)
        assert value_of(wheels_in(tmp_path / "out")["tiny"], tmp_path / str(value)) == value


@pytest.mark.thorough
def test_asking_for_gpu_code_that_is_not_made_is_an_error(kernels, tmp_path):
    folder = write(tmp_path / "source", {**PLAIN, "value.c": "int a;", "unused.cu": ""})
    assert "asked for sm_90, but" in one_error(kernels(folder, ONE_GPU, status=1))
    assert not wheels_in(tmp_path / "out")


@pytest.mark.thorough
def test_debug_and_sanitize(kernels, test_tools, tmp_path):
    source = "int Value(void) {\n  volatile int local = 99;\n  return 1 << local;\n}\n"
    setup = PLAIN_SETUP.format(before="", more="extra_link_args=['-Wl,-s']")
    folder = write(tmp_path / "source", {**PLAIN, "setup.py": setup, "value.c": source})
    kernels(folder, "--debug")
    shown = stopped_in_gdb(test_tools, wheels_in(tmp_path / "out")["tiny"], "value.c:3", tmp_path)
    assert "local = 99" in shown
    assert "return 1 << local;" in shown

    call = "import ctypes, glob, tiny; ctypes.CDLL(*glob.glob(tiny.__path__[0] + '/*.so')).Value()"
    flags = ("--sanitize=address,undefined", f'--test_command=python -c "{call}"')
    output = kernels(folder, *flags, status=1)
    assert "value.c:3:12: runtime error: shift exponent 99" in output
    kernels(folder, flags[0])
    assert sorted(name.split("-")[1::3] for name in hashes_in(tmp_path / "out")) == [
        ["1.0+asan.ubsan", "linux_x86_64.whl"],
        ["1.0+debug", "manylinux_2_17_x86_64.whl"],
    ]


@pytest.mark.thorough
def test_ccache_serves_nvcc_but_sees_an_edit_to_host_code(kernels, store, tmp_path):
    source = '#ifndef __CUDA_ARCH__\nextern "C" int Value() {{ return {}; }}\n#endif\n'
    cmake = CUDA_PROJECT["CMakeLists.txt"].replace("Shared", "Static")
    folder = write(tmp_path / "source", {**CUDA_PROJECT, "CMakeLists.txt": cmake})
    hits = []
    for value in (uuid.uuid4().int % 10**9,) * 2 + (5,):
        write(folder, {"fill.cu": "__global__ void Fill() {}\n" + source.format(value)})
        kernels(folder, ONE_GPU)
        assert value_of(wheels_in(tmp_path / "out")["tiny"], tmp_path / "site") == value
        ccache = cached("toolchains/ccache-*/bin/ccache")
        counts = run(ccache, f"--dir={store}/jaxwright-ccache/objects", "--print-stats")
        hits.append(int(re.search(r"preprocessed_cache_hit\s(\d+)", counts)[1]))
    assert hits[1] > hits[0]


def test_cmake_with_cuda(kernels, stock_jax, tmp_path):
    folder = write(tmp_path / "source", CUDA_PROJECT)
    output = kernels(
        folder,
        ONE_GPU,
        "--config_setting=cmake.define.VALUE=7",
        "--config_setting=wheel.py-api=py3",
    )
    wheel = wheels_in(tmp_path / "out")["tiny"]
    assert f"{wheel.name}[with-cuda]" in output
    members = contents_of(wheel)
    assert set(fatbin.architectures(members["tiny/libfill.so"])) == {"sm_90"}
    assert not [name for name in members if "cudart" in name]

    python = stock_jax.new("--no-deps", wheel, "nvidia-cuda-runtime-cu12")
    assert "nvidia-cuda-runtime-cu12>=12.9,<13; " in info_of(wheel, "METADATA")
    load = "import ctypes, tiny; print(ctypes.CDLL(tiny.__path__[0] + '/libfill.so').Value())"
    output = run(python, "-Ic", f"{load}; print(open('/proc/self/maps').read())")
    assert output.startswith("7\n")
    assert "site-packages/nvidia/cuda_runtime/lib/libcudart.so.12" in output


@pytest.mark.thorough
def test_smoke_fails_a_wheel_that_claims_too_old_a_jax(checkout, tmp_path):
    """As a wheel is that is built the ordinary way."""
    folder = write(tmp_path / "source", with_setuptools(more="dependencies = ['jax>=0.6']"))
    checkout.run("kernels", folder, f"--min_jaxlib={RELEASE}", f"--output_path={tmp_path}")
    run(sys.executable, "-Im", "wheel", "unpack", wheels_in(tmp_path)["tiny"], cwd=tmp_path)
    core = tmp_path / "tiny-1.0/tiny-1.0.dist-info/METADATA"
    assert f"jax>={RELEASE}" in core.read_text()
    core.write_text(core.read_text().replace(RELEASE, "0.6.0"))
    run(sys.executable, "-Im", "wheel", "pack", "tiny-1.0", "-d", folder, cwd=tmp_path)
    output = checkout.run(
        "smoke", folder, "--test_command=python -c 'exit(3)'", "--verbose", status=1
    )
    assert "fail  oldest.jax" in output
    assert "pass  newest.jax" in output
    assert "fail  newest.tests    python exited with status 3" in output


@pytest.mark.thorough
def test_a_wheel_for_each_python_and_cuda(kernels, checkout, tmp_path):
    folder = write(tmp_path / "source", CUDA_PROJECT)
    lists = ("--python_version=3.12,3.14", "--cuda_major_version=12,13")
    no_pyenv = {"PYENV_ROOT": tmp_path}
    kernels(folder, *lists, ONE_GPU, "--config_setting=cmake.define.VALUE=1", env=no_pyenv)
    assert sorted(hashes_in(tmp_path / "out")) == [
        f"tiny-1.0+cu{major}-{python}-{python}-manylinux_2_17_x86_64.whl"
        for major in (12, 13)
        for python in ("cp312", "cp314")
    ]
    checkout.run("audit", tmp_path / "out")
    (wheel,) = (tmp_path / "out").glob("*+cu13-cp314-*")
    assert "pass  oldest.import   2 modules" in checkout.run(
        "smoke", wheel, "--only=oldest", "--verbose"
    )


@pytest.mark.thorough
def test_meson_with_openmp_offline(kernels, checkout, store, tmp_path):
    files = {
        "pyproject.toml": pyproject("mesonpy", ["meson-python", "jax==0.7.2"]),
        "meson.build": """
            project('tiny', 'cpp', default_options: ['cpp_std=c++17'])
            python = import('python').find_installation(pure: false)
            ask = 'import jax; print(jax.ffi.include_dir())'
            include = '-I' + run_command(python, '-c', ask, check: true).stdout().strip()
            shared_module('answer', 'answer.cc', cpp_args: include, install: true,
                          dependencies: dependency('openmp'),
                          install_dir: python.get_install_dir() / 'tiny')
            python.install_sources('tiny/__init__.py', subdir: 'tiny')
        """,
        "answer.cc": handler("Answer", "omp_get_max_threads()", "#include <omp.h>"),
        "tiny/__init__.py": REGISTER,
    }
    folder, carried = write(tmp_path / "source", files), tmp_path / "carried"
    flags = ("--conda_packages=xxhash", "--test_command=python -c 'import tiny; tiny.answer()'")
    checkout.run("fetch", "kernels", folder, *flags, f"--output_path={carried}")
    command = checkout.command("kernels", folder, *flags, f"--offline={carried}", "--verbose")
    empty = {"JAXWRIGHT_CACHE_DIR": tmp_path / "empty cache"}
    output = run(*UNSHARE, "--net", *command, env=empty, cwd=tmp_path)
    assert "Bundled: libgomp-" in output
    assert "with jax 0.7.2 and jaxlib 0.7.2" in output
    assert "smoke: 8 passed" in output
    shutil.rmtree(tmp_path / "empty cache")


@pytest.mark.thorough
def test_a_version_from_git_and_sources_above_the_project(kernels, stock_jax, tmp_path):
    files = {f"python/{name}": text for name, text in with_setuptools().items()}
    files["python/answer.cc"], files["core.cc"] = '#include "../core.cc"', handler("Answer", 5)
    files["python/pyproject.toml"] = (
        pyproject(requires=["setuptools", "setuptools-scm", "jax"]).replace(
            "version = '1.0'", "dynamic = ['version']"
        )
        + "[tool.setuptools_scm]\nroot = '..'\n"
    )
    root = commit(write(tmp_path / "repository", files), "v2.5")
    before, python = state_of(root), stock_jax.new("jax==0.12.1")
    kernels(root / "python", f"--install={python}")
    assert state_of(root) == before
    assert wheels_in(tmp_path / "out")["tiny"].name.startswith("tiny-2.5-cp312-")
    assert run(python, "-Ic", "import tiny; print(tiny.answer())") == "5\n"
