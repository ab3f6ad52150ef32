"""What the wheels do once they are installed."""

import os
import re
import shutil

import pytest

from harness import CUDA, RELEASE, Environment, cached, edited, replaced, run, wheels_in

START = "import jax; print('devices', jax.devices())"
NO_DRIVER = {"JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1", "JAX_PLATFORMS": "cpu"}

COUNT_HITS = """
import jax, numpy
{before}
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
jax.jit(lambda x: x * 2)(numpy.ones(3))
print("hits", events.count("/jax/compilation_cache/cache_hits"))
"""


def line_after(title, output):
    return re.search(rf"^{title}:\n +(.*)", output, re.MULTILINE)[1]


def plugin_message(output):
    assert "Traceback" not in output
    assert "CpuDevice" in output
    (line,) = re.findall("JAX's CUDA 12 plugin did not start: (.*)", output)
    return line


@pytest.mark.parametrize(
    ("bases", "from_nvidia"),
    [
        ("small", "nvidia-cuda-runtime-cu12"),
        pytest.param("checkout", "nvidia-cudnn-cu12", marks=pytest.mark.thorough),  # 3 GB.
    ],
)
def test_both_printed_pip_lines_work(request, first_build, stock_jax, tmp_path, bases, from_nvidia):
    checkout = request.getfixturevalue(bases)
    user = Environment.create(stock_jax, "numpy", "scipy")
    shell = {"env": {"PATH": f"{user.root}/bin:{os.environ['PATH']}"}, "cwd": tmp_path}
    run("sh", "-c", line_after("First install", checkout.run(*CUDA, cwd=tmp_path)), **shell)
    assert "No broken requirements" in user.pip("check")
    installed = user.pip("list", "--format=freeze")
    assert len(re.findall(rf"=={RELEASE}\+jw", installed)) == 3
    assert from_nvidia in installed

    overlay = tmp_path / "overlay/jax_cuda12_plugin"
    overlay.mkdir(parents=True)
    (overlay / "edit.py").write_text("print('the edit')")
    output = checkout.run(*CUDA, "--overlay", overlay.parent, cwd=tmp_path)
    run("sh", "-c", line_after("Reinstall what changed", output), **shell)
    assert "the edit" in user.script("import jax_cuda12_plugin.edit")
    after = user.pip("list", "--format=freeze")
    (changed,) = set(after.split()) - set(installed.split())
    assert re.match("jax.cuda12.plugin==", changed)
    assert "No broken requirements" in user.pip("check")
    shutil.rmtree(user.root)


def test_jaxlib_reports_its_whole_version(environment, dist):
    output = environment.script(
        "import jaxlib.version as v; print(v.__version__, v.__version_info__)"
    )
    version = wheels_in(dist)["jaxlib"].name.split("-")[1]
    assert output.strip() == f"{version} {tuple(map(int, RELEASE.split('.')))}"


def test_the_kernel_refuses_shapes_that_differ(environment):
    code = """
import jax, numpy as np
x, y = np.ones(3, "float32"), np.ones(2, "float32")
call = jax.ffi.ffi_call("jaxwright_axpy", jax.ShapeDtypeStruct((3,), "float32"))
try:
    call(x, y, alpha=np.float32(1)).block_until_ready()
except Exception as error:
    print(error)
"""
    assert "must have one shape" in environment.script(code, JAX_PLATFORMS="cpu")


@pytest.fixture
def driver(dist, tmp_path):
    """Makes libcuda.so.1 a broken file, or given source a library, whatever this machine has."""

    def make(source=None):
        library = tmp_path / "libcuda.so.1"
        library.write_text("not a library")
        if source:
            gcc, ld = (cached(f"toolchains/gcc-*/bin/*-gnu-{name}") for name in ("gcc", "ld"))
            run(gcc, "-fPIC", "-xc", "-", "-c", "-o", tmp_path / "driver.o", input=source)
            run(ld, "-shared", tmp_path / "driver.o", "-o", library)
        return {"LD_LIBRARY_PATH": tmp_path}

    return make


def test_no_driver_is_one_line(environment, driver):
    assert "no NVIDIA driver" in plugin_message(environment.script(START, **driver()))


def test_a_missing_library_is_one_line(environment, driver):
    output = environment.script(START, **driver("int unused;"))
    assert re.match(r"Unable to load \w+\. Is it installed\? \(.+\)", plugin_message(output))


def test_asking_for_the_cpu_is_silent(environment):
    assert "did not start" not in environment.script(START, JAX_PLATFORMS="cpu")


def test_a_set_that_does_not_match_is_one_line(environment):
    version_file = environment.site_packages / "jax_cuda12_plugin/version.py"
    with edited(version_file, RELEASE, "0.9.0.1"):
        message = plugin_message(environment.script(START, **NO_DRIVER))
    assert f"jax_cuda12_plugin is 0.9.0.1, but jax_cuda12_pjrt is {RELEASE}" in message


def test_two_cuda_releases_are_one_line(environment):
    with replaced(environment.site_packages / "jax_cuda13_plugin.py", ""):
        assert "Keep one CUDA release" in plugin_message(environment.script(START, **NO_DRIVER))


def test_starting_twice_is_harmless(environment):
    code = """
import jax, jax_plugins.xla_cuda12 as plugin, jax_cuda12_plugin.kernels
import jaxlib.cache, jaxlib.kernels
for _ in range(2):
    for module in (jax_cuda12_plugin.kernels, plugin, jaxlib.cache, jaxlib.kernels):
        module.initialize()
    jax.devices()
print("failure:", plugin.failure, "cuda" in jax._src.xla_bridge._backend_factories)
"""
    output = environment.script(code, **NO_DRIVER)
    assert "failure: None True" in output
    assert "Traceback" not in output


@pytest.fixture
def hits(environment, tmp_path):
    def count(before="", **env):
        cache = {
            "JAX_COMPILATION_CACHE_DIR": tmp_path / "cache",
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
        }
        code = COUNT_HITS.format(before=before)
        return int(environment.script(code, JAX_PLATFORMS="cpu", **cache, **env).split()[-1])

    return count


@pytest.mark.parametrize(("mode", "hits_after_change"), [("", 0), ("stock", 1)])
def test_a_changed_compiler_misses_where_stock_jax_hits(environment, hits, mode, hits_after_change):
    library = environment.site_packages / "jaxlib/libjax_common.so"
    assert [hits(JAXLIB_CACHE=mode), hits(JAXLIB_CACHE=mode)] == [0, 1]
    with replaced(library, library.read_bytes() + b"rebuilt"):
        assert hits(JAXLIB_CACHE=mode) == hits_after_change
    assert hits(JAXLIB_CACHE=mode) == 1


def test_a_new_version_label_keeps_the_hits_and_the_tools_count_them(environment, hits, tmp_path):
    version = environment.site_packages / "jaxlib/version.py"
    assert hits() == 0
    with replaced(version, f"{version.read_text()}\n__version__ = '{RELEASE}+python.only'\n"):
        assert hits() == 1
    tool = f"import runpy, sys; sys.argv[1:] = ['stats', {str(tmp_path / 'cache')!r}]\n"
    tool += "runpy.run_module('jaxlib.cache', run_name='__main__')"
    assert ", by 1 hit\n" in environment.script(tool)


@pytest.mark.thorough
def test_a_users_hook_does_not_displace_the_libraries(environment, hits):
    hook = "jax.devices(); jax._src.cache_key.custom_hook = lambda: 'mine'"
    assert [hits(), hits(hook), hits(hook)] == [0, 0, 1]
    with replaced(environment.site_packages / "jaxlib/another.so", "x"):
        assert hits(hook) == 0


@pytest.mark.thorough
def test_a_process_that_outlives_a_reinstall_shares_no_entries(environment, hits, dist):
    wheel = str(wheels_in(dist)["jaxlib"])
    pip = ["-Im", "pip", "install", "-q", "--force-reinstall", "--no-deps", wheel]
    reinstall = f"import subprocess, sys; subprocess.run([sys.executable, *{pip}], check=True)"
    assert [hits(), hits(reinstall), hits()] == [0, 0, 1]
