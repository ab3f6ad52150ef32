"""The doctor, on real CUDA installs from the index. Only the driver is a stand-in."""

import pytest

from checking import compiled, mend, planted, run, site_packages, wheel
from jaxwright.checks.doctor import driver
from jaxwright.checks.inspection import installation

RELEASE = "0.10.2"  # It has wheels for both CUDA 12 and 13.

DRIVER = """
#include <string.h>
int cuInit(int flags) {{ return {status}; }}
int cuDriverGetVersion(int *version) {{ *version = {cuda}; return 0; }}
int cuDeviceGetCount(int *count) {{ *count = 1; return 0; }}
int cuDeviceGet(int *device, int index) {{ *device = index; return 0; }}
int cuDeviceGetName(char *name, int size, int device) {{ strcpy(name, "Mock GPU"); return 0; }}
int cuDeviceGetAttribute(int *value, int which, int device) {{
  *value = which == 75 ? {sm} / 10 : {sm} % 10;
  return 0;
}}
"""


@pytest.fixture(scope="module")
def python(stock_jax):
    return stock_jax.new(f"jax[cuda12]=={RELEASE}")


@pytest.fixture
def doctor(stock_jax, python):
    def results(only, *, status, on=python, **env):
        return run(stock_jax, "doctor", f"--python={on}", f"--only={only}", status=status, **env)

    return results


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """Makes the machine seem to have a GPU, and gives the variables that load a driver for it."""
    monkeypatch.setattr(installation, "_GPU_DEVICES", [tmp_path])
    monkeypatch.setattr(driver, "KERNEL_MODULE", tmp_path / "version")
    driver.KERNEL_MODULE.write_text("NVRM version: NVIDIA UNIX Kernel Module  470.82.01  Wed Oct")

    def with_driver(status=0, cuda=12040, sm=90):
        source = DRIVER.format(status=status, cuda=cuda, sm=sm)
        library = compiled(tmp_path / "driver/libcuda.so.550.54", source)
        library.with_name("libcuda.so.1").symlink_to(library)
        return {"LD_LIBRARY_PATH": library.parent}

    return with_driver


def test_a_sound_install_gets_no_warning(doctor):
    results = doctor("", status=0)
    assert not results.with_status("warn")
    assert {"cuda.libraries", "cuda.cudnn", "cuda.compiler"} < set(results.with_status("pass"))


def test_an_old_dependency_on_ld_library_path(stock_jax, doctor, python):
    old = stock_jax.new("nvidia-nvjitlink-cu12==12.1.105")
    system = site_packages(old) / "nvidia/nvjitlink/lib"
    results = doctor("cuda.libraries", status=1, LD_LIBRARY_PATH=f"/harmless:{system}")
    said = results.said("cuda.libraries")
    assert "libcusparse does not load" in said
    assert "undefined symbol: __nvJitLink" in said
    assert f"{system}/libnvJitLink.so.12 is loaded in place of {site_packages(python)}" in said
    assert f"the LD_LIBRARY_PATH entry {system}" in said
    assert mend(stock_jax, results["cuda.libraries"]["fix"]) == {"LD_LIBRARY_PATH": "/harmless"}


def test_an_old_cudnn_and_the_package_that_pins_it(stock_jax, doctor, python, tmp_path):
    trainer = wheel(tmp_path, "trainer", {}, requires=["nvidia-cudnn-cu12==9.1.0.70"])
    stock_jax.install(python, trainer)
    results = doctor("packages.requirements,cuda.cudnn", status=1)
    mend(stock_jax, results["cuda.cudnn"]["fix"])
    assert "cuDNN 9.1.0 loads, and jax-cuda12-plugin was built against 9.8.0" in results.said(
        "cuda.cudnn"
    )
    for name in results:
        assert "trainer 1.0 pins nvidia-cudnn-cu12==9.1.0.70" in results.said(name)
    assert len(doctor("packages.requirements,cuda.cudnn", status=0).with_status("pass")) == 2


def test_a_damaged_library_and_toolkit(doctor, python):
    files = {
        "nvidia/cufft/lib/libcufft.so.11": "cut",
        "nvidia/cuda_nvcc/nvvm/libdevice/libdevice.10.bc": "cut",
    }
    with planted(site_packages(python), files):
        results = doctor("packages.files,cuda.libraries,cuda.compiler", status=1)
    assert results.with_status("fail") == list(results)
    assert "libcufft.so.11: file too short" in results.said("cuda.libraries")
    assert "nvidia-cufft-cu12==" in results["cuda.libraries"]["fix"]
    assert "libdevice" in results["cuda.compiler"]["detail"]
    assert "nvidia-cuda-nvcc-cu12==" in results["cuda.compiler"]["fix"]


def test_wheels_that_do_not_match_and_their_fixes(stock_jax, doctor, gpu):
    python = stock_jax.new(f"jax[cuda12-local]=={RELEASE}")
    for change, message in [
        (["install", "--no-deps", "jax-cuda12-plugin==0.10.1"], "works only with jaxlib 0.10.1"),
        (["install", "--no-deps", "jaxlib==0.6.0"], "but jaxlib 0.6.0 is installed"),
        (["uninstall", "jax-cuda12-pjrt"], "jax-cuda12-pjrt is not installed"),
        (["uninstall", "jax"], "but jax is not"),
        (["install", f"jax-cuda13-plugin=={RELEASE}"], "two plugins claim the platform cuda"),
    ]:
        stock_jax.uv("pip", *change, f"--python={python}")
        results = doctor("packages.versions,packages.cuda_majors,runtime", status=1, on=python)
        fault = results.only_fault()
        assert message in results.said(fault)
        assert results["runtime.import"]["detail"] == f"{fault} failed"
        mend(stock_jax, results[fault]["fix"])
        doctor("packages.versions,packages.cuda_majors", status=0, on=python)

    said = doctor("cuda.driver", status=1, on=python, **gpu(cuda=12040)).said("cuda.driver")
    assert "jax-cuda13-plugin needs CUDA 13: driver 580 or later" in said
    assert said.endswith(f"'jax-cuda12-plugin[with-cuda]=={RELEASE}'")


def test_the_oldest_jax_without_nvidias_libraries(stock_jax, doctor):
    python = stock_jax.new("jax[cuda12-local]==0.4.38", "nvidia-cuda-nvcc-cu12")
    results = doctor("", status=1, on=python)
    assert "libcudnn is not installed" in results.said(results.only_fault())
    assert results["cuda.libraries"]["fix"].endswith("'jax-cuda12-plugin[with-cuda]==0.4.38'")
    assert results["cuda.compiler"]["status"] == "pass"
    results = run(
        stock_jax, "smoke", f"--python={python}", "--only=gpu.compile,gpu.entry", status=0
    )
    assert results.with_status("pass") == ["gpu.compile"]


@pytest.mark.parametrize(
    ("mock", "check", "message", "fix"),
    [
        ({"cuda": 11080}, "cuda.driver", "is for CUDA 11.8, and jax-cuda12-plugin", "525 or later"),
        ({"status": 803}, "cuda.driver", "kernel module, which is version 470.82.01", "unset LD_"),
        ({"status": 34}, "cuda.driver", "the toolkit's stub", "unset LD_LIBRARY_PATH"),
        ({"sm": 87}, "cuda.architecture", "none of it runs on the Mock GPU (sm_87)", "=sm_87"),
    ],
)
def test_a_driver_or_gpu_that_does_not_fit(doctor, gpu, mock, check, message, fix):
    results = doctor("cuda.driver,cuda.architecture", status=1, **gpu(**mock))
    assert results.only_fault() == check
    assert message in results[check]["detail"]
    assert fix in results[check]["fix"]


def test_a_driver_and_gpu_that_fit(doctor, gpu):
    results = doctor("cuda.driver,cuda.architecture", status=0, **gpu(sm=86))
    assert results.with_status("pass") == ["cuda.driver", "cuda.architecture"]


def test_a_gpu_that_jax_passes_over_shows_the_plugins_own_error(doctor, gpu):
    said = doctor("gpu", status=1, CUDA_VISIBLE_DEVICES="").said("gpu.backend")
    assert said.startswith("fail: jax_plugins.xla_cuda12 did not start: RuntimeError")


def test_a_gpu_with_no_plugin(stock_jax, doctor, gpu):
    said = doctor("gpu", status=0, on=stock_jax.shared("0.6.0")).said("gpu.backend")
    assert said.startswith("warn: ")
    assert said.endswith("'jax[cuda12]==0.6.0'")
