"""Smoke on sets that hold no jaxlib: a real PJRT plugin, and kernels for stock JAX."""

import json
import subprocess
from pathlib import Path

import pytest

from checking import NEWEST, environment, wheel

REPOSITORY = Path(__file__).resolve().parents[2]

PLUGIN = """\
from pathlib import Path
def initialize():
    from jax._src import xla_bridge
    xla_bridge.register_plugin("acme", library_path=str(Path(__file__).with_name("acme.so")))
"""

REGISTER = """\
import ctypes, json
from pathlib import Path
failure = None
def initialize():
    global failure
    import jax.ffi
    folder = Path(__file__).with_name("cpu")
    targets = json.loads((folder / "targets.json").read_text())
    try:
        library = ctypes.CDLL(str(folder / targets["library"]))
    except OSError as error:
        failure = str(error)
        return
    for name, symbol in targets["handlers"].items():
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library[symbol]), "cpu")
"""


@pytest.fixture
def env(stock_jax):
    return environment(stock_jax, f"jax=={NEWEST}", "flatbuffers")


@pytest.fixture(scope="module")
def acme(stock_jax, tmp_path_factory):
    """The wheel of a real PJRT plugin."""
    donor = environment(stock_jax, "--no-deps", "xla-cpu-pjrt==0.0.1").site
    described = {"schema": 1, "name": "acme", "library": "acme.so", "priority": 400}
    files = {
        "__init__.py": PLUGIN,
        "acme.so": (donor / "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so").read_bytes(),
        "plugin.json": json.dumps(described),
    }
    files = {f"jax_plugins/acme/{name}": content for name, content in files.items()}
    folder = tmp_path_factory.mktemp("acme")
    return wheel(folder, "acme", files, plugin="jax_plugins.acme", requires=[f"jax=={NEWEST}"])


def test_every_device_check_runs_through_a_real_plugin(env, acme):
    env.pip("install", acme)
    results = env.smoke("plugin,device", "--device=acme", status=0)
    skipped = ["install.resolve", "plugin.custom_call", "plugin.kernels", "device.kernel"]
    assert results.with_status("skip") == skipped
    # jaxlib's LAPACK and callback handlers are for its own CPU backend.
    warned = ["device.linalg", "device.callback", "device.cache.damaged"]
    assert results.with_status("warn") == warned
    assert "The acme backend started" in results.said("device.backend")
    assert "Plugins: acme 0.81" in results.said("plugin.api_version")


@pytest.mark.parametrize(
    ("fault", "failed", "cause"),
    [
        (
            "xla_bridge.xla_client.make_c_api_client = lambda *args, **kwargs: 1 / 0",
            ["plugin.backend", "device.backend"],
            "division by zero",
        ),
        pytest.param(
            "from jax._src import compiler; compiler._cache_read = lambda *args: (None, None)",
            ["plugin.cache", "device.cache"],
            "compiled again instead of using the cache",
            marks=pytest.mark.thorough,
        ),
    ],
    ids=["backend", "cache"],
)
def test_a_fault_of_a_plugins_device_is_found(env, acme, fault, failed, cause):
    env.pip("install", acme)
    env.plant({"jax_plugins/acme/__init__.py": f"{PLUGIN}    {fault}\n"})
    results = env.smoke(",".join(failed), "--device=acme", status=1)
    assert set(failed) <= set(results.with_status("fail"))
    assert all(cause in results.said(check) for check in failed)


def test_a_kernel_wheel_for_stock_jax(env, tmp_path):
    headers = env.site / "jaxlib/include"
    command = ["g++", "-std=c++17", "-shared", "-fPIC", "-w", f"-I{headers}", f"-I{REPOSITORY}"]
    library = tmp_path / "libkernels.so"
    subprocess.run([*command, REPOSITORY / "jaxlib/kernels/axpy.cc", "-o", library], check=True)
    handlers = {"jaxwright_axpy": "JaxwrightAxpy"}
    targets = {"library": library.name, "platform": "cpu", "handlers": handlers}
    files = {
        "jax_plugins/mine/__init__.py": REGISTER,
        "jax_plugins/mine/cpu/libkernels.so": library.read_bytes(),
        "jax_plugins/mine/cpu/targets.json": json.dumps(targets),
    }
    env.pip("install", wheel(tmp_path, "mine", files, plugin="jax_plugins.mine"))
    checks = ["plugin.discovery", "plugin.kernels", "runtime.kernel"]
    assert env.smoke(",".join(checks), status=0).with_status("pass") == checks

    env.plant({"jax_plugins/mine/cpu/libkernels.so": "?"})
    results = env.smoke(",".join(checks), status=1)
    assert results.with_status("fail") == checks
    assert "libkernels.so: file too short" in results.said("plugin.discovery")
    assert "no handler for jaxwright_axpy of mine 1.0" in results.said("plugin.kernels")


@pytest.mark.thorough
def test_a_pure_wheel_gets_stock_jax_beside_it(env, tmp_path):
    files = {"jax_cache/__init__.py": "def initialize(): pass"}
    built = wheel(tmp_path, "jax_cache", files, plugin="jax_cache", tag="py3-none-any")
    results = env.smoke("install.files,plugin.discovery,cache.damaged", built, status=1)
    assert results.with_status("pass") == ["install.resolve", "install.files", "plugin.discovery"]
    # Only a warning for stock JAX, but a wheel of this name has to do better.
    assert "is never replaced" in results.said("cache.damaged")
