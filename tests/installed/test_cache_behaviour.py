"""The store behind JAX's own settings, on each tested release."""

import json
import socket
import subprocess

import pytest

from cache_package import FolderStore, entry_files, key_in, shipped_module
from cache_runs import NEWEST, TWO_DEVICES, each_release, finish

PROGRAMS = """
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
x = np.arange(4.0).reshape(2, 2)
rows = NamedSharding(Mesh(np.array(jax.devices()), "i"), P("i"))
out["jit"] = np.asarray(jax.jit(double)(x)).tolist()
out["pmap"] = np.asarray(jax.pmap(lambda x: jax.lax.psum(x, "i"), "i")(x)).tolist()
out["sharded"] = np.asarray(jax.jit(lambda x: x @ x.T, in_shardings=rows)(x)).tolist()
"""


@each_release
def test_programs_round_trip_through_a_moved_folder_with_jax_events(runner, release, tmp_path):
    run = runner(release)
    settings = {"XLA_FLAGS": TWO_DEVICES, "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES": "all"}
    first = run(PROGRAMS, **settings)
    run.folder = run.folder.rename(tmp_path / "moved")
    second = finish(run.start("\n\n" + PROGRAMS, **settings))

    assert first.writes == len(entry_files(run.folder)) == len(list(run.folder.iterdir())) >= 3
    assert (first.hits, second.writes, first.stderr, second.stderr) == (0, 0, "", "")
    events = ["compile_requests_use_cache", "compile_time_saved_sec", "cache_retrieval_time_sec"]
    assert {second.hits, *(second.events[name] for name in events)} == {first.writes}
    results = {"jit": [[0, 2], [4, 6]], "pmap": [[2, 4], [2, 4]], "sharded": [[1, 3], [3, 13]]}
    assert first.out == second.out == results

    command = [run.python, "-m", "jax_cache", "stats", run.folder, "--json"]
    stats = json.loads(subprocess.check_output(command, env=run.environment, cwd=tmp_path))
    assert (stats["hits"], stats["misses"], stats["entries"]) == (first.writes,) * 3
    assert stats["seconds_saved"] > 0


@each_release
def test_entries_that_are_damaged_or_will_not_load_are_replaced(runner, release):
    run, code = runner(release), "work(1); work(2)"
    run(code)
    cut, unloadable = entry_files(run.folder)
    cut.write_bytes(cut.read_bytes()[:-1])
    store = FolderStore(run.folder)
    store.write(store.read(key_in(unloadable))._replace(payload=b"sound, but no executable"))

    mending = run(f"{code}; jax.clear_caches(); {code}")
    assert (mending.writes, mending.hits) == (2, 2)
    assert mending.stderr.count("Error reading persistent compilation cache entry") == 2
    details = " ".join(miss["detail"] for miss in run.misses())
    assert "fails its checksum" in details
    assert "would not load" in details


@each_release
def test_settings_are_obeyed_and_explain_names_them(runner, release):
    run = runner(release)
    outcome = run(
        """
        work(1)
        out["hashed"] = sys.modules["jax_cache._libraries"].jaxlib_digests.cache_info().misses
        jax.config.update("jax_compilation_cache_dir", sys.argv[1])
        work(2)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 60)
        work(3)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_persistent_cache_min_entry_size_bytes", 10**9)
        work(4)
        jax.config.update("jax_persistent_cache_min_entry_size_bytes", 0)
        jax.config.update("jax_compilation_cache_max_size", 100)
        compilation_cache.reset_cache()
        work(5)
        """,
        run.folder,
        JAX_COMPILATION_CACHE_DIR=None,
    )
    assert outcome.out["hashed"] == 0, "libraries were hashed with no cache to use them for"
    assert len(entry_files(run.folder)) == 1
    late, quick, small, large = (miss["not_written"] for miss in run.misses())
    assert late is None
    assert "min_compile_time_secs (60)" in quick
    assert "min_entry_size_bytes" in small
    assert "jax_compilation_cache_max_size (100)" in large
    assert run.differences() == [("computation", "signature")]


@each_release
def test_a_callback_is_never_served_another_process_function(runner, release):
    run = runner(release)
    code = """
        like = jax.ShapeDtypeStruct((), "float32")
        call = lambda x: jax.pure_callback(lambda x: np.float32(sys.argv[1]), like, x)
        out["result"] = float(jax.jit(call)(np.float32(1)))
    """
    first, second = run(code, "2"), finish(run.start(code, "3"))
    assert (first.out["result"], second.out["result"]) == (2, 3)
    assert second.hits == (release != "0.10.2")
    if not second.hits:
        assert "host callback. JAX 0.11.2 and later can" in run.misses()[-1]["not_written"]


@each_release
def test_a_partitioning_rule_is_stored_only_when_jax_is_told_to_ignore_it(runner, release):
    run = runner(release)
    code = """
        from jax.experimental.custom_partitioning import custom_partitioning
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
        rows = NamedSharding(Mesh(np.array(jax.devices()), "i"), P("i"))
        for factor, ignore in (2, False), (3, False), (4, True), (4, True):
            jax.config.update("jax_remove_custom_partitioning_ptr_from_cache_key", ignore)
            f = custom_partitioning(double)
            rule = lambda mesh, *_: (mesh, lambda x: x * factor, rows, (rows,))
            f.def_partition(partition=rule, sharding_rule="i -> i")
            assert np.asarray(jax.jit(f, in_shardings=rows)(np.ones(2)))[0] == factor
    """
    outcome = run(code, XLA_FLAGS=TWO_DEVICES, JAX_EXPLAIN_CACHE_MISSES=1)
    assert outcome.stderr.count("because it uses custom_partitioning") == 2
    assert (outcome.writes, outcome.hits) == (1, 1)
    assert "custom_partitioning" in run.misses()[0]["not_written"]


TRAINING = """
import jax.numpy as jnp
TABLE = np.random.RandomState({seed}).rand(100).astype("{dtype}")
def step(w):
    w = {activation}(w) + TABLE
    return w - {rate} * w[::-1] - {rate} * w
jax.jit(step)(np.ones(100, "float32"))
"""


@pytest.mark.parametrize(
    "release",
    [NEWEST, "0.6.0", *(pytest.param(r, marks=pytest.mark.thorough) for r in ("0.8.1", "0.10.2"))],
)
def test_explain_shows_the_operations_that_changed_and_the_users_line(runner, release, tmp_path):
    run, file = runner(release), tmp_path / "größe.py"
    settings = {"seed": 0, "dtype": "float32", "activation": "jnp.sin", "rate": 0.01}

    def changes_after(**changed):
        settings.update(changed)
        file.write_text(TRAINING.format_map(settings))
        outcome = run("exec(compile(open(sys.argv[1]).read(), sys.argv[1], 'exec'))", str(file))
        assert outcome.stderr == ""
        return [tuple(found.values()) for found in run.misses()[-1]["operations"]]

    assert changes_after() == []
    constant = "constant dense<{}> : tensor<f32>".format
    assert changes_after(rate=0.003) == [(constant(0.01), constant(0.003), f"{file}:6")]
    ((was, now, source),) = changes_after(activation="jnp.cos")
    assert (was.split()[0], now.split()[0], source) == ("sine", "cosine", f"{file}:5")
    changes_after(dtype="bfloat16")
    ((was, now, source),) = changes_after(seed=1)
    assert (was != now, now[:16], source) == (True, "constant dense<#", f"{file}:5")
    assert run("work(); jax.clear_caches(); work()").hits == 1


def test_the_cap_evicts_the_least_recently_used(runner):
    run = runner()
    run("work(1)")
    cap = int(entry_files(run.folder)[0].stat().st_size * 2.5)
    code = "for size in 2, 1, 3, 1, 2: work(size); jax.clear_caches()"
    outcome = run(code, JAX_COMPILATION_CACHE_MAX_SIZE=cap)
    assert (outcome.writes, outcome.hits, len(entry_files(run.folder))) == (3, 2, 2)
    assert run.misses()[-1]["cause"] == "removed"
    assert "evicted" in run.misses()[-1]["detail"]


def test_explain_knows_what_prune_removed(runner):
    run = runner()
    run()
    shipped_module("_upkeep").prune(run.folder, max_bytes=0)
    run()
    assert [miss["cause"] for miss in run.misses()] == ["new", "pruned"]


def test_errors_are_warnings_unless_jax_is_told_to_raise_them(runner):
    run = runner()
    run.folder.write_text("a file, not a folder")
    assert "Error writing persistent compilation cache entry" in run().stderr
    assert "NotADirectoryError" in run(status=1, JAX_RAISE_PERSISTENT_CACHE_ERRORS=1).stderr
    assert run.folder.read_text() == "a file, not a folder"


def test_check_contents_compiles_again_and_objects_to_a_difference(runner):
    run = runner()
    run("work(1); work(2)")
    run("work(1)", JAX_COMPILATION_CACHE_CHECK_CONTENTS=1)
    assert run.misses()[-1]["cause"] == "checked"
    store = FolderStore(run.folder)
    one, other = (store.read(key_in(path)) for path in entry_files(run.folder))
    store.write(one._replace(payload=other.payload))
    checked = run("work(1); work(2)", status=1, JAX_COMPILATION_CACHE_CHECK_CONTENTS=1)
    assert checked.hits == 0
    assert f"inconsistency for key {one.label.key}" in checked.stderr


@each_release
def test_two_ranks_meet_at_the_same_key(runner, release, tmp_path):
    """With jax_share_binary_between_hosts, rank 1 waits for what rank 0 puts under its key."""
    run = runner(release)
    code = """
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
        address, rank = sys.argv[1], int(sys.argv[2])
        local = {"cluster_detection_method": "deactivate", "coordinator_bind_address": address}
        jax.distributed.initialize(address, 2, rank, **local)
        rows = NamedSharding(Mesh(np.array(jax.devices()), "i"), P("i"))
        get, out["keys"] = cache_key.get, []
        cache_key.get = lambda *args: out["keys"].append(get(*args)) or out["keys"][-1]
        def read_in_step(*args, read=compiler._cache_read):
            found = read(*args)  # A late rank 1 would find what rank 0 has just written.
            jax._src.distributed.global_state.client.wait_at_barrier("read", 100_000)
            return found
        compiler._cache_read = read_in_step
        x = jax.make_array_from_callback((2,), rows, lambda _: np.float32([rank + 1]))
        out["result"] = float(np.asarray(jax.jit(lambda x: x + x.sum())(x).addressable_data(0))[0])
    """

    def job():
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        ranks = [
            run.start(
                code,
                address,
                str(rank),
                XLA_FLAGS=f"--xla_dump_to={tmp_path}/dump{rank}",
                PYTHONHASHSEED=rank,
                JAX_SHARE_BINARY_BETWEEN_HOSTS=1,
                JAX_SHARE_BINARY_BETWEEN_HOSTS_TIMEOUT_MS=20_000,
            )
            for rank in range(2)
        ]
        try:
            return [finish(rank) for rank in ranks]
        finally:
            ranks[1].kill()

    for hits in (0, 1):
        zero, one = job()
        assert zero.out["keys"] == one.out["keys"] == [*map(key_in, entry_files(run.folder))]
        assert (zero.out["result"], one.out["result"]) == (4, 5)
        assert (zero.hits, one.hits) == (hits, hits)
