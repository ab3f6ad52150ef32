"""The doctor, on real CUDA installs from the index. Only the driver is a stand-in."""

import pytest

from checking import compiled, environment, wheel
from jaxwright.checks.doctor import driver
from jaxwright.checks.inspection import gpus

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


def variation(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


@pytest.fixture(scope="module")
def unused_libraries(tmp_path_factory):
    """Empty wheels in place of a gigabyte that only several GPUs would load."""
    folder = tmp_path_factory.mktemp("unused")
    versions = {"nvidia_nccl_cu12": "2.99", "nvidia_nvshmem_cu12": "3.99"}
    return [wheel(folder, name, {}, version) for name, version in versions.items()]


@pytest.fixture
def env(stock_jax, unused_libraries):
    return environment(stock_jax, f"jax[cuda12]=={RELEASE}", *unused_libraries)


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """Makes the machine seem to have a GPU, and gives the variables that load a driver for it."""
    monkeypatch.setattr(gpus, "_NVIDIA_DEVICES", [tmp_path])
    monkeypatch.setattr(driver, "KERNEL_MODULE", tmp_path / "version")
    driver.KERNEL_MODULE.write_text("NVRM version: NVIDIA UNIX Kernel Module  470.82.01  Wed Oct")

    def with_driver(status=0, cuda=12040, sm=90):
        source = DRIVER.format(status=status, cuda=cuda, sm=sm)
        library = compiled(tmp_path / "driver/libcuda.so.550.54", source)
        library.with_name("libcuda.so.1").symlink_to(library)
        return {"LD_LIBRARY_PATH": library.parent}

    return with_driver


def test_a_sound_install_gets_no_warning(env):
    results = env.doctor(status=0)
    assert not results.with_status("warn")
    assert {"cuda.libraries", "cuda.cudnn", "cuda.compiler"} < set(results.with_status("pass"))


def test_an_old_dependency_and_a_stub_on_ld_library_path(stock_jax, env, gpu):
    system = environment(stock_jax, "nvidia-nvjitlink-cu12==12.1.105").site / "nvidia/nvjitlink/lib"
    stubs = gpu(status=34)["LD_LIBRARY_PATH"]
    env.variables = {"LD_LIBRARY_PATH": f"/harmless:{system}:{stubs}"}
    results = env.doctor("cuda.libraries,cuda.driver", status=1)
    said = results.said("cuda.libraries")
    assert "libcusparse does not load" in said
    assert "undefined symbol: __nvJitLink" in said
    assert f"{system}/libnvJitLink.so.12 is loaded in place of {env.site}" in said
    assert f"the LD_LIBRARY_PATH entry {system}" in said
    assert "the toolkit's stub" in results.said("cuda.driver")
    env.mend(results)
    assert env.variables["LD_LIBRARY_PATH"] == "/harmless"  # The second fix kept to the first.


@pytest.mark.thorough
@pytest.mark.parametrize("is_real", [False, variation(True)])
def test_an_old_cudnn_and_the_package_that_pins_it(env, tmp_path, is_real):
    old = "nvidia-cudnn-cu12==9.1.0.70"
    trainer = wheel(tmp_path, "trainer", {}, requires=[old])
    if not is_real:  # It is 1 GB.
        source = "long cudnnGetVersion(void) { return 90100; }"
        library = compiled(tmp_path / "libcudnn.so.9", source, "-Wl,-soname,libcudnn.so.9")
        files = {"nvidia/cudnn/lib/libcudnn.so.9": library.read_bytes()}
        old = wheel(tmp_path, "nvidia_cudnn_cu12", files, "9.1.0.70")
    env.pip("install", trainer, old)
    results = env.doctor("packages.requirements,cuda.cudnn", status=1)
    said = results.said("cuda.cudnn")
    assert "cuDNN 9.1.0 loads, and jax-cuda12-plugin was built against 9.8.0" in said
    for name in results:
        assert "trainer 1.0 pins nvidia-cudnn-cu12==9.1.0.70" in results.said(name)
    assert not results.fixes  # It would break the trainer.
    env.pip("uninstall", "trainer")
    results = env.doctor("packages.requirements,cuda.cudnn", status=1)
    assert len(results.fixes) == 1
    env.mend(results)
    assert len(env.doctor("packages.requirements,cuda.cudnn", status=0).with_status("pass")) == 2


@pytest.mark.thorough
def test_missing_and_damaged_libraries_and_toolkit(env):
    env.pip("uninstall", "nvidia-cusolver-cu12")
    cut = ("cufft/lib/libcufft.so.11", "cuda_nvcc/nvvm/libdevice/libdevice.10.bc")
    env.plant({f"nvidia/{name}": "cut" for name in cut})
    results = env.doctor("packages.files,cuda.libraries,cuda.compiler", status=1)
    assert results.with_status("fail") == list(results)
    assert "libcusolver is not installed" in results.said("cuda.libraries")
    assert "libcufft.so.11: file too short" in results.said("cuda.libraries")
    assert "libdevice" in results["cuda.compiler"]["detail"]
    (fix,) = results.fixes
    for part in ("cufft-cu12==", "nvcc-cu12==", f"'jax-cuda12-plugin[with-cuda]=={RELEASE}'"):
        assert part in fix
    env.mend(results)
    assert env.doctor("packages.files", status=0).with_status("pass")


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["install", "--no-deps", "jaxlib==0.6.0"], "but jaxlib 0.6.0 is installed"),
        (["uninstall", "jax-cuda12-pjrt"], "jax-cuda12-pjrt is not installed"),
        variation(["install", "--no-deps", "jax-cuda12-plugin==0.10.1"], "only with jaxlib 0.10.1"),
        variation(["uninstall", "jax"], "but jax is not"),
    ],
)
def test_wheels_that_do_not_match(env, change, message):
    env.pip(*change)
    results = env.doctor("packages.versions,packages.cuda_majors,runtime", status=1)
    assert message in results.said(results.only_fault())
    assert results["runtime.import"]["detail"] == "The check packages.versions failed."
    env.mend(results)
    env.doctor("packages.versions,packages.cuda_majors", status=0)


@pytest.mark.thorough
def test_a_jax_from_before_cuda_13_has_to_rise(stock_jax):
    env = environment(stock_jax, "jax==0.6.0", "jaxlib==0.6.0", f"jax-cuda13-plugin=={RELEASE}")
    results = env.doctor("packages.versions", status=1)
    assert f"jax=={RELEASE} jaxlib=={RELEASE}" in results.fixes[0]
    env.variables["JAX_PLATFORMS"] = "cpu"
    env.mend(results)


@pytest.mark.thorough
def test_both_cuda_majors_and_then_a_driver_that_is_too_old_for_the_newer(env, gpu):
    env.pip("install", f"jax-cuda13-plugin=={RELEASE}")
    results = env.doctor("packages.versions,packages.cuda_majors,runtime", status=1)
    assert "Two plugins claim the platform cuda" in results.said(results.only_fault())
    assert results["runtime.import"]["detail"] == "The check packages.cuda_majors failed."
    env.mend(results)

    env.variables = gpu(cuda=12040)
    results = env.doctor("packages.versions,packages.cuda_majors,cuda.driver", status=1)
    assert "jax-cuda13-plugin needs CUDA 13: driver 580" in results.said(results.only_fault())
    assert f"'jax-cuda12-plugin[with-cuda]=={RELEASE}'" in results.said("cuda.driver")
    env.variables["JAX_PLATFORMS"] = "cpu"  # The stand-in computes nothing.
    env.mend(results)
    assert env.doctor("cuda.driver", status=0).with_status("pass")


@pytest.mark.thorough
def test_the_oldest_jax_without_nvidias_libraries(stock_jax):
    env = environment(stock_jax, "jax[cuda12-local]==0.4.38", "nvidia-cuda-nvcc-cu12")
    results = env.doctor(status=1)
    assert "libcudnn is not installed" in results.said(results.only_fault())
    assert results["cuda.compiler"]["status"] == "pass"
    assert env.smoke("gpu.compile,gpu.entry", status=0).with_status("pass") == ["gpu.compile"]
    env.mend(results)


@pytest.mark.thorough
def test_gpu_as_the_platform_means_rocm_too(env):
    env.variables = {"JAX_PLATFORMS": "gpu"}
    results = env.doctor("runtime.settings", status=1)
    assert "Use JAX_PLATFORMS=cuda" in results.said("runtime.settings")
    env.mend(results)
    assert env.variables["JAX_PLATFORMS"].startswith("cuda")


@pytest.mark.parametrize(
    ("mock", "check", "message", "advice"),
    [
        ({"cuda": 11080}, "cuda.driver", "is for CUDA 11.8, and jax-cuda12-plugin", "525 or later"),
        ({"status": 803}, "cuda.driver", "kernel module, which is version 470.82.01", "unset LD_"),
        ({"sm": 87}, "cuda.architecture", "none of it runs on the Mock GPU (sm_87)", "=sm_87"),
        ({"sm": 107}, "cuda.architecture", "needs CUDA 13.4 or later", "jax-cuda13-plugin"),
    ],
)
def test_a_driver_or_gpu_that_does_not_fit(env, gpu, mock, check, message, advice):
    env.variables = gpu(**mock)
    results = env.doctor("cuda.driver,cuda.architecture", status=1)
    assert results.only_fault() == check
    assert message in results[check]["detail"]
    assert advice in results.said(check)


def test_a_driver_and_gpu_that_fit(env, gpu):
    env.variables = gpu(sm=86)
    results = env.doctor("cuda.driver,cuda.architecture", status=0)
    assert results.with_status("pass") == ["cuda.driver", "cuda.architecture"]


def test_wsl_has_an_nvidia_gpu_only_if_the_driver_says_so(env, gpu, monkeypatch, tmp_path):
    monkeypatch.setattr(gpus, "_NVIDIA_DEVICES", [])
    monkeypatch.setattr(gpus, "_WSL_DEVICE", tmp_path)
    assert env.doctor("gpu,cuda.driver", status=0).with_status("skip") == [
        *("cuda.driver", "gpu.backend")
    ]
    assert "no NVIDIA GPU" in env.smoke("gpu.backend", status=0).said("gpu.backend")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(gpu()["LD_LIBRARY_PATH"]))
    assert gpus.has_gpu()


def test_a_hidden_gpu_shows_the_plugins_own_error_and_smoke_skips_it(env, gpu):
    env.variables = {"CUDA_VISIBLE_DEVICES": ""}
    said = env.doctor("gpu", status=1).said("gpu.backend")
    assert said.startswith("fail: jax_plugins.xla_cuda12 did not start: RuntimeError")
    said = env.smoke("gpu.backend", status=0).said("gpu.backend")
    assert said.startswith("skip: No GPU is used, because CUDA_VISIBLE_DEVICES= hides every GPU")
    env.smoke("gpu.backend", "--device=gpu", status=1)


def test_a_gpu_with_no_plugin(env, gpu):
    env.pip("uninstall", "jax-cuda12-plugin", "jax-cuda12-pjrt")
    results = env.doctor("gpu", status=0)
    assert results.with_status("warn") == ["gpu.backend"]
    assert results.fixes[0].endswith(f"'jax[cuda12]=={RELEASE}'")
    env.mend(results)


# The cache makes its folder only when it writes an entry, which is after the compile.
LAZY_FOLDER = """
import os
from jax._src import lru_cache
def initialize():
    make = lru_cache.LRUCache.__init__
    lru_cache.LRUCache.__init__ = lambda self, path, **k: make(self, path, **k) or os.rmdir(path)
"""


def test_smoke_compiles_with_xlas_own_caches_in_a_folder_that_is_not_there_yet(env):
    assert env.smoke("gpu.xla_caches", status=0).with_status("pass") == ["gpu.xla_caches"]
    env.plant({"jax_plugins/lazy.py": LAZY_FOLDER})
    said = env.smoke("gpu.xla_caches", status=1).said("gpu.xla_caches")
    assert "xla_gpu_kernel_cache_file" in said
