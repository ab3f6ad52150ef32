"""Runs inside the environment under test: `python probes.py ANSWER_FILE FUNCTION [ARGUMENT ...]`.

It imports nothing of jaxwright, and imports JAX only inside the probes, where a failure is caught.
"""

import collections
import importlib.util
import json
import pkgutil
import sys
import traceback
from importlib import metadata
from pathlib import Path
from typing import Any

# Enough of XLA's GpuTargetConfigProto to compile with no device present.
H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 12 }
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132
  fpus_per_core: 128
  clock_rate_ghz: 1.98
  threads_per_warp: 32
  threads_per_block_limit: 1024
  threads_per_core_limit: 2048
  registers_per_block_limit: 65536
  registers_per_core_limit: 65536
  shared_memory_per_block: 49152
  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647
  block_dim_limit_y: 65535
  block_dim_limit_z: 65535
  l2_cache_size: 52428800
  memory_bandwidth: 3352320000000
  device_memory_size: 84978434048
}
"""


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


def site_packages() -> str:
    """Where `import jaxlib` really leads."""
    spec = importlib.util.find_spec("jaxlib")
    if spec is None or spec.origin is None:
        raise Failed("jaxlib cannot be imported")
    return str(Path(spec.origin).parents[1])


def discovery(cuda_package: str) -> list[str]:
    import jax
    from jax._src import xla_bridge

    jax.devices()
    advertised = {point.value for point in metadata.entry_points(group="jax_plugins")}
    expected = {
        module
        for record in map(_provenance, metadata.distributions())
        for module in record.get("entry_points", {}).get("jax_plugins", {}).values()
    }
    if cuda_package:
        expected.add(cuda_package)
        folders = importlib.import_module("jax_plugins").__path__
        if cuda_package not in {m.name for m in pkgutil.iter_modules(folders, "jax_plugins.")}:
            raise Failed(f"{cuda_package} is not found by path")
    for module in sorted(expected):
        if module not in advertised:
            raise Failed(f"{module} has no entry point in the group jax_plugins")
        if module not in sys.modules:
            raise Failed(f"JAX could not import {module}")
    if cuda_package and "cuda" not in xla_bridge._backend_factories:
        raise Failed(f"{cuda_package} did not register the cuda platform")
    return sorted(expected)


def backend(platform: str) -> str:
    import jax
    import numpy as np

    x = np.linspace(-2, 2, 64, dtype=np.float32)
    result = jax.jit(lambda x: jax.numpy.tanh(x) * 3 + x)(x)
    (device,) = result.devices()
    if device not in jax.devices(platform):
        raise Failed(f"the program ran on {device}, not on {platform}")
    _require_close("jit", result, np.tanh(x) * 3 + x)
    return str(device.device_kind)


def kernel(distribution: str) -> None:
    if not _has_our_kernel(distribution):
        raise Skipped(f"jaxwright did not build this {distribution}, so it has no such kernel")
    import jax
    import numpy as np

    # Not a multiple of any block size.
    x = np.arange(3 * 337, dtype=np.float32).reshape(3, 337)
    y = np.cos(x)
    _require_close("jaxwright_axpy", jax.jit(_axpy)(x, y), 2.5 * x + y)


def cached_program() -> dict[str, Any]:
    import jax
    import numpy as np

    events: collections.Counter[str] = collections.Counter()
    jax.monitoring.register_event_listener(lambda name, **_: events.update([name]))
    result = jax.jit(lambda x: jax.numpy.sin(x) * 2 + 1)(np.arange(8, dtype=np.float32))
    return {
        "result": np.asarray(result).tobytes().hex(),
        "hits": events["/jax/compilation_cache/cache_hits"],
        "misses": events["/jax/compilation_cache/cache_misses"],
    }


def compile_for_gpu(kernels_distribution: str) -> bool:
    """Returns whether the program called our kernel. XLA refuses a target that it lacks."""
    import jax
    from jax.experimental import topologies

    with_kernel = _has_our_kernel(kernels_distribution)

    def program(x: Any) -> Any:
        y = jax.numpy.sin(x)  # Needs libdevice.
        return _axpy(x, y) if with_kernel else y

    topology = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1")
    sharding = jax.sharding.SingleDeviceSharding(topology.devices[0])
    argument = jax.ShapeDtypeStruct((1024,), "float32", sharding=sharding)
    executable = jax.jit(program).lower(argument).compile().runtime_executable()
    if b"\x7fELF" not in executable.serialize():
        raise Failed("the compiled program holds no GPU code")
    return with_kernel


def _axpy(x: Any, y: Any) -> Any:
    import jax
    import numpy as np

    call = jax.ffi.ffi_call("jaxwright_axpy", jax.ShapeDtypeStruct(x.shape, x.dtype))
    return call(x, y, alpha=np.float32(2.5))


def _require_close(what: str, result: Any, expected: Any) -> None:
    import numpy as np

    if not np.allclose(result, expected, rtol=1e-5, atol=1e-5):
        raise Failed(f"{what} differs from NumPy by up to {np.abs(result - expected).max()}")


def _provenance(distribution: metadata.Distribution) -> dict[str, Any]:
    return dict(json.loads(distribution.read_text("jaxwright.json") or "{}"))


def _has_our_kernel(name: str) -> bool:
    return any(_provenance(found).get("compiled") for found in metadata.distributions(name=name))


def _explain(error: Exception) -> str:
    """JAX only logs a plugin's failure, which is then the likely cause of this one."""
    text = str(error) if isinstance(error, Failed) else f"{type(error).__name__}: {error}"
    causes = [
        f"{name} did not start: {module.failure}"
        for name, module in list(sys.modules.items())
        if name.startswith("jax_plugins.") and getattr(module, "failure", None)
    ]
    return "\n".join([*causes, *text.splitlines()[:5]])


def main(answer_file: str, function: str, *arguments: str) -> None:
    try:
        answer = {"value": globals()[function](*arguments)}
    except Skipped as reason:
        answer = {"skip": str(reason)}
    except Exception as error:
        traceback.print_exc()
        answer = {"error": _explain(error)}
    Path(answer_file).write_text(json.dumps(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
