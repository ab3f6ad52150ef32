"""Computations on the default device, each compared with NumPy. Each returns what it saw."""

import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import Failed, Skipped, axpy, plugins, require_close

_X = np.linspace(-2, 2, 64, dtype=np.float32)


def start(platform: str) -> None:
    """JAX passes over a platform that it cannot start, so every process asks this first."""

    def require_default() -> None:
        default = jax.devices()[0]
        if default.client is not jax.devices(platform)[0].client:
            raise Failed(f"JAX chose {default}, which is not a {platform} device.")

    plugins.explaining(require_default)


def backend() -> str:
    platform = jax.config.jax_platforms.partition(",")[0]
    return f"The {platform} backend started on {jax.devices()[0].device_kind}, and {jit()}"


def jit() -> str:
    # On a GPU, sin and tanh need libdevice.
    result = jax.jit(lambda x: jnp.tanh(x) * 3 + jnp.sin(x))(_X)
    if result.devices() != {jax.devices()[0]}:
        raise Failed(f"The program ran on {result.devices()}, not on {jax.devices()[0]}.")
    require_close("jit", result, np.tanh(_X) * 3 + np.sin(_X))
    return "jit agrees with NumPy."


def linalg() -> str:
    root = np.cos(np.arange(64, dtype=np.float32)).reshape(8, 8)
    a, b = root @ root.T + 8 * np.eye(8, dtype=np.float32), _X[:8]

    def program(xp: Any, a: Any, b: Any) -> dict[str, Any]:
        return {
            "a matrix product": a @ a,
            "solve": xp.linalg.solve(a, b),
            "cholesky": xp.linalg.cholesky(a),
            "eigvalsh": xp.linalg.eigvalsh(a),
            "svd": xp.linalg.svd(a, compute_uv=False),
        }

    with jax.default_matmul_precision("highest"):  # A GPU would round to TF32.
        results = jax.jit(lambda a, b: program(jnp, a, b))(a, b)
    for name, expected in program(np, a, b).items():
        require_close(name, results[name], expected, 1e-3)
    return "A matrix product, solve, cholesky, eigvalsh and svd agree with NumPy."


def solve() -> None:
    """The quickest proof that the LAPACK or cuSOLVER kernels are there."""
    a = np.diag(_X[:4]) + 1
    require_close("solve", jnp.linalg.solve(a, _X[:4]), np.linalg.solve(a, _X[:4]), 1e-3)


def fft() -> str:
    require_close("the FFT", jax.jit(jnp.fft.fft)(_X), np.fft.fft(_X), 1e-3)
    return "An FFT agrees with NumPy."


def random() -> str:
    def program(seed: Any) -> Any:
        key = jax.random.key(seed, impl="threefry2x32")
        return jax.random.key_data(jax.random.fold_in(key, 0)), jax.random.uniform(key, (10_000,))

    block, sample = map(np.asarray, jax.jit(program)(0))
    if block.tolist() != [0x6B200159, 0x99BA4EFE]:  # Threefry-2x32 of all zeros.
        raise Failed(f"Threefry gives {block.tolist()}, not its known answer.")
    deciles = np.linspace(0, 1, 11)
    require_close("a uniform sample's deciles", np.quantile(sample, deciles), deciles, 0.02)
    return "Threefry gives its known answer, and a uniform sample is uniform."


def kernel() -> str:
    x = np.arange(3 * 337, dtype=np.float32).reshape(3, 337)  # No multiple of any block size.
    y = np.cos(x)
    require_close("jaxwright_axpy", jax.jit(axpy)(x, y), 2.5 * x + y)
    return "jaxwright_axpy agrees with NumPy."


def callback() -> str:
    seen: list[Any] = []

    def program(x: Any) -> Any:
        jax.debug.callback(seen.append, x)
        return jax.pure_callback(np.cumsum, jax.ShapeDtypeStruct(x.shape, x.dtype), x * 2) + 1

    require_close("a host callback's result", jax.jit(program)(_X), np.cumsum(_X * 2) + 1)
    jax.effects_barrier()
    require_close("what a debug callback saw", seen, [_X])
    return "Host callbacks run, and their results come back."


def sharded(x: Any) -> Any:
    """`x`, split over all devices along its first axis."""
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("devices",))
    return jax.device_put(
        x, jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("devices"))
    )


def devices() -> str:
    count = jax.device_count()
    if count < 2:
        raise Skipped("There is only one device.")
    x = np.arange(count * 4, dtype=np.float32).reshape(count, 4)
    total = jax.pmap(lambda row: jax.lax.psum(row, "i"), "i")(x)
    require_close("a sum over devices", total, np.tile(x.sum(0), (count, 1)))
    result = jax.jit(lambda x: x - x.mean())(sharded(x))
    if len(result.devices()) != count:
        raise Failed(f"A sharded result is on {len(result.devices())} of {count} devices.")
    require_close("a sharded program", result, x - x.mean())
    return f"pmap and a sharded jit agree with NumPy over {count} devices."


def profiler() -> str:
    folder = tempfile.mkdtemp(dir=".")
    with jax.profiler.trace(folder), jax.profiler.TraceAnnotation("jaxwright_marker"):
        jax.jit(jnp.cos)(_X).block_until_ready()
    traces = list(Path(folder).rglob("*.xplane.pb"))
    if not any(b"jaxwright_marker" in trace.read_bytes() for trace in traces):
        raise Failed("the trace lacks our annotation" if traces else "the profiler wrote no trace")
    return "The profiler wrote a trace that holds our annotation."


def export() -> str:
    """Returns the file that it wrote."""
    file = Path("exported").absolute()
    try:
        exported = _export().export(jax.jit(lambda x: jnp.sin(x) * x.sum()))(_X + 1)
        file.write_bytes(exported.serialize())
    except ImportError as error:
        if "flatbuffers" not in str(error) and error.name != "absl":
            raise
        lack = "absl-py" if error.name == "absl" else "flatbuffers"
        raise Skipped(f"jax.export needs {lack} to serialize, and it is not installed.") from None
    return str(file)


def run_exported(file: str) -> str:
    result = _export().deserialize(bytearray(Path(file).read_bytes())).call(_X + 1)
    require_close("the exported program", result, np.sin(_X + 1) * (_X + 1).sum(), 1e-4)
    return "A program serialized by jax.export runs in another process, and agrees with NumPy."


def _export() -> Any:
    from jax import export

    return export
