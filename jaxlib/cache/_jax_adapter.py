"""Hooks our key and store into JAX's private modules."""

import contextlib
import functools
import inspect
import logging
import os
import re
import time
from collections.abc import Callable
from typing import Any

from jax._src import cache_key, compilation_cache, compiler, config, distributed
from jax._src import path as jax_path

from ._jax_key import our_key, sparing_unused_keys, warning_instead
from ._session import Attempt, Cache, attempts

logger = logging.getLogger(__name__)

_KEY_ARGUMENTS = ("module", "devices", "compile_options", "backend", "compression_algorithm")

#: What we replace or call, and the parameters that each must start with.
_SEAMS = (
    (cache_key, "get", _KEY_ARGUMENTS),
    (cache_key, "_hash_computation", ("hash_obj", "module")),
    (cache_key, "_hash_accelerator_config", ("hash_obj", "accelerators")),
    (cache_key, "custom_hook", ()),
    (cache_key, "get_flag_prefixes", ()),
    (compilation_cache, "get_file_cache", ("path",)),
    (compilation_cache, "get_executable_and_time", ("cache_key",)),
    (compiler, "_get_cache_key", ()),
    (compiler, "_cache_write", ("cache_key", "compile_time_secs")),
)
_SETTINGS = (
    "compilation_cache_dir",
    "compilation_cache_max_size",
    "explain_cache_misses",
    "persistent_cache_min_compile_time_secs",
    "persistent_cache_min_entry_size_bytes",
)
#: Older releases have no such setting.
_CAN_CHECK = hasattr(config, "compilation_cache_check_contents")


def install() -> None:
    """Puts our key and store in place of JAX's: all of it, or LookupError and none of it."""
    checking = (compilation_cache, "VerificationCache", ("base_cache",))
    for module, name, expected in (*_SEAMS, checking) if _CAN_CHECK else _SEAMS:
        function = getattr(module, name, None)
        if not callable(function) or _parameters(function)[: len(expected)] != expected:
            raise LookupError(f"{module.__name__}.{name} has changed")
    if len(_parameters(cache_key.get)) != len(_KEY_ARGUMENTS) + 1:
        raise LookupError("jax._src.cache_key.get has changed")
    for name in _SETTINGS:
        if not hasattr(config, name):
            raise LookupError(f"jax_{name} has gone")

    cache_key.get = our_key(cache_key.get, is_jax_own=_is_jax_own(cache_key.get))
    compiler._get_cache_key = sparing_unused_keys(compiler._get_cache_key)
    compiler._cache_write = _noting_misses(compiler._cache_write)
    read = compilation_cache.get_executable_and_time
    compilation_cache.get_executable_and_time = _noting_hits(read)
    if _is_jax_own(compilation_cache.get_file_cache):  # Or the user has brought a store.
        compilation_cache.get_file_cache = _open_cache
        compiler._get_cache_key = _placing_xla_caches(compiler._get_cache_key)


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def _is_jax_own(function: Any) -> bool:
    return function.__module__.startswith("jax.") and not hasattr(function, "__wrapped__")


def _open_cache(path: str) -> tuple[Any, str]:
    cache = Cache(os.fspath(path), config.compilation_cache_max_size.value, _bucket_path)
    # A thousand ranks would queue to append to one file. Rank 1 speaks for all that do not write.
    if distributed.global_state.process_id > 1:
        cache.journal = None
    if _CAN_CHECK and config.compilation_cache_check_contents.value:
        return compilation_cache.VerificationCache(cache), path
    return cache, path


def _placing_xla_caches(stock: Callable[..., Any]) -> Callable[..., Any]:
    """Without etils, JAX takes file:///x for a relative path, "file:/x", and tells XLA so.

    We take it for /x, and never make that other folder.
    """

    @functools.wraps(stock)
    def get_cache_key(*args: Any, **kwargs: Any) -> Any:
        if args and str(config.compilation_cache_dir.value).startswith("file:///"):
            with contextlib.suppress(AttributeError):
                debug = args[0].executable_build_options.debug_options
                for name in ("xla_gpu_kernel_cache_file", "xla_gpu_per_fusion_autotune_cache_dir"):
                    setattr(debug, name, re.sub("^file:/+", "/", getattr(debug, name)))
        return stock(*args, **kwargs)

    return get_cache_key


def _bucket_path(url: str) -> Any:
    if not jax_path.epath_installed:
        raise RuntimeError("a cache in a bucket needs the package etils[epath]")
    return jax_path.Path(url)


def _noting_hits(stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def get_executable_and_time(cache_key: str, *args: Any, **kwargs: Any) -> Any:
        # Not time.monotonic, which tests replace with a few values to fake a compile time.
        attempt, started = attempts.of(cache_key), time.perf_counter()
        with attempt.loading():
            result = stock(cache_key, *args, **kwargs)
        if result[0] is not None:
            with warning_instead("could not note a hit"):
                attempt.note_hit(time.perf_counter() - started)
        return result

    return get_executable_and_time


def _noting_misses(stock: Callable[..., None]) -> Callable[..., None]:
    signature = inspect.signature(stock)

    @functools.wraps(stock)
    def cache_write(*args: Any, **kwargs: Any) -> None:
        arguments = signature.bind(*args, **kwargs).arguments
        attempt = attempts.of(arguments["cache_key"])
        attempt.compile_seconds = float(arguments["compile_time_secs"])
        try:
            if not attempt.key.obstacle:
                stock(*args, **kwargs)
            else:
                level = logging.WARNING if config.explain_cache_misses.value else logging.DEBUG
                message = "Not writing persistent cache entry %r because %s"
                logger.log(level, message, attempt.key.text, attempt.key.obstacle)
        finally:
            with warning_instead("could not note a miss"):
                attempt.note_miss(_why_unwritten(attempt, bool(arguments.get("host_callbacks"))))

    return cache_write


def _why_unwritten(attempt: Attempt, refused_for_callbacks: bool) -> str:
    """JAX's reasons, in the order in which it weighs them."""
    if attempt.is_written:
        return ""
    if reason := attempt.key.obstacle or attempt.write_error:
        return reason
    if distributed.global_state.process_id != 0:
        return "Only process 0 of a job writes. Give the other processes the same folder."
    if refused_for_callbacks:
        return "It has a host callback. JAX 0.11.2 and later can store such programs."
    if attempt.compile_seconds < (least := config.persistent_cache_min_compile_time_secs.value):
        setting = f"jax_persistent_cache_min_compile_time_secs ({least:g})"
        return f"It compiled in under {setting}. Lower that to store it."
    if (least := config.persistent_cache_min_entry_size_bytes.value) > 0:
        setting = f"jax_persistent_cache_min_entry_size_bytes ({least})"
        return f"It is smaller than {setting}. Lower that to store it."
    return "JAX could not serialize it, or it failed jax_compilation_cache_check_contents"
