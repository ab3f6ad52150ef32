"""Times our compilation cache against stock JAX's, in one run.

    python benchmarks/cache.py --python PYTHON [--only GROUP...] [--json FILE]

PYTHON is that of an environment with stock jax, and with filelock, which JAX's size cap needs.
It is left as it is. Run this file with the tool environment's Python.
"""

import argparse
import importlib
import json
import operator
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
PAYLOAD = os.urandom(2000)


def seconds_of(action: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def key_of(index: int) -> str:
    return f"jit_f-{index:064x}"


# These run under JAX, each in a process of its own.


def full_cache(folder: str, count: int) -> Any:
    """Ours, with a cap that its entries just fill."""
    import jax

    jax.devices()
    open_cache = jax._src.compilation_cache.get_file_cache
    jax.config.update("jax_compilation_cache_max_size", 2**60)
    cache = open_cache(folder)[0]
    for index in range(count):
        cache.put(key_of(index), PAYLOAD)
    size = sum(path.stat().st_size for path in Path(folder).glob("*-cache"))
    jax.config.update("jax_compilation_cache_max_size", size)
    return open_cache(folder)[0]


def writes_in_turn(caches: list[Any], every: list[int], steps: int) -> list[list[float]]:
    """Seconds for each write. The caches take turns, so as to share the machine's moods."""
    seconds: list[list[float]] = [[] for _ in caches]
    for index in range(steps):
        for cache, period, taken in zip(caches, every, seconds, strict=True):
            if index % period == 0:
                taken.append(seconds_of(cache.put, key_of(10**6 + index), PAYLOAD))
    return seconds


def capped_writes(folder: str) -> list[list[float]]:
    """Stock JAX's and ours, at 3,000 entries. Ours turns over three times, so its surveys count."""
    from jax._src.lru_cache import LRUCache

    stock = LRUCache(f"{folder}/stock", max_size=3000 * len(PAYLOAD))
    for index in range(3000):  # By hand: through JAX, this would take minutes.
        Path(stock.path, f"{key_of(index)}-cache").write_bytes(PAYLOAD)
        Path(stock.path, f"{key_of(index)}-atime").write_bytes(index.to_bytes(8, "little"))
    return writes_in_turn([stock, full_cache(f"{folder}/ours", 3000)], [100, 1], 9001)


def growing_writes(folder: str) -> list[list[float]]:
    """Ours at 1,000 entries and at 100,000, until all of the larger has been replaced."""
    caches = [full_cache(f"{folder}/{count}", count) for count in (1000, 100_000)]
    return writes_in_turn(caches, [10, 1], 100_001)


def entries_of_one_name(folder: str, count: str) -> None:
    """Copies of a real entry, each as if for another shape, and then 20 misses."""
    import jax
    import numpy as np

    def compile_for(size: int) -> None:
        jax.jit(lambda x: x * 2).lower(np.ones(size)).compile()

    jax.config.update("jax_compilation_cache_dir", folder)
    compile_for(1)
    store = importlib.import_module("jax_cache._folder_store").FolderStore(Path(folder))
    real = store.read(next(Path(folder).iterdir()).name.removesuffix("-cache"))
    for index in range(int(count) - 1):
        computation = {"program": f"{index:010x}", "signature": f"tensor<{index}x2xf32>"}
        description = real.label.description | {"computation": computation}
        key = f"{real.label.key[:-64]}{index:064x}"
        store.write(real._replace(label=real.label._replace(key=key, description=description)))
    for size in range(2, 22):
        compile_for(size)


def large_program() -> dict[str, float]:
    """One training step of a transformer of 12 layers. The best of several tries of each stage."""
    import jax
    import jax.numpy as jnp
    import numpy as np
    from jax._src import compilation_cache, compiler

    def loss(layers: Any, x: Any) -> Any:
        for attention, up, down in layers:
            h = jax.nn.standardize(x)
            q, k, v = jnp.unstack((h @ attention).reshape(2, 32, 3, 4, 16), axis=2)
            x += jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
            x += jax.nn.gelu(jax.nn.standardize(x) @ up) @ down
        return jnp.mean(x**2)

    def step(layers: Any, x: Any) -> Any:
        return jax.tree.map(lambda w, g: w - 0.01 * g, layers, jax.grad(loss)(layers, x))

    best: dict[str, float] = {}

    def time_calls(name: str, module: Any, attribute: str) -> None:
        function = getattr(module, attribute)

        def timed(*args: Any, **kwargs: Any) -> Any:
            started = time.perf_counter()
            result = function(*args, **kwargs)
            seconds = time.perf_counter() - started
            if result != (None, None):  # A miss.
                best[name] = min(best.get(name, seconds), seconds)
            return result

        setattr(module, attribute, timed)

    jax.devices()
    time_calls("key", compilation_cache, "get_cache_key")
    time_calls("hit", compiler, "_cache_read")
    layer = [np.ones(shape, "float32") for shape in ((64, 192), (64, 256), (256, 64))]
    for _ in range(4):
        jax.clear_caches()
        jax.jit(step).lower([layer] * 12, np.ones((2, 32, 64), "float32")).compile()
    return best


def start_up() -> float:
    """From the end of `import jax`, which we take no part in, to the first program's result."""
    import jax
    import numpy as np

    return seconds_of(lambda: jax.jit(lambda x: x * 2)(np.ones(3)).block_until_ready())


# These run in the tool environment.


class Bench:
    def __init__(self, python: Path, scratch: Path) -> None:
        sys.path[:0] = [str(REPOSITORY / "src"), str(REPOSITORY / "tests")]
        self.site = importlib.import_module("cache_package").lay_out(scratch / "site")
        self.python, self.scratch = python, scratch

    def under_jax(self, side: str, function: Callable[..., object], *arguments: object) -> Any:
        environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPYCACHEPREFIX": str(self.scratch / "bytecode"),
            "XDG_CACHE_HOME": str(self.scratch / "xdg"),
            "JAX_COMPILATION_CACHE_DIR": str(self.scratch / side),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "JAX_RAISE_PERSISTENT_CACHE_ERRORS": "true",
            **({"PYTHONPATH": str(self.site)} if side == "ours" else {}),
        }
        command = [str(self.python), __file__, "--call", function.__name__, *map(str, arguments)]
        return json.loads(subprocess.check_output(command, env=environment, cwd=self.scratch))

    def in_turn(self, function: Callable[..., object], repeats: int) -> dict[str, list[Any]]:
        runs: dict[str, list[Any]] = {"stock": [], "ours": []}
        for _ in range(repeats):
            for side, results in runs.items():
                results.append(self.under_jax(side, function))
        return runs


def start_figures(bench: Bench) -> dict[str, float]:
    bench.in_turn(start_up, 1)  # Compiles the bytecode and the program, and hashes the libraries.
    stock, ours = bench.in_turn(start_up, 41).values()
    extra = statistics.median(map(operator.sub, ours, stock))
    return {
        "start-up, stock, best (ms)": min(stock) * 1e3,
        "start-up, ours less stock, best of each (ms)": (min(ours) - min(stock)) * 1e3,
        "start-up, ours less stock, median of pairs (ms)": extra * 1e3,
    }


def program_figures(bench: Bench) -> dict[str, float]:
    best = {
        side: {stage: min(run[stage] for run in runs) for stage in ("key", "hit")}
        for side, runs in bench.in_turn(large_program, 4).items()
    }
    ratio = sum(best["ours"].values()) / sum(best["stock"].values())
    return {
        f"large program, {stage}, {side} (ms)": best[side][stage] * 1e3
        for stage in ("key", "hit")
        for side in best
    } | {"key and hit, ours over stock": ratio}


def write_figures(bench: Bench) -> dict[str, float]:
    writes = bench.under_jax("ours", capped_writes, bench.scratch / "capped")
    stock, ours = map(statistics.mean, writes)
    return {
        "capped write at 3,000 entries, stock (ms)": stock * 1e3,
        "capped write at 3,000 entries, ours (ms)": ours * 1e3,
        "capped write at 3,000 entries, times faster": stock / ours,
    }


def growth_figures(bench: Bench) -> dict[str, float]:
    few, many = bench.under_jax("ours", growing_writes, bench.scratch / "growing")
    return {
        "capped write at 100,000 entries, ours (ms)": statistics.mean(many) * 1e3,
        "capped write, 100,000 entries over 1,000": statistics.mean(many) / statistics.mean(few),
        "slowest capped write at 100,000 entries (ms)": max(many) * 1e3,
    }


def kill_figures(bench: Bench) -> dict[str, float]:
    command = [sys.executable, REPOSITORY / "tests/cache_stress.py", bench.scratch / "kills", "200"]
    environment = os.environ | {"XDG_CACHE_HOME": str(bench.scratch / "xdg")}
    result = json.loads(subprocess.check_output(list(map(str, command)), env=environment))
    return {f"200 kills, {name.replace('_', ' ')}": value for name, value in result.items()}


def explain_figures(bench: Bench) -> dict[str, float]:
    """The baseline is `verify`, which reads each entry once."""

    def cost_of(command: str, folder: Path) -> tuple[float, float]:
        environment = {"PYTHONPATH": str(bench.site), "XDG_CACHE_HOME": str(bench.scratch / "xdg")}
        arguments = [str(bench.python), "-m", "jax_cache", command, str(folder)]
        started = time.perf_counter()
        with subprocess.Popen(arguments, env=environment, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{arguments} failed")
        return time.perf_counter() - started, usage.ru_maxrss / 1e3

    few, many = bench.scratch / "few", bench.scratch / "many"
    for folder, count in (few, 1000), (many, 100_000):
        bench.under_jax("ours", entries_of_one_name, folder, count)
    seconds, megabytes = cost_of("explain", many)
    return {
        "explain, 100,000 entries of one name (s)": seconds,
        "explain, times as long as verify": seconds / cost_of("verify", many)[0],
        "explain, peak memory (MB)": megabytes,
        "explain, memory at 100,000 entries over 1,000": megabytes / cost_of("explain", few)[1],
    }


GROUPS = {
    "start": start_figures,
    "program": program_figures,
    "writes": write_figures,
    "growth": growth_figures,
    "kills": kill_figures,
    "explain": explain_figures,
}


def main() -> None:
    if sys.argv[1:2] == ["--call"]:
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", type=Path, required=True)
    parser.add_argument("--json", type=Path)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    args = parser.parse_args()
    figures: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.python.absolute(), Path(scratch))
        for group in args.only:
            figures |= GROUPS[group](bench)
    for name, value in figures.items():
        print(f"{name:52}{value:10.{2 if isinstance(value, float) else 0}f}")
    if args.json:
        args.json.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
