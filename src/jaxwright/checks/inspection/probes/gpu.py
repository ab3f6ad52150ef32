"""Compiles with the real CUDA plugin, for GPUs that need not be there."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import jax
from jax.experimental import topologies

from . import Failed, Skipped, axpy, cache, ffi, plugins

# Enough of XLA's GpuTargetConfigProto to compile with no device present.
_TARGET = """
platform_name: "CUDA"
device_description_str: "NVIDIA {name}"
dnn_version_info {{ major: 9 minor: 12 }}
gpu_device_info {{
  cuda_compute_capability {{ major: {major} }}
  core_count: {cores}
  fpus_per_core: {fpus}
  clock_rate_ghz: {gigahertz}
  threads_per_warp: 32
  threads_per_block_limit: 1024
  threads_per_core_limit: 2048
  registers_per_block_limit: 65536
  registers_per_core_limit: 65536
  shared_memory_per_block: 49152
  shared_memory_per_block_optin: {shared}
  shared_memory_per_core: {shared_per_core}
  block_dim_limit_x: 2147483647
  block_dim_limit_y: 65535
  block_dim_limit_z: 65535
  l2_cache_size: {l2}
  memory_bandwidth: {bandwidth}
  device_memory_size: 84978434048
}}
"""

_GPUS = {
    "A100": {
        "major": 8,
        "cores": 108,
        "fpus": 64,
        "gigahertz": 1.41,
        "shared": 163 << 10,
        "shared_per_core": 164 << 10,
        "l2": 40 << 20,
        "bandwidth": 2_039_000_000_000,
    },
    "H100": {
        "major": 9,
        "cores": 132,
        "fpus": 128,
        "gigahertz": 1.98,
        "shared": 227 << 10,
        "shared_per_core": 228 << 10,
        "l2": 50 << 20,
        "bandwidth": 3_352_000_000_000,
    },
}


@functools.cache
def _device(name: str) -> Any:
    target = _TARGET.format(name=name, **_GPUS[name])
    topology = topologies.get_topology_desc(name, "cuda", target_config=target, topology="1x1x1")
    return topology.devices[0]


def _compile(program: Callable[[Any], Any], gpu: str) -> Any:
    mesh = jax.sharding.Mesh([plugins.explaining(lambda: _device(gpu))], ("devices",))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
    argument = jax.ShapeDtypeStruct((1024,), "float32", sharding=sharding)
    return jax.jit(program).lower(argument).compile()


def compile_for(gpu: str, with_kernel: bool) -> dict[str, Any]:
    """Returns the program's cache keys and events. XLA refuses a target that it lacks."""
    from jax._src import compilation_cache

    def program(x: Any) -> Any:
        y = jax.numpy.sin(x)  # Needs libdevice.
        return axpy(x, y) if with_kernel else y

    def noting_key(*args: Any, **kwargs: Any) -> str:
        keys.append(get_key(*args, **kwargs))
        return keys[-1]

    plugins.discover()  # A plugin may replace the function too.
    keys: list[str] = []
    get_key, compilation_cache.get_cache_key = compilation_cache.get_cache_key, noting_key
    try:
        compiled, counts = cache.watch(lambda: _compile(program, gpu))
    finally:
        compilation_cache.get_cache_key = get_key
    if b"\x7fELF" not in compiled.runtime_executable().serialize():
        raise Failed(f"The program compiled for an {gpu} holds no GPU code.")
    return {**counts, "keys": keys}


def early_custom_call() -> None:
    """Must come first in its process, before JAX has loaded any plugin."""

    def calling(target: str) -> Callable[[Any], Any]:
        return lambda x: ffi().ffi_call(target, jax.ShapeDtypeStruct(x.shape, x.dtype))(x)

    # Any real handler will do, since it is only compiled against.
    handlers = importlib.import_module("jaxlib.cpu._lapack").registrations()
    ffi().register_ffi_target("jaxwright_early", handlers["lapack_sgetrf_ffi"], "CUDA")
    _compile(calling("jaxwright_early"), "H100")
    try:
        _compile(calling("jaxwright_never_registered"), "H100")
    except RuntimeError:
        return
    raise Skipped("This plugin compiles calls to unknown targets too, so only a GPU can tell.")
