"""Smoke passes on sound wheels, and each of its checks fails on a planted fault."""

import json
import shutil
import zipfile
from xml.etree import ElementTree

import pytest

from fake_wheels import contents_of
from harness import CUDA, RELEASE, cached, edited, one_error, replaced, run, wheels_in
from jaxwright.planning.architectures import SUPPORTED
from jaxwright.smoke.subject import has_gpu

ON_DEVICE = ["gpu.backend", "gpu.kernel", "gpu.cache"]


@pytest.fixture
def smoke(checkout, tmp_path):
    def results(*arguments, status):
        checkout.run("smoke", *arguments, f"--json={tmp_path / 'report.json'}", status=status)
        return {c["id"]: c for c in json.loads((tmp_path / "report.json").read_text())["checks"]}

    return results


def with_status(results, status):
    return [name for name, check in results.items() if check["status"] == status]


def test_the_built_wheels_pass(smoke, dist, tmp_path):
    results = smoke(f"--junit={tmp_path / 'junit.xml'}", status=0)
    assert with_status(results, "skip") == ([] if has_gpu() else ON_DEVICE)
    assert "with our kernel" in results["gpu.compile"]["detail"]
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase")) == 10


@pytest.mark.parametrize("release", ["0.11.2", "0.12.1"])
def test_another_python_and_cuda_13(checkout, dist, tmp_path, test_tools, monkeypatch, release):
    monkeypatch.setenv("PATH", str(test_tools / "bin"), prepend=":")
    flags = ["--cuda_major_version=13", "--python_version=3.12", f"--base_version={release}"]
    output = checkout.build(tmp_path, *CUDA, *flags, "--smoke")
    assert ("10 passed, 0 failed" if has_gpu() else "7 passed, 0 failed, 3 skipped") in output
    assert f"-{release}+jw" in wheels_in(tmp_path)["jax_cuda13_plugin"].name
    listed = run(cached("toolchains/cuda13-*/bin/nvcc"), "--list-gpu-code").split()
    assert sorted(listed) == sorted(f"sm_{number}" for number in SUPPORTED[13])


def test_our_kernels_wheel_works_beside_official_wheels(smoke, dist):
    official = [cached(f"bases/*/{name}-{RELEASE}-*.whl") for name in ("jaxlib", "jax_cuda12_pjrt")]
    results = smoke(*official, wheels_in(dist)["jax_cuda12_plugin"], "--device=cpu", status=0)
    assert with_status(results, "skip") == ["runtime.kernel", *ON_DEVICE]
    assert "with our kernel" in results["gpu.compile"]["detail"]


def test_device_gpu_fails_where_there_is_none(smoke, environment):
    # With a GPU it fails as well: this environment has none of NVIDIA's libraries.
    arguments = ("--python", environment.python, "--device=gpu", "--only=gpu")
    assert with_status(smoke(*arguments, status=1), "fail") == ON_DEVICE


def test_only_cannot_hide_a_missing_gpu_and_reports_go_to_pipes(checkout, environment):
    arguments = ("--python", environment.python, "--device=gpu", "--only=install")
    assert '"id": "gpu.backend"' in checkout.run(
        "smoke", *arguments, "--json=/dev/stdout", status=1
    )


def test_a_wrong_kernel_fails_the_build(checkout, dist, tmp_path):
    with edited(checkout.root / "jaxlib/kernels/axpy.cc", "alpha * a + b", "alpha * a - b"):
        output = checkout.build(tmp_path, "--smoke", status=1)
    assert "runtime.kernel    jaxwright_axpy differs from NumPy" in output


def test_a_version_that_jax_refuses_fails_to_install(checkout, smoke, dist, tmp_path):
    assert "will not resolve" in checkout.build(tmp_path, "--version_suffix=.post1")
    results = smoke(tmp_path, status=1)
    assert with_status(results, "fail") == ["install.resolve"]
    assert with_status(results, "pass") == []


def test_a_file_that_is_not_the_recorded_one_fails(smoke, dist, tmp_path):
    original = wheels_in(dist)["jax_cuda12_plugin"]
    with zipfile.ZipFile(tmp_path / original.name, "w") as wheel:
        for name, content in (
            contents_of(original) | {"jax_cuda12_plugin/__init__.py": "#"}
        ).items():
            wheel.writestr(name, content)
    results = smoke(tmp_path / original.name, "--only=install", "--device=cpu", status=1)
    assert with_status(results, "fail") == ["install.files"]


RANDOM_KEY = (
    "def initialize():\n import jax, os; jax._src.cache_key.custom_hook = lambda: str(os.getpid())"
)


@pytest.mark.parametrize(
    ("check", "file", "content", "detail"),
    [
        ("plugin.discovery", "jax_plugins/xla_cuda12/xla_cuda_plugin.so", None, "did not register"),
        ("plugin.discovery", "jax_plugins/xla_cuda12/xla_cuda_plugin.so", "x", "did not start"),
        ("plugin.discovery", "jaxlib/cache/_libraries.py", None, "could not import jaxlib.cache"),
        ("runtime.backend", "jaxlib/xla_client.py", "import os; os.abort()", "SIGABRT"),
        ("runtime.kernel", "jaxlib/kernels/libkernels.so", None, "jaxwright_axpy"),
        ("cache.hit", "jaxlib/cache/__init__.py", RANDOM_KEY, "compiled again"),
        ("gpu.compile", "jax_cuda12_plugin/kernels/libkernels.so", None, "jaxwright_axpy"),
    ],
)
def test_a_planted_fault_fails_its_check(smoke, environment, check, file, content, detail):
    arguments = ("--python", environment.python, f"--only={check}")
    with replaced(environment.site_packages / file, content):
        results = smoke(*arguments, status=1)
    assert detail in results[check]["detail"]


def test_the_environment_with_no_fault_passes(smoke, environment):
    results = smoke("--python", environment.python, "--device=cpu", status=0)
    assert with_status(results, "skip") == ["install.resolve", "install.files", *ON_DEVICE]


def test_wrong_requests(checkout, dist, tmp_path):
    twin = shutil.copy(wheels_in(dist)["jax_cuda12_plugin"], tmp_path)
    for arguments, message in [
        ([dist, twin], "are both jax-cuda12-plugin"),
        ([dist, "--only=cach"], "no check 'cach'"),
        (["--python=/bin/true"], "not a working Python"),
        ([tmp_path / "missing"], "no wheel or folder"),
    ]:
        assert message in one_error(checkout.run("smoke", *arguments, status=2))
