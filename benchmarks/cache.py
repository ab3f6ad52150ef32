"""Times our compilation cache against stock JAX's, in one run.

    python benchmarks/cache.py --python PYTHON [--only start program writes kills] [--json FILE]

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
COUNTS = (1000, 3000, 100_000)


def seconds_of(action: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def key_of(index: int) -> str:
    return f"jit_f-{index:064x}"


# These run under JAX, each in a process of its own.


def stock_writes(folder: str, entries: str) -> list[float]:
    """Seconds for each of a few writes to a full cache."""
    from jax._src.lru_cache import LRUCache

    count = int(entries)
    cache = LRUCache(folder, max_size=count * len(PAYLOAD))
    for index in range(count):  # By hand: through JAX, this would take minutes.
        Path(folder, f"{key_of(index)}-cache").write_bytes(PAYLOAD)
        Path(folder, f"{key_of(index)}-atime").write_bytes(index.to_bytes(8, "little"))
    return [seconds_of(cache.put, key_of(count + index), PAYLOAD) for index in range(20)]


def our_writes(folder: str) -> dict[int, list[float]]:
    """Seconds for each write to full caches, which take turns so as to share the machine's moods.

    There are enough writes to replace all of the largest, so its survey counts in full.
    """
    import jax

    jax.devices()
    open_cache, caches = jax._src.compilation_cache.get_file_cache, {}
    for count in COUNTS:
        jax.config.update("jax_compilation_cache_max_size", -1)
        cache = open_cache(f"{folder}/{count}")[0]
        for index in range(count):
            cache.put(key_of(index), PAYLOAD)
        size = sum(path.stat().st_size for path in Path(folder, str(count)).rglob("*.entry"))
        jax.config.update("jax_compilation_cache_max_size", size)
        caches[count] = open_cache(f"{folder}/{count}")[0]
    seconds: dict[int, list[float]] = {count: [] for count in COUNTS}
    for index in range(max(COUNTS)):
        for count in COUNTS if index % 10 == 0 else [max(COUNTS)]:
            seconds[count].append(seconds_of(caches[count].put, key_of(count + index), PAYLOAD))
    return seconds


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
    stock = statistics.mean(bench.under_jax("stock", stock_writes, bench.scratch / "full", 3000))
    writes = bench.under_jax("ours", our_writes, bench.scratch / "capped")
    mean = {int(count): statistics.mean(seconds) for count, seconds in writes.items()}
    return {
        "capped write at 3,000 entries, stock (ms)": stock * 1e3,
        **{f"capped write at {n:,} entries, ours (ms)": s * 1e3 for n, s in mean.items()},
        "capped write at 3,000 entries, times faster": stock / mean[3000],
        "capped write, 100,000 entries over 1,000": mean[100_000] / mean[1000],
        "slowest capped write at 100,000 entries (ms)": max(writes["100000"]) * 1e3,
    }


def kill_figures(bench: Bench) -> dict[str, float]:
    command = [sys.executable, REPOSITORY / "tests/cache_stress.py", bench.scratch / "kills", "200"]
    result = json.loads(subprocess.check_output(list(map(str, command))))
    return {f"200 kills, {name.replace('_', ' ')}": value for name, value in result.items()}


GROUPS = {
    "start": start_figures,
    "program": program_figures,
    "writes": write_figures,
    "kills": kill_figures,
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
