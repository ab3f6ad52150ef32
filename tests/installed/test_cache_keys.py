"""Our key against JAX's, and against changes that JAX's cannot see."""

import itertools
import mmap
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from cache_package import entry_files, lay_out, shipped_module
from cache_runs import NEWEST, each_release, packages_in, site_packages

protobuf = shipped_module("_protobuf")
xla = shipped_module("_xla_options")


def fields_of(message, library):
    """Field name -> number, from the descriptor that protobuf keeps inside the library."""
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = data.find(b"\n%c%s\x12" % (len(message), message))
        # It is field 4 of its file's descriptor: a tag, then a length of two or three bytes.
        length = data[start - 3 : start].removeprefix(b"\x22")
        descriptor = data[start : start + protobuf.split(b"\x08" + length)[1][0]]
    fields = map(protobuf.split, protobuf.split(descriptor)[2])
    return {field[1][0].decode(): field[3][0] for field in fields}


@each_release
def test_the_table_of_options_is_true_and_whole(stock_jax, release):
    library = site_packages(stock_jax.shared(release)) / "jaxlib/libjax_common.so"
    debug = fields_of(b"DebugOptions", library)
    names = {number: name for name, number in debug.items()}
    tables = xla.LEFT_OUT | xla.INPUT_FILE_OPTIONS | xla.NAMED_DEBUG_OPTIONS | xla.CUDA_OPTIONS
    for name, number in tables.items():
        # Either this release has the option under that number, or it has neither.
        assert (debug.get(name), names.get(number)) in [(number, name), (None, None)], name
    assert {name for name in debug if "_dump_" in name} <= xla.DUMP_OPTIONS.keys()
    paths = {name for name in debug if re.search("_(dir|file|filename|path)$", name)}
    paths -= {"xla_hlo_evaluator_use_fast_path"}
    assert paths <= xla.LEFT_OUT.keys() | xla.INPUT_FILE_OPTIONS.keys()
    assert xla.COMPILE_OPTIONS.items() <= fields_of(b"CompileOptionsProto", library).items()
    assert xla.BUILD_OPTIONS.items() <= fields_of(b"ExecutableBuildOptionsProto", library).items()


@each_release
def test_where_jax_keys_differ_ours_do_but_for_the_documented_cases(runner, release):
    code = Path(__file__).with_name("generated_keys.py").read_text()
    outcome = runner(release)(code, XLA_FLAGS="--xla_force_host_platform_device_count=2")
    cases = outcome.out["cases"]
    assert outcome.stderr == ""
    assert len({case["stock"] for case in cases}) > 300
    forgiven = 0
    for one, other in itertools.combinations(cases, 2):
        if one["meaning"] == other["meaning"]:
            assert one["ours"] == other["ours"], (one, other)
            forgiven += one["stock"] != other["stock"]
        elif one["stock"] != other["stock"]:
            assert one["ours"] != other["ours"], (one, other)
    assert forgiven > 50


def test_flags_as_xla_itself_reads_them(runner, tmp_path):
    run, flags = (
        runner(),
        "--xla_cpu_enable_fast_math=false --xla_backend_optimization_level",
    )
    (file := tmp_path / "flags").write_text(
        f"--xla_backend_optimization_level=1\n--xla_cpu_enable_fast_math=0\n"
        f"--xla_dump_large_constants --xla_dump_to='{tmp_path}/a dump'"
    )
    assert [run(XLA_FLAGS=text).hits for text in (f"{flags}=1", file, f"{flags}=2")] == [0, 1, 0]
    assert ("flags", "--xla_backend_optimization_level") in run.differences()


def test_a_flag_that_has_left_the_environment_still_counts(runner):
    run, code = runner(), "work(1); del os.environ['XLA_FLAGS']; work(2)"
    assert [run(code, XLA_FLAGS=f"--xla_cpu_enable_fast_math={n}").hits for n in (0, 1)] == [0, 0]


def test_source_locations_count_only_when_jax_is_told_so(runner):
    code = """
        for include in False, True:
            jax.config.update("jax_compilation_cache_include_metadata_in_key", include)
            events.clear()
            for line in 0, 1:
                exec("\\n" * line + "def double(x): return x * 2")
                work()
            out[str(include)] = events["cache_hits"]
    """
    assert runner()(code).out == {"False": 1, "True": 0}


def test_debug_logging_shows_each_part(runner):
    debug = "logging.getLogger('jax_cache').setLevel('DEBUG')"
    logged = runner()(f"import logging; logging.basicConfig(); {debug}; work()").stderr
    parts = re.findall(r"jit_double: ([\w ]+): [0-9a-f]{64}", logged)
    expected = "backend, compile options, compression, computation, custom hook, flags, libraries"
    assert ", ".join(sorted(parts)) == expected


@pytest.mark.parametrize(
    "pretence",
    [
        "h = cache_key._hash_platform; cache_key._hash_platform = lambda *a: h(*a)",
        "import platform; platform.machine = lambda: 'riscv64'",
        "import functools; cache_key.get = functools.singledispatch(cache_key.get)",
    ],
    ids=["helper", "platform", "patched"],
)
def test_what_we_have_not_tested_has_jax_key_mixed_in(runner, pretence):
    run = runner()
    # A part that only JAX's key has, as a later release might add.
    change = "jax.clear_caches(); cache_key.jaxlib_version_str = 'other'"
    outcome = run(f"{pretence}; work(); jax.clear_caches(); work(); {change}; work()")
    assert (outcome.writes, outcome.hits) == (2, 1)
    assert run.differences() == [("JAX's key", "digest")]


def test_a_patch_to_jaxs_key_counts_though_the_version_is_a_tested_one(runner, tmp_path):
    run = runner()
    source = (site_packages(run.python) / "jax/_src/cache_key.py").read_text()
    entry = '("ours", lambda h: _hash_string(h, sys.argv[1])),'
    (tmp_path / "patched.py").write_text(source.replace("entries = [", f"entries = [{entry}"))
    code = """
        cache_key.__file__ = "patched.py"
        exec(compile(open("patched.py").read(), "patched.py", "exec"), vars(cache_key))
        work()
    """
    assert [run(code, value).hits for value in "121"] == [0, 0, 1]
    assert run.differences() == [("JAX's key", "digest")]


def test_when_the_key_and_its_fallback_fail_the_program_runs_with_no_cache(runner):
    code = """
        jax.devices()
        def fail(*_): raise RuntimeError("drive Z:")
        sys.modules["jax_cache._jax_key"].make_key = fail
        work(1); work(2); jax.clear_caches(); work(1)
    """
    run = runner()
    outcome = run(code)
    assert (outcome.hits, outcome.writes, entry_files(run.folder)) == (0, 0, [])
    (warning,) = outcome.stderr.splitlines()
    assert "drive Z:" in warning


def test_a_failure_to_keep_notes_costs_neither_the_program_nor_its_entry(runner):
    code = """
        jax.devices()
        import jax_cache._outline as outline, jax_cache._journal as journal
        outline.outline_of = journal.Journal.record = None
        work(); jax.clear_caches(); work()
    """
    outcome = runner()(code)
    assert (outcome.writes, outcome.hits, len(outcome.stderr.splitlines())) == (1, 1, 3)


def test_it_works_without_proc_and_fcntl(runner):
    """As near to macOS and Windows as Linux gets: a stand-in takes the place of msvcrt."""
    code = """
        import pathlib, types, jax_cache._files as files, jax_cache._loaded as loaded
        sys.modules["fcntl"] = None
        calls = out["locking"] = []
        locking = lambda descriptor, mode, size: calls.append(mode)
        sys.modules["msvcrt"] = types.SimpleNamespace(locking=locking, LK_NBLCK=2, LK_UNLCK=0)
        files.sys = types.SimpleNamespace(platform="win32")
        del os.O_TMPFILE
        sys.modules["jax_cache._notes"]._statx = lambda: None
        files.Path = loaded.Path = lambda path: pathlib.Path("/no such folder")
        work(); jax.clear_caches(); work()
    """
    outcome = runner()(code, JAX_COMPILATION_CACHE_MAX_SIZE=10**6)
    assert (outcome.writes, outcome.hits, outcome.stderr) == (1, 1, "")
    assert outcome.out["locking"] == [2, 0]


@pytest.mark.parametrize(
    "move",
    [
        "w = compiler._cache_write; compiler._cache_write = lambda *renamed: w(*renamed)",
        "jax.devices(); sys.modules['jax_cache._jax_key'].cache_key = None",
    ],
    ids=["at start", "in use"],
)
def test_a_moved_seam_warns_once_and_leaves_jax_key(runner, move):
    run = runner()
    outcome = run(f"{move}; work(1); work(2); jax.clear_caches(); work(1)", falls_back=True)
    assert (outcome.writes, outcome.hits) == (2, 1)
    assert len(outcome.stderr.splitlines()) == 1
    # Stock JAX is served only what it can read: what its own store wrote.
    stock = run("work(1)", JAXLIB_CACHE="stock")
    assert (stock.hits, stock.stderr) == ("_cache_write" in move, "")


@pytest.fixture(scope="module")
def own_site(stock_jax, tmp_path_factory):
    """A jaxlib to spoil, with the package inside it."""
    site, shared = tmp_path_factory.mktemp("own"), site_packages(stock_jax.shared(NEWEST))
    headers = shutil.ignore_patterns("include")
    shutil.copytree(shared / "jaxlib", site / "jaxlib", ignore=headers, copy_function=os.link)
    return lay_out(site, "jaxlib.cache")


def test_with_both_packages_the_bundled_one_starts_and_shares_entries(runner, own_site, tmp_path):
    """The second run has another install path and a version label, and the same native code."""
    runner()()
    run = runner(NEWEST, own_site, forks=False)
    code = """
        import jax_cache; jax_cache.initialize()
        cache_key.jaxlib_version_str = jax._src.lib.version_str = f"{jax.__version__}+rebuilt"
        work()
        out["active"] = [name for name in sys.modules if name.endswith("._jax_adapter")]
    """
    outcome = run(code)
    assert (outcome.hits, outcome.out["active"]) == (1, ["jaxlib.cache._jax_adapter"])
    command = [run.python, "-m", "jaxlib.cache", "verify", run.folder]
    assert subprocess.check_output(command, env=run.environment).startswith(b"1 sound")


def test_wheels_of_kernels_leave_one_key_whatever_the_hash_seed(runner, own_site, tmp_path):
    """Each has a libkernels.so, as jaxlib does, and JAX starts them in the order of a set."""
    start = (
        "import ctypes, sys\n"
        "def initialize():\n"
        "    ctypes.CDLL(f'{__path__[0]}/libkernels.so'); print(__name__, file=sys.stderr)"
    )
    folders = [own_site / "jaxlib/kernels", *(tmp_path / "more/jax_plugins" / n for n in "abc")]
    for folder in folders:
        folder.mkdir(parents=True)
        (folder / "__init__.py").write_text(start)
        command = ["gcc", "-shared", "-xc", "-", "-o", folder / "libkernels.so"]
        subprocess.run(command, input=f"int {folder.name};", text=True, check=True)
    run = runner(NEWEST, own_site, tmp_path / "more", forks=False)
    own = "import jaxlib.kernels; jaxlib.kernels.initialize()"
    try:
        codes = ["work()", f"{own}; work()", f"jax.devices(); {own}; work()"]
        outcomes = [run(code, PYTHONHASHSEED=seed) for seed, code in enumerate(codes, 1)]
    finally:
        shutil.rmtree(folders[0])
    assert len({outcome.stderr.split()[-1] for outcome in outcomes}) > 1, "one was always last"
    assert ([outcome.hits for outcome in outcomes], len(entry_files(run.folder))) == ([0, 1, 1], 1)


def test_a_key_that_cannot_follow_jax_still_holds_the_libraries(runner):
    code = """
        jax.devices(); sys.modules["jax_cache._jax_key"].cache_key = None
        def digests():
            return {"jaxlib/a.so": open(sys.argv[1]).read()}
        sys.modules["jax_cache._libraries"].jaxlib_digests = digests
        work()
    """
    run = runner()
    for name in ("one", "other"):
        run.folder.with_name(name).write_text(name)
    outcomes = [run(code, name, falls_back=True) for name in ("one", "one", "other", "missing")]
    assert [(each.hits, each.writes) for each in outcomes] == [(0, 1), (1, 0), (0, 1), (0, 0)]


def test_a_changed_library_misses_where_stock_jax_hits(runner, own_site, tmp_path):
    run, library = runner(NEWEST, own_site, forks=False), own_site / "jaxlib/libjax_common.so"
    assert [runner()(JAXLIB_CACHE=mode).hits for mode in ("", "stock")] == [0, 0]
    original = library.rename(tmp_path / "original")
    try:
        shutil.copy(original, library)
        with library.open("ab") as file:
            file.write(b"rebuilt")
        assert [run(JAXLIB_CACHE=mode).hits for mode in ("", "stock")] == [0, 1]
        assert run.differences() == [("libraries", "jaxlib/libjax_common.so")]
        rebuilt = library.rename(tmp_path / library.name)
    finally:
        original.replace(library)
    # What counts is the file that was loaded, not the one that is installed.
    assert run("work(); work(4)", LD_PRELOAD=rebuilt).hits == 1
    assert runner()("work(4)").hits == 0


@pytest.mark.parametrize(
    "reinstall",
    [
        "data = path.read_bytes(); path.unlink(); path.write_bytes(data)",
        "path.rename(sys.argv[1]); path.write_bytes(open(sys.argv[1], 'rb').read())",
    ],
    ids=["deleted", "moved away"],
)
def test_a_process_that_outlives_a_reinstall_skips_the_cache(runner, own_site, reinstall):
    runner()("work(1)")
    run = runner(NEWEST, own_site, forks=False)
    library = "import jaxlib.utils, pathlib; path = pathlib.Path(jaxlib.utils.__file__)"
    outcome = run(f"{library}; {reinstall}; work(1); work(2)", "old.so")
    assert (outcome.hits, outcome.writes) == (0, 0)
    assert outcome.stderr.count("utils.so was replaced on disk") == 1
    assert "utils.so was replaced" in run.misses()[-1]["not_written"]


def test_a_third_party_plugin_counts_for_its_own_backend_only(runner, stock_jax, tmp_path):
    run, plugin, other = runner(), tmp_path / "plugin.so", tmp_path / "other.so"
    site = packages_in(tmp_path / "site", stock_jax, "--no-deps", "xla-cpu-pjrt==0.0.1")
    (installed,) = site.glob("xla_plugins/*/*.so")
    shutil.copy(installed, plugin)
    other.symlink_to(installed)
    code = """
        devices = {name: jax.devices(name)[0] for name in ("cpu", "third")}
        if sys.argv[1:]:
            os.unlink(sys.argv[1])
        for name, device in devices.items():
            events.clear()
            with jax.default_device(device):
                work()
            out[name] = events["cache_hits"]
    """
    run.environment |= {"PJRT_NAMES_AND_LIBRARY_PATHS": f"third:{plugin}"}
    assert run(code).out == {"cpu": 0, "third": 0}
    both = f"another:{other},third:{plugin}"
    assert run(code, PJRT_NAMES_AND_LIBRARY_PATHS=both).out == {"cpu": 1, "third": 1}
    with plugin.open("ab") as file:
        file.write(b"rebuilt")
    assert run(code).out == {"cpu": 1, "third": 0}
    assert run.differences() == [("libraries", "plugin.so")]
    outcome = run(code, plugin)
    assert outcome.out == {"cpu": 1, "third": 0}
    assert "plugin.so was replaced" in outcome.stderr
