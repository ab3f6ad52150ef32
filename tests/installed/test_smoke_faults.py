"""Each smoke check can fail: on a real fault where there is one, and else on a planted one."""

import pytest

from checking import NEWEST, planted, run, site_packages
from jaxwright.checks.smoke import context

# JAX imports these as plugins, before its first computation.
WRONG_ANSWERS = """
import contextlib, jax, jax.numpy as jnp
def initialize(): pass
def patch(owner, name, spoil):
    sound = getattr(owner, name)
    setattr(owner, name, lambda *args, **options: spoil(sound(*args, **options)))
patch(jnp.linalg, "cholesky", lambda x: x * 2)
patch(jnp.fft, "fft", jnp.conj)
patch(jax.random, "uniform", jnp.sqrt)
patch(jax.lax, "psum", lambda x: x + 1)
patch(jax, "pure_callback", lambda x: -x)
patch(jnp, "sin", lambda x: x + 1)
jax.profiler.trace = lambda folder: contextlib.nullcontext()
"""

CACHE_KEY = """
import hashlib, os, re
from jax._src import compilation_cache, compiler
def initialize():
    sound = compilation_cache.get_cache_key
    {}
"""
UNSTABLE_KEY = "compilation_cache.get_cache_key = lambda *a, **k: sound(*a, **k) + str(os.getpid())"
# Blind to flags and shapes, and to the time threshold.
BLIND_KEY = """
    compilation_cache.get_cache_key = lambda module, *_, **__: hashlib.sha256(
        re.sub("<[0-9]+x", "", str(module)).encode()).hexdigest()
    write = compiler._cache_write
    compiler._cache_write = lambda key, seconds, *rest: write(key, 10**6, *rest)
"""


@pytest.fixture(scope="module")
def python(stock_jax):
    return stock_jax.new(f"jax=={NEWEST}", "flatbuffers")


@pytest.fixture
def smoke(stock_jax, python):
    def failures(only, files):
        with planted(site_packages(python), files):
            results = run(stock_jax, "smoke", f"--python={python}", f"--only={only}", status=1)
        return {name: results[name]["detail"] for name in results.with_status("fail")}

    return failures


def test_the_oldest_jax_ignores_a_late_cache_folder_and_the_users_is_untouched(stock_jax, tmp_path):
    arguments = ("smoke", f"--python={stock_jax.shared('0.4.38')}", "--device=cpu")
    results = run(stock_jax, *arguments, status=1, JAX_COMPILATION_CACHE_DIR=tmp_path)
    assert results.with_status("fail") == ["cache.late_config"]
    assert results.with_status("warn") == ["cache.damaged"]
    assert not any(tmp_path.iterdir())


def test_a_flag_that_crashes_callbacks(stock_jax):
    arguments = ("smoke", f"--python={stock_jax.shared('0.6.0')}", "--only=runtime")
    results = run(stock_jax, *arguments, status=1, XLA_FLAGS="--xla_cpu_use_thunk_runtime=false")
    assert results.only_fault() == "runtime.callback"
    assert "killed by SIGSEGV" in results.said("runtime.callback")


def test_a_damaged_install(smoke):
    files = {"jaxlib/include/xla/ffi/api/c_api.h": None, "jaxlib/cpu/_sparse.so": "cut"}
    failures = smoke("install", files)
    assert list(failures) == ["install.files", "install.extensions", "install.headers"]
    assert "_sparse.so: file too short" in failures["install.extensions"]


def test_wrong_answers(smoke):
    names = ["linalg", "fft", "random", "devices", "profiler", "callback"]
    checks = [*(f"runtime.{name}" for name in names), "export.roundtrip"]
    failures = smoke(",".join(checks), {"jax_plugins/wrong.py": WRONG_ANSWERS})
    assert list(failures) == checks
    assert all("differs from NumPy" in why or "no trace" in why for why in failures.values())


def test_a_wrong_backend_holds_back_what_would_repeat_it(smoke):
    failures = smoke("runtime,cache,export", {"jax_plugins/wrong.py": WRONG_ANSWERS})
    assert failures == {"runtime.backend": "jit differs from NumPy by up to 1"}


def test_a_key_that_changes_from_process_to_process(smoke):
    checks = ["cache.hit", "cache.pmap", "cache.sharded", "cache.moved_line"]
    failures = smoke(",".join(checks), {"jax_plugins/key.py": CACHE_KEY.format(UNSTABLE_KEY)})
    assert list(failures) == checks
    assert all("compiled again" in why for why in failures.values())


def test_a_key_that_leaves_too_much_out(smoke):
    checks = ["cache.shape", "cache.threshold", "cache.flags"]
    failures = smoke(",".join(checks), {"jax_plugins/key.py": CACHE_KEY.format(BLIND_KEY)})
    assert list(failures) == checks
    assert "under the time threshold was written" in failures["cache.threshold"]
    assert "was served from the cache" in failures["cache.flags"]


def test_a_hang_is_one_failed_check(smoke, monkeypatch):
    monkeypatch.setattr(context, "PROBE_TIMEOUT", 2)
    failures = smoke("runtime", {"jax/version.py": "import time; time.sleep(600)"})
    assert failures == {"runtime.backend": "Python did not finish in time"}


def test_a_device_that_is_not_there(stock_jax, python, capsys):
    arguments = ("smoke", f"--python={python}", "--only=install.headers")
    assert run(stock_jax, *arguments, "--device=gpu", status=1).only_fault() == "gpu.backend"
    run(stock_jax, *arguments, "--device=acme", status=2)
    assert "No plugin has the platform 'acme'" in capsys.readouterr().err
