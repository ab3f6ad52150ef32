"""The doctor, on real installs of JAX for the CPU."""

import shlex
import subprocess

import pytest

from checking import NEWEST, compiled, mend, planted, run, site_packages, wheel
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


@pytest.fixture(scope="module")
def python(stock_jax):
    return stock_jax.new(f"jax=={NEWEST}")


@pytest.fixture
def doctor(stock_jax, python):
    def results(*arguments, status, **env):
        return run(stock_jax, "doctor", f"--python={python}", *arguments, status=status, **env)

    return results


@pytest.fixture
def vendor(stock_jax, python, tmp_path):
    """Installs somebody else's plugin."""

    def install(code):
        files = {"acme_jax.py": code}
        stock_jax.install(python, "--reinstall", wheel(tmp_path, "acme", files, plugin="acme_jax"))

    yield install
    stock_jax.uv("pip", "uninstall", f"--python={python}", "acme")


def test_a_sound_install_gets_no_warning_and_is_left_as_it_was(doctor, python, tmp_path):
    def state():
        return {path: path.lstat().st_mtime_ns for path in python.parents[1].rglob("*")}

    before, cache, dumps = state(), tmp_path / "cache", tmp_path / "dumps"
    cache.mkdir()
    env = {
        "JAX_COMPILATION_CACHE_DIR": cache,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
        "JAX_DUMP_IR_TO": dumps,
        "JAX_TRANSFER_GUARD": "disallow",
        "XLA_FLAGS": f"--xla_dump_to={dumps} --xla_force_host_platform_device_count=3",
    }
    results = doctor(status=0, **env)
    assert not results.with_status("warn")
    ran = {"runtime.backend", "runtime.settings", "flags.xla", "cache.folder"}
    assert ran < set(results.with_status("pass"))
    assert state() == before
    assert list(tmp_path.rglob("*")) == [cache]


def test_a_crash_on_import_names_the_file_and_the_fix_works(stock_jax):
    python = stock_jax.new(f"jax=={NEWEST}")
    file = site_packages(python) / "jaxlib/xla_client.py"
    file.unlink()
    file.write_text(SEGFAULT)
    results = run(stock_jax, "doctor", f"--python={python}", status=1)
    assert results.with_status("fail") == ["packages.files", "runtime.import"]
    assert f"SIGSEGV\nin {file}, of jaxlib {NEWEST}" in results.said("runtime.import")
    assert f"{file} is not the file that RECORD lists" in results.said("packages.files")

    mend(stock_jax, results["runtime.import"]["fix"])
    run(stock_jax, "doctor", f"--python={python}", "--only=packages", status=0)


def test_a_broken_dependency_is_blamed_and_not_jax(doctor, python):
    with planted(site_packages(python), {"ml_dtypes/__init__.py": "import gone"}):
        said = doctor("--only=runtime", status=1).said("runtime.import")
    assert "No module named 'gone'" in said
    assert "--no-cache-dir ml-dtypes==" in said


def test_missing_linear_algebra_kernels(doctor, python):
    with planted(site_packages(python), {"jax_plugins/spoiler.py": UNREGISTERED}):
        results = doctor("--only=runtime.backend", status=1)
    assert "No FFI handler registered" in results.said("runtime.backend")


def test_a_checkout_on_pythonpath_hides_jaxlib(doctor, tmp_path, monkeypatch):
    (tmp_path / "src/jaxlib").mkdir(parents=True)
    (tmp_path / "src/jaxlib/__init__.py").touch()
    monkeypatch.chdir(tmp_path)
    results = doctor("--only=packages.strays,runtime.import", status=1, PYTHONPATH="src:/else")
    assert "src/jaxlib/__init__.py is imported in place of" in results.said("packages.strays")
    assert results["packages.strays"]["fix"] == "export PYTHONPATH=/else"


def test_the_first_error_of_a_plugin(doctor, vendor):
    vendor("def initialize():\n raise RuntimeError('no device') from OSError('libacme is absent')")
    results = doctor("--only=plugin,runtime", status=1)
    assert results.only_fault() == "plugin.discovery"
    assert "acme_jax, of acme 1.0, did not start" in results.said("plugin.discovery")
    assert "caused by OSError: libacme is absent" in results.said("plugin.discovery")


def test_a_plugin_that_crashes(doctor, vendor):
    vendor(f"def initialize():\n {SEGFAULT}")
    results = doctor("--only=plugin,runtime", status=1)
    assert results.only_fault() == "plugin.discovery"
    assert "acme_jax.py, of acme 1.0" in results.said("plugin.discovery")


def test_a_plugin_that_an_old_install_left_behind(doctor, python):
    file = site_packages(python) / "jax_plugins/old/__init__.py"
    with planted(site_packages(python), {"jax_plugins/old/__init__.py": "import gone"}):
        results = doctor("--only=packages,plugin.discovery", status=1)
    assert results["packages.strays"]["fix"] == f"rm {file}"
    assert results["plugin.discovery"]["fix"] == f"rm -r {file.parent}"


@pytest.mark.parametrize(
    ("version", "status", "to_upgrade"), [((0, 20), "fail", "acme"), ((0, 999), "warn", "jax")]
)
def test_a_plugin_from_another_xla(doctor, vendor, tmp_path, version, status, to_upgrade):
    vendor(VENDOR.format(str(compiled(tmp_path / "acme.so", PJRT_API.format(*version)))))
    said = doctor("--only=plugin", status=int(status == "fail")).said("plugin.api_version")
    assert said.startswith(f"{status}: acme 1.0 has PJRT API 0.{version[1]}, and jaxlib has 0.118")
    assert said.endswith(f"--upgrade {to_upgrade}")


def test_each_bad_flag_is_named_and_the_good_one_is_kept(doctor):
    bad = {
        "--xla_gpu_graph_level=0": "is unknown",
        "--xla_cpu_enable_fast_math=maybe": "has a value that XLA cannot read",
        "--xla_cpu_use_thunk_runtime=false": "is retired",
    }
    good = "--xla_force_host_platform_device_count=4"
    flags = f"{good} {' '.join(bad)} threads=1"
    said = doctor("--only=flags", status=1, XLA_FLAGS=flags).said("flags.xla")
    for flag, why in bad.items():
        assert f"{flag} {why}" in said
    assert said.endswith(f"no flag: threads=1\nfix: export XLA_FLAGS={good}")


def test_a_flag_that_crashes_in_a_file_of_flags(stock_jax, tmp_path):
    file = tmp_path / "flags"
    file.write_text("--xla_cpu_use_thunk_runtime=false\n--xla_cpu_enable_fast_math=false\n")
    arguments = ("doctor", f"--python={stock_jax.shared('0.6.0')}", "--only=flags")
    said = run(stock_jax, *arguments, status=1, XLA_FLAGS=file).said("flags.xla")
    assert "thunk_runtime=false breaks a computation: Python was killed by SIGSEGV" in said
    assert said.endswith(f" --xla_cpu_enable_fast_math=false > {file}")


@pytest.mark.parametrize(("name", "value"), [("JAX_PLATFORMS", "cuda"), ("JAX_ENABLE_X64", "si")])
def test_a_setting_that_jax_refuses(doctor, name, value):
    results = doctor("--only=runtime.settings", status=1, **{name: value})
    assert results["runtime.settings"]["fix"] == f"unset {name}"


def test_a_damaged_cache_entry_and_its_fix(stock_jax, doctor, tmp_path, monkeypatch):
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PLATFORMS": "cpu",
    }
    code = "import jax; jax.jit(lambda x: x + 1)(1)"
    subprocess.run([stock_jax.shared("0.6.0"), "-IBc", code], env=settings, check=True)
    arguments = ("--only=cache.entries", f"--cache_dir={tmp_path}")
    assert doctor(*arguments, status=0).with_status("pass") == ["cache.entries"]
    (entry,) = tmp_path.glob("*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    result = doctor(*arguments, status=0)["cache.entries"]
    assert (result["status"], result["detail"]) == ("warn", f"{entry} is damaged")
    monkeypatch.setenv("JAXWRIGHT_CACHE_DIR", str(tmp_path / "ours"))
    assert main(shlex.split(result["fix"])[1:]) == 0
    assert not entry.exists()


def test_what_is_not_an_installed_jax(stock_jax, tmp_path, capsys):
    for python, message in [
        ("/bin/true", "is not a working Python"),
        (tmp_path, "is not an executable file"),
        (stock_jax.interpreter, "has no JAX"),
    ]:
        run(stock_jax, "doctor", f"--python={python}", status=2)
        assert message in capsys.readouterr().err
