"""Compiles small programs, and reports what JAX's own events say of the persistent cache."""

import collections
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import require_close, runtime

_events: collections.Counter[str] = collections.Counter()
jax.monitoring.register_event_listener(lambda name, **_: _events.update([name]))

_X = np.arange(8, dtype=np.float32)


def watch(action: Callable[[], Any]) -> tuple[Any, dict[str, Any]]:
    """JAX counts a miss when it writes an entry."""
    _events.clear()
    result = action()
    names = {"asked": "compile_requests_use_cache", "hits": "cache_hits", "writes": "cache_misses"}
    return result, {key: _events[f"/jax/compilation_cache/{name}"] for key, name in names.items()}


def _outcome(program: Callable[[Any], Any], x: Any, expected: Any) -> dict[str, Any]:
    result, counts = watch(lambda: program(x))
    require_close("the program", result, expected)
    return {**counts, "result": np.asarray(result).tobytes().hex()}


def jit() -> dict[str, Any]:
    return _outcome(jax.jit(lambda x: jnp.sin(x) * 2 + 1), _X, np.sin(_X) * 2 + 1)


def pmap() -> dict[str, Any]:
    x = np.tile(_X, (jax.device_count(), 1))
    return _outcome(jax.pmap(lambda row: jax.lax.psum(row, "i"), "i"), x, x * len(x))


def sharded() -> dict[str, Any]:
    x = np.tile(_X, (jax.device_count(), 1))
    return _outcome(jax.jit(lambda x: x - x.mean()), runtime.sharded(x), x - x.mean())


def at_line(line: int) -> dict[str, Any]:
    names: dict[str, Any] = {}
    exec(compile("\n" * line + "def moved(x): return x * 3 + 5", "moved.py", "exec"), names)
    return _outcome(jax.jit(names["moved"]), _X, _X * 3 + 5)


def of_length(length: int) -> dict[str, Any]:
    x = np.arange(length, dtype=np.float32)
    return _outcome(jax.jit(lambda x: x * 7), x, x * 7)


def with_threshold(seconds: float) -> dict[str, Any]:
    jax.config.update("jax_persistent_cache_min_compile_time_secs", seconds)
    try:
        return _outcome(jax.jit(lambda x: x - 11), _X, _X - 11)
    finally:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def configured_late() -> dict[str, Any]:
    """As in a program whose imports compile something before it names its cache."""
    jax.jit(lambda x: x + 13)(_X)
    jax.config.update("jax_compilation_cache_dir", os.environ["JAXWRIGHT_LATE_CACHE"])
    return jit()
