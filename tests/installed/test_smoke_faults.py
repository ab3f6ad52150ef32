"""Each smoke check can fail: on a real fault where there is one, and else on a planted one."""

import json

import pytest

from checking import NEWEST, environment, wheel
from jaxwright.wheel import provenance
from manual import REPOSITORY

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


# Of two plugins, the one that JAX starts last decides the key.
LAST_ONE_WINS = """
from jax._src import cache_key
def initialize(): cache_key.custom_hook = lambda: __name__
"""


@pytest.fixture
def env(stock_jax):
    return environment(stock_jax, f"jax=={NEWEST}", "flatbuffers")


@pytest.fixture
def smoke(env):
    def failures(only, files, *arguments):
        env.plant(files)
        results = env.smoke(only, *arguments, status=1)
        return {name: results[name]["detail"] for name in results.with_status("fail")}

    return failures


@pytest.mark.thorough
def test_the_oldest_jax_ignores_a_late_cache_folder_and_the_users_is_untouched(stock_jax, tmp_path):
    env = environment(stock_jax, "jax==0.4.38")
    env.variables = {"JAX_COMPILATION_CACHE_DIR": tmp_path}
    results = env.smoke("", "--device=cpu", status=1)
    assert results.with_status("fail") == ["cache.late_config"]
    assert results.with_status("warn") == ["cache.damaged"]
    assert not any(tmp_path.iterdir())


def test_a_flag_that_crashes_callbacks(stock_jax):
    env = environment(stock_jax, "jax==0.6.0", "jaxlib==0.6.0")
    env.variables = {"XLA_FLAGS": "--xla_cpu_use_thunk_runtime=false"}
    results = env.smoke("runtime.backend,runtime.fft,runtime.callback", status=1)
    assert results.only_fault() == "runtime.callback"
    assert "killed by SIGSEGV" in results.said("runtime.callback")


def test_a_damaged_install(smoke):
    files = {"jaxlib/include/xla/ffi/api/c_api.h": None, "jaxlib/cpu/_sparse.so": "cut"}
    failures = smoke("install.files,install.extensions,install.headers", files)
    assert list(failures) == ["install.files", "install.extensions", "install.headers"]
    assert "_sparse.so: file too short" in failures["install.extensions"]


def test_a_wheel_that_has_lost_a_package_though_its_record_is_true(env, smoke):
    info = f"jaxlib-{NEWEST}.dist-info"
    lines = (env.site / info / "RECORD").read_text().splitlines(keepends=True)
    names = [line.partition(",")[0] for line in lines]
    lost = [name for name in names if name.startswith("jaxlib/mlir/extras/")]
    files = dict.fromkeys(lost) | {
        f"{info}/RECORD": "".join(line for line in lines if "/mlir/extras/" not in line),
        f"{info}/{provenance.BASE_FILES_NAME}": provenance.dump_base_files(names),
    }
    failures = smoke("install.files,install.base,install.modules", files)
    assert list(failures) == ["install.base", "install.modules"]
    assert f"lacks {lost[0]}, which its base has" in failures["install.base"]
    assert "jaxlib.mlir.extras" in failures["install.modules"]


def test_a_module_for_those_who_have_another_package_is_a_warning(env, tmp_path):
    files = {"mine/__init__.py": "", "mine/bridge.py": "import torch", "mine/__main__.py": "1 / 0"}
    env.pip("install", wheel(tmp_path, "mine", files, plugin="mine"))
    said = env.smoke("install.modules", status=0).said("install.modules")
    assert said.startswith("warn: mine.bridge: ModuleNotFoundError: No module named 'torch'\n")


def test_a_changed_module_of_jax_must_import_unless_its_package_is_optional(env, smoke):
    def changing(*names):
        record = json.loads((REPOSITORY / "tests/unit/stored/schema-1/jaxwright.json").read_text())
        return {f"jax-{NEWEST}.dist-info/jaxwright.json": json.dumps(record | {"overlay": names})}

    env.plant(changing("jax/collect_profile.py"))
    assert "No module named 'xprof'" in env.smoke("install.modules", status=0).said(
        "install.modules"
    )
    files = changing("jax/mine.py") | {"jax/mine.py": "from jax import absent"}
    assert "jax.mine: ImportError" in smoke("install.modules", files)["install.modules"]


def test_wrong_answers(smoke):
    names = ["linalg", "fft", "random", "devices", "profiler", "callback"]
    checks = [*(f"runtime.{name}" for name in names), "export.roundtrip"]
    failures = smoke(",".join(checks), {"jax_plugins/wrong.py": WRONG_ANSWERS})
    assert list(failures) == checks
    assert all("differs from NumPy" in why or "no trace" in why for why in failures.values())


def test_a_wrong_backend_holds_back_what_would_repeat_it(smoke):
    failures = smoke(
        "runtime.backend,runtime.fft,cache,export", {"jax_plugins/wrong.py": WRONG_ANSWERS}
    )
    assert failures == {"runtime.backend": "jit differs from NumPy by up to 1."}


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


def test_a_key_that_depends_on_the_order_of_plugins(env, tmp_path):
    for name in ("one", "other"):
        env.pip("install", wheel(tmp_path, name, {f"{name}.py": LAST_ONE_WINS}, plugin=name))
    said = env.smoke("cache.hash_seed", status=1).said("cache.hash_seed")
    assert "one key with PYTHONHASHSEED=0 and another with" in said


def test_a_hang_is_one_failed_check(smoke):
    failures = smoke("runtime", {"jax/version.py": "import time; time.sleep(600)"}, "--timeout=1")
    assert list(failures) == ["runtime.backend"]
    assert failures["runtime.backend"].startswith("Python did not finish in 1 s. Try --timeout")


def test_a_device_that_is_not_there(env, capsys):
    assert env.smoke("install.headers", "--device=gpu", status=1).only_fault() == "gpu.backend"
    env.smoke("install.headers", "--device=acme", status=2)
    assert "No plugin has the platform 'acme'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("tag", "why"),
    [
        ("cp310-cp310-manylinux_2_27_x86_64", "for Python 3.10, not Python 3.12"),
        ("cp312-cp312-macosx_11_0_arm64", "not for Linux x86-64"),
    ],
)
def test_the_wheel_that_does_not_fit_is_named(env, tmp_path, capsys, tag, why):
    fitting = wheel(tmp_path, "jaxlib", {}, NEWEST, tag="cp312-cp312-manylinux_2_27_x86_64")
    other = wheel(tmp_path, "jaxlib", {}, NEWEST, tag=tag)
    env.smoke("", tmp_path, status=2)
    error, hint = capsys.readouterr().err.splitlines()
    assert error.startswith(f"error: {other} does not fit: it is {why}")
    assert hint.endswith(str(fitting))
