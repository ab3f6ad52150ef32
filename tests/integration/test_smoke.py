"""Smoke passes on sound wheels, and the checks of the CUDA wheels fail on planted faults.

The other checks are shown to fail in tests/installed.
"""

import contextlib
import json
import os
import shutil
import zipfile
from xml.etree import ElementTree

import pytest

from fake_wheels import contents_of
from harness import CUDA, edited, official, one_error, replaced, wheels_in
from jaxwright.checks.inspection.gpus import has_gpu

PJRT = "jax_plugins/xla_cuda12"
KERNELS = "jax_cuda12_plugin/kernels"


@pytest.fixture
def smoke(checkout, tmp_path):
    def results(*arguments, **options):
        checkout.run("smoke", *arguments, f"--json={tmp_path / 'report.json'}", **options)
        return {c["id"]: c for c in json.loads((tmp_path / "report.json").read_text())["checks"]}

    return results


def with_status(results, status):
    return [name for name, check in results.items() if check["status"] == status]


NO_GPU = "No GPU is used, because this machine has no NVIDIA GPU."


def test_the_built_wheels_pass(smoke, dist, tmp_path):
    results = smoke(f"--junit={tmp_path / 'junit.xml'}", status=0)
    reasons = {results[name]["detail"] for name in with_status(results, "skip")}
    assert reasons <= {
        "No wheel has a plugin.json.",
        "There is only one device." if has_gpu() else NO_GPU,
    }
    assert "with our kernel" in results["gpu.compile"]["detail"]
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase")) == len(results)


@pytest.mark.thorough
def test_another_python_and_cuda_13(checkout, smoke, dist, tmp_path, test_tools, monkeypatch):
    monkeypatch.setenv("PATH", str(test_tools / "bin"), prepend=":")
    flags = ["--cuda_major_version=13", "--python_version=3.12", "--base_version=0.12.1"]
    checkout.build(tmp_path, *CUDA, *flags, "--cuda_compute_capabilities=sm_90")
    checks = ["install.extensions", "runtime.kernel", "gpu.compile", "gpu.architectures"]
    results = smoke(tmp_path, f"--only={','.join(checks)}", "--device=cpu", status=0)
    assert with_status(results, "pass") == ["install.resolve", *checks]
    assert "-0.12.1+jw" in wheels_in(tmp_path)["jax_cuda13_plugin"].name


@pytest.mark.thorough
def test_our_kernels_wheel_works_beside_official_wheels(smoke, dist):
    others = [official(name) for name in ("jaxlib", "jax_cuda12_pjrt")]
    arguments = ("--device=cpu", "--only=runtime.kernel,gpu.compile")
    results = smoke(*others, wheels_in(dist)["jax_cuda12_plugin"], *arguments, status=0)
    assert with_status(results, "skip") == ["runtime.kernel"]
    assert "with our kernel" in results["gpu.compile"]["detail"]


def test_only_cannot_hide_a_missing_gpu_and_reports_go_to_pipes(checkout, environment):
    # With a GPU it fails as well: this environment has none of NVIDIA's libraries.
    arguments = ("--python", environment.python, "--device=gpu", "--only=gpu.fft")
    output = checkout.run("smoke", *arguments, "--json=/dev/stdout", status=1)
    assert '"detail": "The check gpu.backend failed."' in output


@pytest.mark.thorough
def test_a_wrong_kernel_fails_on_another_release(checkout, smoke, dist, tmp_path, test_tools):
    with edited(checkout.root / "jaxlib/kernels/axpy.cc", "alpha * a + b", "alpha * a - b"):
        path = f"{test_tools / 'bin'}:{os.environ['PATH']}"
        flags = ("--python_version=3.12", "--base_version=0.11.2")
        checkout.build(tmp_path, *flags, env={"PATH": path})
    python = f"--python={test_tools / 'bin/python3.12'}"
    results = smoke(tmp_path, python, "--only=runtime.backend,runtime.kernel,cache.hit", status=1)
    assert with_status(results, "pass") == ["install.resolve", "runtime.backend", "cache.hit"]
    assert "jaxwright_axpy differs from NumPy" in results["runtime.kernel"]["detail"]


def test_a_version_that_jax_refuses_fails_the_build(small, tmp_path):
    output = small.build(tmp_path, "--version_suffix=.post1", "--smoke", status=1)
    assert "will not resolve" in small.build(tmp_path, "--version_suffix=.post1")
    assert "fail  install.resolve" in output
    assert "smoke: 0 passed, 1 failed" in output


def test_a_file_that_is_not_the_recorded_one_fails(smoke, dist, tmp_path):
    original = wheels_in(dist)["jax_cuda12_plugin"]
    with zipfile.ZipFile(tmp_path / original.name, "w") as wheel:
        for name, content in (
            contents_of(original) | {"jax_cuda12_plugin/__init__.py": "#"}
        ).items():
            wheel.writestr(name, content)
    results = smoke(tmp_path / original.name, "--only=install.files", "--device=cpu", status=1)
    assert with_status(results, "fail") == ["install.files"]


SPOILER = """
import os
def initialize():
    from jax._src import cache_key, compilation_cache
    get_key = compilation_cache.get_cache_key
    compilation_cache.get_cache_key = lambda *a, **k: get_key(*a, **k) + str(os.getpid())
    compilation_cache.put_executable_and_time = lambda *_: None
"""

FORGETFUL = "from jax._src.lib import xla_client\nxla_client._custom_callback.clear()\n"


@pytest.mark.parametrize(
    ("files", "details"),
    [
        (
            {f"{PJRT}/xla_cuda_plugin.so": None},
            {"plugin.discovery": "did not register", "plugin.api_version": "does not load"},
        ),
        ({f"{PJRT}/xla_cuda_plugin.so": "x"}, {"plugin.discovery": "did not start"}),
        (
            {f"{KERNELS}/libkernels.so": None},
            {"gpu.compile": "jaxwright_axpy", "gpu.architectures": "cannot be read"},
        ),
        (
            {f"{KERNELS}/libkernels.so": "x", "jaxlib/kernels/libkernels.so": None},
            {"gpu.architectures": "no code for sm_50", "runtime.kernel": "jaxwright_axpy"},
        ),
        (
            {"jax_plugins/spoiler.py": SPOILER, "jax_plugins/forgetful.py": FORGETFUL},
            {
                "gpu.entry": "was not written",
                "gpu.key": "another cache key",
                "plugin.custom_call": "jaxwright_early",
            },
        ),
    ],
)
def test_planted_faults_fail_their_checks(smoke, environment, files, details):
    with contextlib.ExitStack() as stack:
        for name, content in files.items():
            stack.enter_context(replaced(environment.site_packages / name, content))
        results = smoke("--python", environment.python, f"--only={','.join(details)}", status=1)
    assert set(with_status(results, "fail")) == set(details)
    for name, detail in details.items():
        assert detail in results[name]["detail"]


def test_the_doctor_finds_nothing_wrong_with_our_wheels(checkout, environment):
    # This environment has none of NVIDIA's libraries, so their check is left out.
    only = "--only=packages,runtime,plugin,cuda.compiler"
    output = checkout.run("doctor", f"--python={environment.python}", only)
    assert "doctor: 11 passed, 0 failed, 0 skipped\n" in output


def test_wrong_requests(checkout, dist, tmp_path):
    twin = shutil.copy(wheels_in(dist)["jax_cuda12_plugin"], tmp_path)
    for arguments, message in [
        ([dist, twin], "are both jax-cuda12-plugin"),
        ([dist, "--only=cach"], "no check 'cach'"),
        (["--python=/bin/true"], "not a working Python"),
        ([tmp_path / "missing"], "no wheel or folder"),
    ]:
        assert message in one_error(checkout.run("smoke", *arguments, status=2))
