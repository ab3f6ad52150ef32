"""The doctor, on real installs of JAX for the CPU. Each fix is run, and then JAX is."""

import os
import shlex
from pathlib import Path

import pytest

from checking import COMPUTE, NEWEST, compiled, environment, wheel
from jaxwright.cli import main

PJRT_API = """
struct {{ long size, extension, version_size, version_extension; int major, minor;
    void *rest[200]; }} api = {{sizeof api, 0, 24, 0, {}, {}}};
void *GetPjrtApi(void) {{ return &api; }}
"""

VENDOR = """\
def initialize():
    from jax._src import xla_bridge
    xla_bridge.register_plugin("acme", library_path={!r})
"""

UNREGISTERED = """
from jaxlib import lapack
lapack.prepare_lapack_call = lambda *_, **__: "lapack_absent_ffi"
def initialize(): pass
"""

SEGFAULT = "import ctypes; ctypes.string_at(0)"


@pytest.fixture
def env(stock_jax):
    return environment(stock_jax, f"jax=={NEWEST}", "flatbuffers")


@pytest.fixture
def vendor(env, tmp_path):
    """Installs somebody else's plugin."""
    return lambda code: env.pip(
        "install", wheel(tmp_path, "acme", {"acme_jax.py": code}, plugin="acme_jax")
    )


def test_a_sound_install_gets_no_warning_and_is_left_as_it_was(env, monkeypatch):
    def state():
        paths = (*env.root.rglob("*"), *env.folder.rglob("*"))
        return {path: path.lstat().st_mtime_ns for path in paths}

    monkeypatch.delattr(os, "sched_getaffinity")  # As on macOS.
    (env.folder / "cache").mkdir()
    (env.folder / "train.py").write_text("raise SystemExit")
    env.variables = {
        "JAX_COMPILATION_CACHE_DIR": "cache",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
        "JAX_DUMP_IR_TO": "dumps",
        "JAX_TRANSFER_GUARD": "disallow",
        "JAX_NUMPY_DTYPE_PROMOTION": "strict",
        "XLA_FLAGS": "--xla_dump_to=dumps --xla_force_host_platform_device_count=3",
    }
    before, results = state(), env.doctor(status=0)
    assert not results.with_status("warn")
    ran = {"runtime.backend", "runtime.settings", "flags.xla", "cache.folder"}
    assert ran < set(results.with_status("pass"))
    assert state() == before


def test_a_crash_on_import_names_the_file_and_the_edit_is_kept(env):
    env.plant({"jaxlib/xla_client.py": SEGFAULT})
    file, results = env.site / "jaxlib/xla_client.py", env.doctor(status=1)
    assert results.with_status("fail") == ["packages.files", "runtime.import"]
    assert f"SIGSEGV\nIt fails in {file}, which belongs to jaxlib {NEWEST}" in results.said(
        "runtime.import"
    )
    assert f"{file} is not the file that was installed" in results.said("packages.files")
    assert len(results.fixes) == 1
    env.mend(results)
    assert Path(f"{file}.edited").read_text() == SEGFAULT
    assert not env.doctor("packages", status=0).with_status("warn")


def test_a_broken_dependency_is_blamed_and_not_jax(env):
    env.plant({"ml_dtypes/__init__.py": "import gone"})
    results = env.doctor("runtime", status=1)
    assert "No module named 'gone'" in results.said("runtime.import")
    assert "--no-cache-dir ml-dtypes==" in results.said("runtime.import")
    env.mend(results)


@pytest.mark.thorough
def test_an_old_dependency_gets_one_fix_even_if_it_is_damaged_too(env):
    env.pip("install", "--no-deps", "ml_dtypes==0.3.2")
    env.plant({"ml_dtypes/_iinfo.py": None})
    results = env.doctor(status=1)
    assert results.with_status("fail") == ["packages.requirements", "runtime.import"]
    (fix,) = results.fixes
    assert "0.3.2" not in fix
    env.mend(results)


@pytest.mark.thorough
def test_an_old_jax_that_does_not_import_though_its_requirements_are_met(stock_jax):
    env = environment(stock_jax, "jaxlib==0.4.34")
    env.pip("install", "jax==0.4.34", "numpy>=2", "ml_dtypes==0.3.2")
    results = env.doctor(status=1)
    assert "ml-dtypes 0.3.2 was built for NumPy 1" in results.said(results.only_fault())
    env.mend(results)


@pytest.mark.thorough
def test_a_file_that_no_package_has_breaks_linear_algebra(env):
    env.plant({"jax_plugins/spoiler.py": UNREGISTERED})
    results = env.doctor("runtime.backend", status=1)
    assert "No FFI handler registered" in results.said("runtime.backend")
    assert "The cause is unknown" in results.said("runtime.backend")
    assert not results.fixes


@pytest.mark.thorough
def test_a_checkout_on_pythonpath_hides_jaxlib(env):
    (env.folder / "src/jaxlib").mkdir(parents=True)
    (env.folder / "src/jaxlib/__init__.py").touch()
    env.variables = {"PYTHONPATH": "src:/else"}
    results = env.doctor("packages.strays,runtime.import", status=1)
    assert "src/jaxlib/__init__.py is imported in place of" in results.said("packages.strays")
    assert results.fixes == ["export PYTHONPATH=/else"]
    env.mend(results)


def test_a_script_called_jax_is_named_and_not_run(env):
    (env.folder / "jax.py").write_text("open('ran', 'w')")
    results = env.doctor(status=1)
    assert f"{env.folder}/jax.py is imported in place of" in results.said("packages.strays")
    assert len(results.fixes) == 1
    assert not (env.folder / "ran").exists()
    env.mend(results)


@pytest.mark.thorough
def test_several_causes_outside_the_packages_are_mended_in_one_round(env, tmp_path):
    old = compiled(tmp_path / "libstdc++.so.6", "int a;", "-Wl,-soname,libstdc++.so.6")
    harmless = compiled(tmp_path / "libharmless.so", "int b;")
    for name in ("logging", "random", "train"):
        (env.folder / f"{name}.py").write_text(f"# my {name}")
    env.variables = {"LD_PRELOAD": f"{harmless} {old}", "JAX_ENABLE_X64": "si"}
    results = env.doctor("runtime", status=1)
    said = results.said(results.only_fault())
    for cause in (f"LD_PRELOAD entry {old}", "JAX_ENABLE_X64", "/logging.py", "/random.py"):
        assert cause in said
    assert "reinstall" not in said
    env.mend(results)
    assert env.variables == {"LD_PRELOAD": str(harmless)}
    assert (env.folder / "train.py").exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("JAX_PLATFORMS", "rocm"),
        pytest.param("JAX_DUMP_IR_TO", "/dev/null/dumps", marks=pytest.mark.thorough),
    ],
)
def test_a_setting_that_stops_a_computation(env, name, value):
    env.variables = {name: value}
    results = env.doctor("runtime.settings", status=1)
    assert results.fixes == [f"unset {name}"]
    env.mend(results)


def test_a_resource_limit_is_named(env):
    limited = env.root / "bin/limited"
    limited.write_text(f'#!/bin/sh\nulimit -v 200000; exec {shlex.quote(str(env.python))} "$@"')
    limited.chmod(0o755)
    env.python = limited
    results = env.doctor("runtime", status=1)
    assert "limited to 204.8 MB (ulimit -v)" in results.said(results.only_fault())
    assert not results.fixes


def test_a_time_out_is_not_judged_and_is_no_pass(env, capsys):
    env.plant({"jax/version.py": "import time; time.sleep(600)"})
    results = env.doctor("runtime", "--timeout=1", status=1)
    assert results.with_status("skip") == list(results)
    assert results["runtime.import"]["detail"].startswith("This was not judged")
    assert "--timeout=5" in results["runtime.import"]["detail"]
    assert not results.fixes
    env.doctor("", "--timeout=soon", status=2)
    assert "is not a number of seconds" in capsys.readouterr().err


def test_the_first_error_of_a_plugin(env, vendor):
    vendor("def initialize():\n raise RuntimeError('no device') from OSError('libacme is absent')")
    results = env.doctor("plugin.discovery", status=1)
    assert "acme_jax, of acme 1.0, did not start" in results.said("plugin.discovery")
    assert "caused by OSError: libacme is absent" in results.said("plugin.discovery")
    assert "The cause is unknown" in results.said("plugin.discovery")
    assert not results.fixes


def test_a_plugin_that_lacks_a_system_library(env, vendor, tmp_path):
    needed = compiled(tmp_path / "librccl.so.1", "int a;", "-Wl,-soname,librccl.so.1")
    options = ("-Wl,--no-as-needed", "-xnone", needed)
    vendor(VENDOR.format(str(compiled(tmp_path / "acme.so", PJRT_API.format(0, 118), *options))))
    results = env.doctor("plugin", status=1)
    assert "librccl.so.1 is a system library" in results.said(results.only_fault())
    assert not results.fixes


def test_a_plugin_that_crashes(env, vendor):
    vendor(f"def initialize():\n {SEGFAULT}")
    results = env.doctor("plugin,runtime", status=1)
    assert results.only_fault() == "plugin.discovery"
    assert "acme_jax.py, which belongs to acme 1.0" in results.said("plugin.discovery")


@pytest.mark.thorough
def test_a_plugin_that_an_old_install_left_behind_is_set_aside(env):
    env.plant({"jax_plugins/old/__init__.py": "import gone"})
    results = env.doctor("packages.strays,plugin.discovery", status=1)
    assert "old/__init__.py belongs to no package" in results.said("packages.strays")
    assert results.fixes == [results["plugin.discovery"]["fix"]]
    env.mend(results)
    assert (env.site / "set-aside.old/jax_plugins/old/__init__.py").read_text() == "import gone"
    assert env.doctor("packages.strays", status=0).with_status("pass")


@pytest.mark.parametrize(("minor", "status", "newer"), [(20, "fail", "acme"), (999, "warn", "jax")])
def test_a_plugin_from_another_xla(env, vendor, tmp_path, minor, status, newer):
    vendor(VENDOR.format(str(compiled(tmp_path / "acme.so", PJRT_API.format(0, minor)))))
    said = env.doctor("plugin.api_version", status=int(status == "fail")).said("plugin.api_version")
    assert said.startswith(f"{status}: acme 1.0 has PJRT API 0.{minor}, and jaxlib has 0.118")
    assert f"Install a newer {newer}" in said


def test_each_bad_flag_is_named_and_the_good_ones_are_kept(env):
    bad = {
        "--xla_gpu_graph_level=0": "is unknown",
        "--xla_cpu_enable_fast_math=maybe": "has a value that XLA cannot read",
        "--xla_cpu_use_thunk_runtime=false": "is retired",
    }
    good = ["--xla_force_host_platform_device_count=4", "--xla_cpu_enable_fast_min_max=true"]
    env.variables = {"XLA_FLAGS": f"{good[0]} {' '.join(bad)} threads=1 {good[1]}"}
    results = env.doctor("flags", status=1)
    for flag, why in bad.items():
        assert f"{flag} {why}" in results.said("flags.xla")
    assert "not a flag, so 1 flag(s) have no effect: 'threads=1" in results.said("flags.xla")
    env.mend(results)
    assert env.variables["XLA_FLAGS"].split() == good


@pytest.mark.thorough
def test_a_file_of_flags_that_begins_with_a_comment_keeps_its_flags(env):
    file = env.folder / "my flags"
    file.write_text("# ours\n--xla_force_host_platform_device_count=4 # many\n# --xla_off=1\n")
    env.variables = {"XLA_FLAGS": file.name}
    results = env.doctor("flags", status=0)
    assert results.only_fault() == "flags.xla"
    env.mend(results)
    assert file.read_text() == "--xla_force_host_platform_device_count=4\n"


@pytest.mark.thorough
def test_a_flag_that_crashes_in_a_file_of_flags(stock_jax):
    env = environment(stock_jax, "jax==0.6.0", "jaxlib==0.6.0")
    file = env.folder / "flags"
    file.write_text("--xla_cpu_use_thunk_runtime=false\n--xla_cpu_enable_fast_math=false\n")
    env.variables = {"XLA_FLAGS": file}
    results = env.doctor("flags", status=1)
    assert "=false breaks a computation: Python was killed by SIGSEGV" in results.said("flags.xla")
    env.mend(results)
    assert file.read_text() == "--xla_cpu_enable_fast_math=false\n"


def test_a_damaged_cache_entry_and_its_fix(env, tmp_path):
    settings = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    env.execute(env.python, "-Bc", COMPUTE, JAX_COMPILATION_CACHE_DIR=tmp_path, **settings)
    env.variables = {"PATH": ""}  # No jaxwright is on it.
    arguments = ("cache.entries", f"--cache_dir={tmp_path}")
    assert env.doctor(*arguments, status=0).with_status("pass") == ["cache.entries"]
    (entry,) = tmp_path.glob("jit__lambda*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    result = env.doctor(*arguments, status=0)["cache.entries"]
    assert (result["status"], result["detail"]) == ("warn", f"{entry} is damaged")
    python, launcher, *arguments = shlex.split(result["fix"])
    assert Path(python).is_file()
    assert launcher.endswith("build/build.py")
    assert main(arguments) == 0
    assert not entry.exists()


def test_what_is_not_an_installed_jax(env, stock_jax, tmp_path, capsys):
    for env.python, message in [
        ("/bin/true", "is not a working Python"),
        (tmp_path, "is not an executable file"),
        (stock_jax.interpreter, "has no JAX"),
    ]:
        env.doctor(status=2)
        assert message in capsys.readouterr().err
