"""Runs under JAX, after the prelude of cache_runs.py: what callers may expect of JAX's cache.

The cases restate those of JAX's compilation_cache_test.py and cache_key_test.py. Each gets a real
folder of its own. Where JAX tests a private helper of its key, we ask for the whole key.
"""

# ruff: noqa: F821 - `events` and `out` come from the prelude.

import contextlib
import itertools
import logging
import logging.handlers
import os
import shutil
import sys
import traceback
import warnings
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import cache_key, compilation_cache, compiler, config, distributed, xla_bridge
from jax._src.lib import xla_client
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import Mesh, NamedSharding, PartitionSpec

BACKEND = xla_bridge.get_backend()
FIRST = jax.devices()[:1]
ROWS = NamedSharding(Mesh(np.array(jax.devices()), "rows"), PartitionSpec("rows"))
XLA_CACHES = ["xla_gpu_kernel_cache_file", "xla_gpu_per_fusion_autotune_cache_dir"]
SINCE_0_12_2 = jax.__version_info__ >= (0, 12, 2)
CASES = []


def case(function):
    CASES.append(function)
    return function


def folder():
    return Path(config.compilation_cache_dir.value)


def stored():
    """Counts everything in the folder, as JAX's tests and its users' do."""
    return len(list(folder().iterdir())) if folder().exists() else 0


def shift(by, x=5, **options):
    """A new function each time, so that only the persistent cache can know it."""
    assert np.asarray(jax.jit(lambda value: value - by, **options)(x)) == x - by


def shift_on_the_host():
    like = jax.ShapeDtypeStruct((), "int32")
    jax.jit(lambda x: jax.pure_callback(lambda x: np.int32(4), like, x))(5).block_until_ready()


def clock(step, readings=10):
    """A faked clock, which runs out: the cache may not read it more often than JAX does."""
    return mock.patch("time.monotonic", side_effect=np.arange(readings) * step)


def logged(action, level=logging.WARNING):
    handler = logging.handlers.BufferingHandler(1000)
    handler.setLevel(level)
    logging.root.addHandler(handler)
    try:
        action()
    finally:
        logging.root.removeHandler(handler)
    return "\n".join(record.getMessage() for record in handler.buffer)


def program(function=jnp.subtract):
    return jax.jit(lambda a, b: function(a, b)).lower(3, 4).compiler_ir()


def options_for(*ids):
    return compiler.get_compile_options(1, 1, np.array([ids]) if ids else None)


def xla_caches():
    options = options_for()  # Named, since its parts do not keep it alive.
    return [getattr(options.executable_build_options.debug_options, name) for name in XLA_CACHES]


def for_key(devices):
    return xla_client.DeviceList(tuple(devices)) if SINCE_0_12_2 else np.array([devices])


def key(module=None, options=None, *, flags="", argv=(), libtpu=""):
    variables = {"XLA_FLAGS": flags, "LIBTPU_INIT_ARGS": libtpu}
    with mock.patch.dict(os.environ, variables), mock.patch.object(sys, "argv", ["-", *argv]):
        arguments = module or program(), for_key(FIRST), options or options_for(), BACKEND
        return cache_key.get(*arguments)


def put(name, function, seconds=7):
    devices = xla_client.DeviceList(tuple(FIRST))
    executable = BACKEND.compile_and_load(str(program(function)), devices, options_for())
    compilation_cache.put_executable_and_time(name, "program", executable, BACKEND, seconds)


def get(name):
    """What the stored program makes of 8 and 2, and its compile time."""
    devices = xla_client.DeviceList(tuple(FIRST))
    found, seconds = compilation_cache.get_executable_and_time(
        name, options_for(), BACKEND, devices
    )
    if found is None:
        return None, seconds
    results = found.execute_sharded([jax.device_put(np.int32(n)) for n in (8, 2)])
    return int(results.disassemble_into_single_device_arrays()[0][0]), seconds


def partitioned():
    function = custom_partitioning(lambda x: -x)
    function.def_partition(
        lambda mesh, *_: (mesh, jnp.negative, ROWS, (ROWS,)), sharding_rule="i->i"
    )
    return jax.jit(function, in_shardings=ROWS).lower(np.ones(2, "float32"))


# The store.


@case
def an_unknown_key_gives_nothing():
    assert get(key()) == (None, None)


@case
def an_executable_comes_back_with_its_compile_time():
    put(key(), jnp.subtract, seconds=41)
    assert get(key()) == (6, 41)
    assert [path.name for path in folder().iterdir()] == [f"{key()}-cache"]


@case
def any_text_serves_as_a_key():
    put("first", jnp.subtract)
    put("second", jnp.multiply)
    assert (get("first")[0], get("second")[0], len(list(folder().glob("*-cache")))) == (6, 16, 2)


@case
def each_type_of_argument_adds_one_file():
    spread = jax.pmap(lambda x: jax.lax.psum(x, "d") * x, "d")
    functions = [jax.jit(lambda x: x * 3), spread, jax.jit(lambda x: x * 3, in_shardings=ROWS)]
    for count, (function, dtype) in enumerate(itertools.product(functions, "if"), 1):
        function(np.ones(2, dtype))
        assert stored() == count


@case
def an_equal_function_is_not_compiled_again():
    shift(1, x=5)
    shift(1, x=6)
    assert (stored(), events["cache_hits"]) == (1, 1)


@case
def other_constants_give_other_results():
    tables = [jax.device_put(np.full(1000, n, "int32")) for n in (10, 20)]
    for transform, table in itertools.product([jax.jit, jax.pmap], tables):
        result = transform(lambda x, table=table: x + table[0])(np.int32([1, 2]))
        assert np.asarray(result).tolist() == [np.asarray(table)[0] + n for n in (1, 2)]
    # Unless JAX passes constants as arguments.
    are_hoisted = jax.config.values.get("jax_use_simplified_jaxpr_constants", True)
    assert stored() == (2 if are_hoisted else 4)


@case
def a_new_profile_version_is_stored_anew_after_each_file_is_unlinked():
    function = jax.jit(lambda x: x * 3)
    for version in (11, 12):
        with config.jax_xla_profile_version(version):
            function(1)
        assert stored() == 1
        for path in folder().iterdir():
            path.unlink()


@case
def a_copy_of_the_entries_alone_is_served():
    with config.persistent_cache_enable_xla_caches("none"):
        shift(1)
        (copy := Path("copy")).mkdir()
        for path in folder().glob("*-cache"):
            shutil.copyfile(path, copy / path.name)
        with config.compilation_cache_dir(str(copy)):
            compilation_cache.reset_cache()
            shift(1)
    assert events["cache_hits"] == 1


@case
def the_folder_may_be_named_after_the_first_compile():
    with config.compilation_cache_dir(None):
        shift(1)
        assert compilation_cache._get_cache(BACKEND) is None
    shift(2)
    assert (stored(), compilation_cache._get_cache(BACKEND)._path) == (1, folder())


@case
def the_folder_is_made_though_nothing_is_stored():
    with config.persistent_cache_min_compile_time_secs(1000):
        shift(1)
    assert list(folder().iterdir()) == []


@case
def a_disabled_cache_makes_nothing_and_is_counted_once():
    with config.enable_compilation_cache(False):
        shift(1)
        shift(2)
        assert compilation_cache._get_cache(BACKEND) is None
        assert xla_caches() == ["", ""]
    assert (folder().exists(), events["task_disabled_cache"]) == (False, 1)
    compilation_cache.reset_cache()
    shift(3)
    assert stored() == 1


@case
def a_store_that_the_caller_brings_gets_everything():
    memory = {}
    own = mock.Mock(get=memory.get, put=memory.__setitem__)
    with mock.patch.object(compilation_cache, "_cache", own), clock(20):
        shift(1)
        shift(1)
    assert (len(memory), events["cache_hits"], folder().exists()) == (1, 1, False)


@case
def a_failure_of_the_store_is_one_warning():
    kind = type(compilation_cache._get_cache(BACKEND))
    for by, (method, verb) in enumerate([("get", "reading"), ("put", "writing")]):
        with (
            config.raise_persistent_cache_errors(False),
            mock.patch.object(kind, method, side_effect=OSError("no luck")),
            warnings.catch_warnings(record=True, action="always") as caught,
        ):
            shift(by)
        (text,) = (str(warning.message) for warning in caught)
        assert text.startswith(f"Error {verb} persistent")
        assert text.endswith("OSError: no luck")


@case
def an_entry_over_the_cap_is_a_warning():
    jax.config.update("jax_compilation_cache_max_size", 0)
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            shift(1)
    finally:
        jax.config.update("jax_compilation_cache_max_size", -1)
    assert "exceeds the maximum cache size" in str(caught[0].message)
    assert not list(folder().glob("*-cache"))


@case
def a_small_entry_is_neither_stored_nor_counted_as_a_miss():
    with config.persistent_cache_min_entry_size_bytes(2**20):
        shift(1)
    assert (stored(), events["cache_misses"]) == (0, 0)


@case
def only_a_slow_compile_is_stored_and_then_saves_time():
    saved = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda name, seconds, **_: saved.append(seconds) if name.endswith("saved_sec") else None
    )
    with config.persistent_cache_min_compile_time_secs(3):
        with clock(0.25):
            shift(1)
        shift(1)
        assert (stored(), saved, events["cache_retrieval_time_sec"]) == (0, [], 0)
        with clock(20):
            shift(2)
            shift(3)
        assert (stored(), events["cache_misses"]) == (2, 2)
        shift(2)
    assert (events["cache_hits"], events["cache_retrieval_time_sec"]) == (1, 1)
    assert saved[0] > 0


@case
def each_request_is_counted_and_the_task_once():
    for by in (1, 2, 1):
        shift(by)
    assert (events["compile_requests_use_cache"], events["tasks_using_cache"]) == (3, 1)


@case
def a_hit_is_a_logged_warning_only_if_compiles_are_logged():
    shift(1)
    for is_on in (False, True):
        with config.log_compiles(is_on):
            assert ("compilation cache hit" in logged(lambda: shift(1))) == is_on


@case
def what_becomes_of_a_miss_is_a_logged_warning_only_if_misses_are_explained():
    for by, is_on in enumerate([False, True]):
        with config.explain_cache_misses(is_on):
            for setting, words in [
                (config.persistent_cache_min_compile_time_secs(1000), "because it took <"),
                (config.persistent_cache_min_entry_size_bytes(2**30), "less than threshold"),
                (contextlib.nullcontext(), "to persistent compilation cache with key"),
            ]:
                with setting:
                    assert (words in logged(lambda by=by: shift(by))) == is_on


@case
def a_host_callback_is_stored_or_the_log_says_why_not():
    with config.explain_cache_misses(True):
        is_refused = "uses host callbacks" in logged(shift_on_the_host)
    assert (is_refused, stored()) == ((True, 0) if jax.__version_info__ < (0, 11) else (False, 1))


@case
def only_process_0_writes():
    for process in (1, 2, 0):
        compilation_cache.reset_cache()
        with mock.patch.object(distributed.global_state, "process_id", process):
            shift(1)
        assert stored() == (process == 0)


@case
def checking_contents_compiles_again_once_and_objects_to_a_difference():
    put(key(), jnp.subtract)
    put("other", jnp.subtract)
    with config.compilation_cache_check_contents(True):
        compilation_cache.reset_cache()
        assert get(key()) == (None, None)
        with contextlib.suppress(compilation_cache.CacheVerificationError):
            put("other", jnp.multiply)
            raise AssertionError("another executable was accepted")


@case
def xla_is_told_to_keep_its_own_caches_in_the_folder():
    both = XLA_CACHES
    for choice, wanted in {"none": [], "all": both, both[0]: both[:1], both[1]: both[1:]}.items():
        with config.persistent_cache_enable_xla_caches(choice):
            assert xla_caches() == [str(folder() / n) if n in wanted else "" for n in both]


@case
def a_hit_is_dumped_as_a_compile_is():
    for name in ("compiled", "loaded"):
        shift(1, compiler_options={"xla_dump_to": name})
    (one,), (other,) = (Path(n).glob("*after_optimizations.txt") for n in ("compiled", "loaded"))
    assert (events["cache_hits"], one.read_text()) == (1, other.read_text())


# The key.


@case
def the_same_request_has_the_same_key_and_another_program_has_not():
    assert key() == key() != key(program(jnp.multiply))


@case
def each_kind_of_compile_option_changes_the_key():
    shape = xla_client.Shape.array_shape(np.dtype("int32"), [])
    variants = [options_for() for _ in range(4)]
    variants[1].argument_layouts = [shape] * 2
    variants[2].executable_build_options.result_layout = shape
    variants[3].executable_build_options.fdo_profile = b"measured"
    assert len({key(options=options) for options in [*variants, options_for(0)]}) == 5


@case
def a_program_serves_another_cpu_device_where_jax_allows_that():
    for device in jax.devices():
        result = jax.jit(lambda x: x * 3)(jax.device_put(np.int32(2), device))
        assert (np.asarray(result), result.devices()) == (6, {device})
    assert stored() == (1 if SINCE_0_12_2 else 2)


@case
def options_for_dumps_do_not_change_the_key():
    options = options_for()
    debug = options.executable_build_options.debug_options
    dumps = [name for name in dir(debug) if name.startswith("xla_dump_")]
    listed = [
        name for name in dumps if f"--{name}" in cache_key.xla_flags_to_exclude_from_cache_key
    ]
    for name in listed:
        setattr(debug, name, "somewhere" if isinstance(getattr(debug, name), str) else True)
    debug.xla_force_host_platform_device_count = 5
    debug.xla_gpu_experimental_autotune_cache_mode = 2
    assert len(listed) > 10
    assert key(options=options) == key()


@case
def the_custom_hook_changes_the_key():
    keys = {key()}
    for word in ("red", "blue"):
        with mock.patch.object(cache_key, "custom_hook", return_value=word):
            keys.add(key())
    assert len(keys) == 3


@case
def source_lines_count_only_on_request():
    here = program(lambda a, b: a - b)
    there = program(lambda a, b: a - b)
    assert key(here) == key(there)
    with config.compilation_cache_include_metadata_in_key(True):
        assert key(here) != key(there)


@case
def a_partitioning_rules_address_is_left_out_on_request():
    modules = [partitioned().compiler_ir() for _ in range(2)]
    kinds = getattr(cache_key, "IgnoreCallbacks", None)
    rest = for_key(jax.devices()), options_for(), BACKEND, "zlib"
    keys = {cache_key.get(m, *rest, kinds.CUSTOM_PARTITIONING if kinds else True) for m in modules}
    assert (len(keys), len({cache_key.get(module, *rest) for module in modules})) == (1, 2)


@case
def flags_change_the_key_wherever_they_are_given():
    one, two = "--xla_gpu_autotune_level=1", "--xla_gpu_autotune_level=2"
    ignored = "--xla_force_host_platform_device_count=3"
    assert len({key(), key(flags=one), key(flags=two)}) == 3
    assert len({key(), key(libtpu=one), key(libtpu=two)}) == 3
    assert key(flags=one) == key(flags=f"{ignored} {one}") == key(argv=[one, ignored, "--mine"])


# The differences that docs/cache.md lists.


@case
def a_program_with_a_partitioning_rule_is_stored():
    partitioned().compile()
    assert stored() == 1


@case
def a_second_put_is_ignored():
    put(key(), jnp.subtract)
    put(key(), jnp.multiply)
    assert get(key())[0] == 6


@case
def an_entry_is_nothing_but_a_compressed_executable():
    shift(1)
    (path,) = folder().iterdir()
    assert compilation_cache.decompress_executable(path.read_bytes())


@case
def the_order_of_a_repeated_flag_counts_only_since_0_12_2():
    for one, other in ("--xla_x=1", "--xla_x=2"), ("-xla_x", "--noxla_x"):
        assert (key(libtpu=f"{one} {other}") != key(libtpu=f"{other} {one}")) == SINCE_0_12_2


@case
def a_flag_for_libtpu_counts_as_one_for_xla():
    assert key(libtpu="--xla_x=1") == key(flags="--xla_x=1")


jax.config.update("jax_raise_persistent_cache_errors", True)
warnings.simplefilter("error")  # As in JAX's own tests.
for each in CASES:
    compilation_cache.reset_cache()
    events.clear()
    with config.compilation_cache_dir(str(Path(each.__name__, "cache").absolute())):
        try:
            each()
            out[each.__name__] = ""
        except Exception:
            out[each.__name__] = traceback.format_exc()
