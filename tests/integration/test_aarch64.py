"""Wheels for aarch64: cross-compiled, and run under the emulator. JAX is slow to start there."""

import json
import re
import shutil
import sys
import tomllib
import zipfile

import pytest

from fake_wheels import contents_of
from harness import ONE_GPU, RELEASE, REPOSITORY, compile_library, one_error, run, wheels_in
from jaxwright.bazel.workspace import BUNDLED_LOCKS
from jaxwright.downloads import emulator
from jaxwright.downloads.locks import Locks
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.scratch import Environment
from jaxwright.wheel import elf, fatbin
from jaxwright.wheel.archive import read_wheel, write_wheel
from plain_kernels import plain_folder
from tiny_projects import CALL, handler, write

ARM = "--target_cpu=aarch64"
LONG = 3600  # Seconds, for a command that starts JAX many times.
GRADIENT = """
import platform, jax, numpy as np
from rms_norm import rms_norm

x, weight = np.random.default_rng(0).normal(size=(2, 33)).astype("float32")
found = jax.jit(jax.grad(lambda x: rms_norm(x, weight).sum()))(x)
scale = (np.mean(x * x) + 1e-6) ** -0.5
np.testing.assert_allclose(found, scale * weight - x * scale**3 * np.mean(x * weight), atol=1e-5)
print("The gradient is right on", platform.machine())
"""


@pytest.fixture(scope="module")
def arm_python(store):
    return emulator.python(Context(), Locks.read([BUNDLED_LOCKS]), Python(sys.version_info.minor))


@pytest.fixture
def kernels(checkout, tmp_path):
    def make(folder, *arguments, out="out", **options):
        checkout.run(
            "kernels", folder, ARM, f"--output_path={tmp_path / out}", *arguments, **options
        )
        return next((tmp_path / out).glob("*-py3-none-manylinux_2_17_aarch64.whl"))

    return make


def unpacked(wheel, pattern):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder := wheel.parent / "unpacked")
    (path,) = folder.glob(pattern)
    return path


def details_in(report):
    return {check["id"]: check["detail"] for check in json.loads(report.read_text())["checks"]}


def test_the_example_computes_its_gradient(kernels, checkout, tmp_path):
    source = shutil.copytree(REPOSITORY / "examples/rms_norm", tmp_path / "rms_norm")
    wheel = kernels(source, "--noenable_cuda")
    write(tmp_path, {"tests/gradient.py": GRADIENT})
    flags = "--only=newest.tests", "--test_command=python gradient.py", "--json=../report.json"
    assert "under QEMU" in checkout.run("smoke", wheel, *flags, cwd=tmp_path / "tests")
    details = details_in(tmp_path / "report.json")
    assert details["newest.tests"] == "The gradient is right on aarch64"
    assert "not on an Arm machine" in details["emulator"]


@pytest.mark.thorough
@pytest.mark.parametrize("major", [12, 13])
def test_cuda_kernels_load_and_are_reproducible(
    kernels, second_checkout, arm_python, tmp_path, major
):
    source = """
        #include <nvrtc.h>
        __global__ void Set(int* out) { *out = 1; }
        void Launch(int* out) { Set<<<1, 1>>>(out); }
        extern "C" int Value() {
          int major = 0, minor = 0, count = 0;
          nvrtcVersion(&major, &minor);
          return cudaGetDeviceCount(&count) == cudaErrorInsufficientDriver ? major : -1;
        }
    """
    settings = 'targets.value.cuda = "Value"\nnvidia_libraries = ["nvrtc"]'
    folder = write(tmp_path / "source", {"a.cu": source, "kernels.toml": settings})
    flags = "--name=mine", ONE_GPU, f"--cuda_major_version={major}"
    wheel = kernels(folder, *flags)

    environment = Environment.create(Context(), arm_python, tmp_path / "env")
    needed = re.findall(r"Requires-Dist: (nvidia.*?);", read_wheel(wheel).info("METADATA").text())
    environment.pip("install", "--no-deps", wheel, *needed)
    (library,) = environment.site_packages.glob("jax_plugins/mine/cuda*/libkernels.so")
    assert set(fatbin.architectures(library.read_bytes())) == {"sm_90"}
    call = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).Value())"
    assert run(environment.python, "-c", call, library) == f"{major}\n"

    moved, again = shutil.move(folder, tmp_path / "moved"), tmp_path / "again"
    uncached = "--bazel_options=--disk_cache="
    second_checkout.run("kernels", moved, ARM, *flags, uncached, f"--output_path={again}")
    assert (again / wheel.name).read_bytes() == wheel.read_bytes()


@pytest.mark.thorough
def test_the_cuda_plugin_compiles_under_the_emulator(checkout, tmp_path):
    """That runs the ptxas of NVIDIA's aarch64 wheel."""
    checkout.build(tmp_path, ARM, "--enable_cuda")
    checks = "--only=plugin.api_version,gpu.compile,gpu.architectures"
    assert "5 passed, 0 failed" in checkout.run("smoke", tmp_path, checks, timeout=LONG)


@pytest.mark.thorough
def test_openmp_and_a_conda_package_are_bundled(kernels, checkout, arm_python, tmp_path):
    before = "#include <omp.h>\n#include <zstd.h>"
    settings = 'cxx_options = ["-fopenmp"]\nlibraries = ["zstd"]\nconda_packages = ["zstd"]'
    value = "(ZSTD_versionNumber() > 10000) + omp_get_num_threads()"
    wheel = kernels(plain_folder(tmp_path / "source", before, settings, value), "--name=mine")
    assert {"libgomp", "libzstd"} <= set(re.findall(r"/(lib\w+)-", " ".join(contents_of(wheel))))
    call = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).Value())"
    assert run(arm_python, "-c", call, unpacked(wheel, "**/libkernels.so")) == "2\n"
    assert "warn " not in checkout.run("audit", wheel)


@pytest.mark.thorough
def test_a_library_for_the_wrong_processor_fails(kernels, checkout, first_build, tmp_path):
    folder = plain_folder(tmp_path / "source", settings='package = "mine"', value="1")
    write(folder, {"mine/__init__.py": ""})
    wheel = read_wheel(kernels(folder, "--name=mine"))
    native = compile_library(folder / "mine/native.so", "int Value(void) { return 1; }")
    said = checkout.run("kernels", folder, "--name=mine", ARM, status=2)
    assert "native.so is built for Linux on x86_64, not for aarch64" in one_error(said)

    members = [
        m.from_bytes(m.name, native.read_bytes(), m.mode) if m.name.endswith(".so") else m
        for m in wheel.members.values()
    ]
    write_wheel(mixed := tmp_path / wheel.path.name, members, wheel.dist_info)
    assert "is for Linux on x86_64" in checkout.run("audit", mixed, status=1)
    assert "libkernels.so" in checkout.run("smoke", mixed, "--only=newest.jax", status=1)


@pytest.mark.thorough
def test_a_kernel_that_is_wrong_only_on_arm_fails(checkout, tmp_path):
    """`char` has no sign there."""
    files = {
        "a.cc": handler("Sign", "static_cast<char>(200) < 0"),
        "check.py": CALL.replace("print(", "assert [1] == ("),
    }
    flags = ARM, "--name=mine", "--test_command=python check.py Sign"
    said = checkout.run(
        "kernels", write(tmp_path / "source", files), *flags, cwd=tmp_path, status=1, timeout=LONG
    )
    assert re.findall(r"(?m)^fail +(\S+)", said) == ["oldest.tests", "newest.tests"]
    assert not list(tmp_path.glob("dist/*.whl"))


@pytest.mark.thorough
def test_a_release_for_both_processors(checkout, first_build, stock_jax, tmp_path):
    source = shutil.copytree(REPOSITORY / "examples/rms_norm", tmp_path / "rms_norm")
    write(tmp_path, {"tests/gradient.py": GRADIENT})
    out, index = tmp_path / "out", tmp_path / "index"
    flags = ["--target_cpu=x86_64,aarch64", f"--kernels={source}", "--strip", f"--index={index}"]
    flags += [f"--output_path={out}", "--test_command=python gradient.py"]
    said = checkout.run("release", *flags, cwd=tmp_path / "tests", timeout=LONG)

    details, abi = details_in(out / "report.json"), f"cp3{sys.version_info.minor}"
    for name in ("x86_64", "aarch64"):
        assert details[f"{abi}-{name}.tests"].startswith(f"The gradient is right on {name}")
        assert "jaxwright_axpy" in details[f"{abi}-{name}.plugin.kernels"]
    assert "run under an emulator" in (out / "summary.md").read_text()
    (version,) = {wheel.name.split("-")[1] for wheel in out.glob("*.whl")}
    (arm,) = out.glob("*aarch64.whl")
    assert not elf.describe(unpacked(arm, "jaxlib/libjax_common.so")).has_symbol_table
    assert "libstdcxx-devel_linux-aarch64" in str(contents_of(arm))

    recipe = re.search(r"(?s)```toml\n(.*?)```", (out / "summary.md").read_text())[1]
    python = f"3.{sys.version_info.minor}"
    head = f"[project]\nname = 'a'\nversion = '1'\nrequires-python = '=={python}.*'"
    write(tmp_path, {"user/pyproject.toml": recipe.replace("[project]", head)})
    stock_jax.uv("lock", f"--project={tmp_path / 'user'}", f"--python={sys.executable}")
    packages = tomllib.loads((tmp_path / "user/uv.lock").read_text())["package"]
    (jaxlib,) = (package for package in packages if package["name"] == "jaxlib")
    assert (jaxlib["version"], len(jaxlib["wheels"])) == (version, 2), said

    checkout.run("smoke", out, "--only=install.files", f"--json={tmp_path / 'smoke.json'}")
    ids = details_in(tmp_path / "smoke.json").keys()
    assert ids >= {"x86_64.install.files", "aarch64.install.files", "aarch64.emulator"}


@pytest.mark.thorough
def test_another_bazel_project_is_cross_compiled(checkout, tmp_path):
    project = shutil.copytree(REPOSITORY / "examples/bazel_project", tmp_path / "project")
    (project / ".bazelversion").write_text("9.0.0")
    lines = checkout.run("configure", project, ARM).partition("To build:\n")[2]
    try:
        run("sh", "-ec", lines)
        (wheel,) = project.glob("bazel-bin/wheel/*-manylinux_2_17_aarch64.whl")
        assert "0 failed" in checkout.run("audit", wheel)
    finally:
        run("sh", "-ec", lines.replace("build //...", "shutdown"))


@pytest.mark.thorough
def test_jaxwright_itself_runs_on_arm(checkout, arm_python, tmp_path):
    """The launcher, pip, uv and the driver are all emulated."""

    def jaxwright(*words, **options):
        return run(arm_python, *checkout.command(*words)[1:], cwd=tmp_path, timeout=LONG, **options)

    assert "--target_cpu=aarch64. Or pass --nolayer" in one_error(jaxwright(status=2))
    write(tmp_path, {"overlay/jaxlib/mine.py": "import platform; print(platform.machine())"})
    jaxwright("--nolayer", "--overlay=overlay")
    wheel = wheels_in(tmp_path / "dist")["jaxlib"]
    assert wheel.name.endswith("_aarch64.whl")

    environment = Environment.create(Context(), arm_python, tmp_path / "env")
    environment.install(environment.resolve([f"jax=={RELEASE}", f"jaxlib @ {wheel.as_uri()}"]))
    assert run(environment.python, "-c", "import jaxlib.mine") == "aarch64\n"
    doctor = "doctor", f"--python={environment.python}", "--timeout=600"
    assert " 0 failed" in jaxwright(*doctor)
    (environment.site_packages / "jaxlib/_jax.so").unlink()
    assert "jaxlib/_jax.so" in jaxwright(*doctor, "--only=packages", status=1)
