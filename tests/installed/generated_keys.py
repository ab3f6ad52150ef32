"""Runs under JAX, after the prelude of cache_runs.py: both keys for many generated compiles.

Each choice is a list of spellings that must give one key. Those lists are all the cases in which
JAX's keys may differ and ours do not.
"""

import os
import random
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import cache_key, compiler
from jax._src.lib import xla_client

STEPS = ["jnp.sin(x)", "x + 1", "x + 2", "x * x", "x[::-1]", "jnp.cumsum(x)", "x + TABLE.sum()"]
TABLE = np.arange(4)

FLAGS = [
    ["", "--xla_dump_to=/a", "--xla_dump_large_constants"],
    ["--xla_a=0", "--xla_a=false", "--xla_a=0 --xla_a=0"],
    ["--xla_a=1", "--xla_a", "--xla_a='true'"],
    ["--xla_a=1 --xla_b=2", "--xla_b=2 --xla_a=1"],
]
OVERRIDES = [
    [{}, {"xla_dump_to": "/a"}, {"xla_dump_large_constants": True}],
    [{"xla_a": True}],
    [{"xla_a": 1}],
    [{"xla_a": "1"}],
    [{"xla_a": 1.0}],
    [{"xla_a": False}],
    [{"xla_b": 1}],
]
SETTERS = [
    [
        "pass",
        "debug.xla_gpu_kernel_cache_file = '/a'",
        "debug.xla_gpu_per_fusion_autotune_cache_dir = '/b'",
        "debug.xla_gpu_dump_autotune_results_to = '/c'",
        "debug.xla_gpu_cuda_data_dir = '/d'",
        "cache_key.jaxlib_version_str = 'rebuilt'",
    ],
    ["debug.xla_backend_optimization_level = 1"],
    ["debug.xla_cpu_enable_fast_math = True"],
    ["debug.xla_disable_hlo_passes = 'a,b'"],
    ["debug.xla_disable_hlo_passes = 'a'"],
    ["debug.xla_gpu_load_autotune_results_from = '/a'"],
    ["build.fdo_profile = b'a'"],
    ["build.fdo_profile = b'a' * 999"],
    ["build.optimization_level = 19"],
    ["build.allow_spmd_sharding_propagation_to_output = [True]"],
    ["options.profile_version = 7"],
    ["options.parameter_is_tupled_arguments = True"],
    ["options.compile_portable_executable = True"],
    ["cache_key.custom_hook = lambda: 'mine'"],
    ["sys.argv.append('--xla_c=1')"],
    ["sys.argv.append('--mine=1')"],
    ["sys.argv.append('--mine=true')"],
    ["os.environ['LIBTPU_INIT_ARGS'] = '--xla_d'"],
]
DEVICES = [[[0]], [[1]], [[0, 1]], [[1, 0]]]
if SINCE_0_12_2 := jax.__version_info__ >= (0, 12, 2):  # One CPU device is as good as another.
    DEVICES = [[[0], [1]], [[0, 1], [1, 0]]]
COMPRESSIONS = [["zlib"], ["zstandard"]]


def lowered(steps, size, dtype, line):
    source = "\n" * line + "def f(x):\n" + "".join(f"  x = {s}\n" for s in steps) + "  return x"
    scope = {"jnp": jnp, "TABLE": TABLE}
    exec(compile(source, f"/checkout{line}/model.py", "exec"), scope)
    return jax.jit(scope["f"]).lower(jax.ShapeDtypeStruct((size,), dtype)).compiler_ir()


def both_keys(module, flags, overrides, setter, device_ids, compression):
    devices = tuple(jax.devices()[index] for index in device_ids)
    devices = xla_client.DeviceList(devices) if SINCE_0_12_2 else np.array(devices)
    options = compiler.get_compile_options(1, len(devices), [device_ids], overrides)
    build = options.executable_build_options
    os.environ.update(XLA_FLAGS=flags, LIBTPU_INIT_ARGS="")
    sys.argv[1:], cache_key.custom_hook, cache_key.jaxlib_version_str = [], str, jax.__version__
    exec(setter, globals(), {"options": options, "build": build, "debug": build.debug_options})
    arguments = module, devices, options, devices[0].client, compression
    return {"ours": cache_key.get(*arguments), "stock": cache_key.get.__wrapped__(*arguments)}


def cases():
    jax.jit(jnp.sin)(1.0)  # XLA reads its flags now, and never sees our made-up ones.
    cache_key.add_flag_prefixes(["--mine"])
    chance = random.Random(0)
    programs = {
        (tuple(chance.choices(STEPS, k=2)), chance.choice([2, 3]), chance.choice("fi"))
        for _ in range(40)
    }
    modules = [[lowered(*program, line) for line in (0, 9)] for program in sorted(programs)]
    dimensions = [modules, FLAGS, OVERRIDES, SETTERS, DEVICES, COMPRESSIONS]
    for _ in range(6):
        base = [chance.randrange(len(dimension)) for dimension in dimensions]
        # One change at a time, or another would hide a part that is missing.
        for axis, dimension in enumerate(dimensions):
            for index, spellings in enumerate(dimension):
                meaning = [*base[:axis], index, *base[axis + 1 :]]
                choice = [d[i][0] for d, i in zip(dimensions, meaning, strict=True)]
                for choice[axis] in spellings:
                    yield {"meaning": meaning, "choice": str(choice[1:]), **both_keys(*choice)}


out["cases"] = list(cases())  # noqa: F821 - from the prelude.
