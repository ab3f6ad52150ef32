"""All that this package knows of JAX's private modules."""

import contextlib
import contextvars
import functools
import hashlib
import inspect
import logging
import os
import platform
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax._src import cache_key, compilation_cache, compiler, config, distributed, lib, xla_bridge
from jax._src import path as jax_path
from jax._src.lib import xla_client
from jax._src.lib.mlir import ir

from ._cuda import toolkit_digests
from ._flags import flags_part
from ._key import Key, make_key
from ._libraries import jaxlib_digests, plugin_digests
from ._options import options_part
from ._session import Attempt, Cache, attempts
from ._xla_options import TESTED_RELEASES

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
    (compilation_cache, "VerificationCache", ("base_cache",)),
    (compiler, "_get_cache_key", ()),
    (compiler, "_cache_write", ("cache_key", "compile_time_secs")),
)
_SETTINGS = (
    "compilation_cache_check_contents",
    "compilation_cache_dir",
    "compilation_cache_max_size",
    "persistent_cache_min_compile_time_secs",
    "persistent_cache_min_entry_size_bytes",
)

_key_is_unused = contextvars.ContextVar("key_is_unused", default=False)


def install() -> None:
    """Puts our key and store in place of JAX's: all of it, or LookupError and none of it."""
    for module, name, expected in _SEAMS:
        function = getattr(module, name, None)
        if not callable(function) or _parameters(function)[: len(expected)] != expected:
            raise LookupError(f"{module.__name__}.{name} has changed")
    if len(_parameters(cache_key.get)) != len(_KEY_ARGUMENTS) + 1:
        raise LookupError("jax._src.cache_key.get has changed")
    for name in _SETTINGS:
        if not hasattr(config, name):
            raise LookupError(f"jax_{name} has gone")

    cache_key.get = _our_key(cache_key.get)
    compiler._get_cache_key = _sparing_unused_keys(compiler._get_cache_key)
    compiler._cache_write = _noting_misses(compiler._cache_write)
    read = compilation_cache.get_executable_and_time
    compilation_cache.get_executable_and_time = _noting_hits(read)
    if _is_jax_own(compilation_cache.get_file_cache):  # Or the user has brought a store.
        compilation_cache.get_file_cache = _open_cache


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def _is_jax_own(function: Any) -> bool:
    return function.__module__.startswith("jax.") and not hasattr(function, "__wrapped__")


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)


# The key.


def _our_key(stock_get: Callable[..., str]) -> Callable[..., str]:
    signature = inspect.signature(stock_get)
    is_known = _is_jax_own(stock_get) and _is_tested_installation()

    @functools.wraps(stock_get)
    def get(*args: Any, **kwargs: Any) -> str:
        if _key_is_unused.get():
            return stock_get(*args, **kwargs)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        is_tested = is_known and _is_tested_backend(bound.arguments["backend"])
        stock_key = None if is_tested else stock_get(*args, **kwargs)
        try:
            key = _compute_key(*bound.args, stock_key=stock_key)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # If the fault is the caller's, or their hook's, this raises as it always did.
            key = Key(stock_get(*args, **kwargs), {})
            _warn_once(f"jaxlib.cache cannot follow this JAX, and uses JAX's own key: {error}")
        attempts.begin(key)
        return key.text

    return get


def _sparing_unused_keys(stock: Callable[..., Any]) -> Callable[..., Any]:
    """JAX makes keys even with no cache. Hashing the libraries for those would be a waste."""

    @functools.wraps(stock)
    def get_cache_key(*args: Any, **kwargs: Any) -> Any:
        has_use = (
            config.compilation_cache_dir.value
            or getattr(compilation_cache, "_cache", True) is not None
            or distributed.global_state.client is not None  # Ranks meet at their keys.
        )
        token = _key_is_unused.set(not has_use)
        try:
            return stock(*args, **kwargs)
        finally:
            _key_is_unused.reset(token)

    return get_cache_key


def _is_tested_installation() -> bool:
    releases = (version.partition("+")[0] for version in (jax.__version__, lib.version_str))
    is_tested_system = (sys.platform, platform.machine()) == ("linux", "x86_64")
    return is_tested_system and all(release in TESTED_RELEASES for release in releases)


def _is_tested_backend(backend: Any) -> bool:
    return backend.platform == "cpu" or _is_cuda(backend)


def _is_cuda(backend: Any) -> bool:
    return backend.platform in ("gpu", "cuda") and "cuda" in backend.platform_version.lower()


def _compute_key(
    module: Any,
    devices: Any,
    options: Any,
    backend: Any,
    compression: str,
    ignore_callbacks: Any,
    *,
    stock_key: str | None,
) -> Key:
    computation, obstacle = _computation_part(module, ignore_callbacks)
    # As in JAX: one GPU's program serves for its like, in this process or in another rank.
    any_devices = backend.platform == "gpu"
    ignored_flags = cache_key.xla_flags_to_exclude_from_cache_key
    # JAX says "zlib" when it uses the zstd of Python 3.14.
    has_zstd = getattr(compilation_cache, "zstd", None) is not None
    parts = {
        "computation": computation,
        "backend": _backend_part(backend, devices, options),
        "flags": flags_part(os.environ, sys.argv, cache_key.get_flag_prefixes(), ignored_flags),
        "compression": {"algorithm": f"{compression} (zstd)" if has_zstd else compression},
        "custom hook": {"digest": _digest_of(cache_key.custom_hook())},
    }
    try:
        serialized = options.SerializeAsString()
        parts["compile options"] = options_part(serialized, any_devices=any_devices)
        parts["libraries"] = _libraries_part(backend)
    except OSError as error:
        # There is still a key, and the same in each rank, since ranks may wait for each other's.
        obstacle = str(error)
        _warn_once(f"The compilation cache is skipped: {error}")
    if stock_key is not None:
        parts["JAX's key"] = {"digest": stock_key.rpartition("-")[2], "jax": jax.__version__}
    return make_key(ir.StringAttr(module.operation.attributes["sym_name"]).value, parts, obstacle)


class _ComputationHash:
    """Takes the program's bytes from JAX's helper."""

    def __init__(self) -> None:
        self.sha256 = hashlib.sha256()
        self.may_partition_itself = False

    def update(self, data: bytes) -> None:
        self.sha256.update(data)
        self.may_partition_itself |= b"CustomSPMDPartitioning" in data


def _computation_part(module: Any, ignore_callbacks: Any) -> tuple[dict[str, str], str]:
    computation = _ComputationHash()
    cache_key._hash_computation(computation, module, ignore_callbacks)
    part = {"program": computation.sha256.hexdigest()}
    for operation in module.operation.regions[0].blocks[0]:
        attributes = operation.attributes
        if "function_type" in attributes and str(attributes["sym_name"]) == '"main"':
            part["signature"] = str(attributes["function_type"])
            break
    # A bool since JAX 0.11, and before that an enum whose "NO" is not false.
    keeps_addresses = not ignore_callbacks or getattr(ignore_callbacks, "name", "") == "NO"
    if keeps_addresses and computation.may_partition_itself and _partitions_itself(module):
        # Another process has its rule at another address, or another rule at the same one.
        return part, (
            "it uses custom_partitioning, whose rule is known only by its address "
            "(see jax_remove_custom_partitioning_ptr_from_cache_key)"
        )
    return part, ""


def _partitions_itself(module: Any) -> bool:
    targets = set()

    def visit(operation: Any) -> Any:
        if "call_target_name" in operation.attributes:
            targets.add(str(operation.attributes["call_target_name"]))
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return '"CustomSPMDPartitioning"' in targets


def _backend_part(backend: Any, devices: Any, options: Any) -> dict[str, str]:
    part = {
        "platform": backend.platform,
        "version": backend.platform_version,
        "devices": f"{devices.size} x {', '.join(sorted({d.device_kind for d in devices.flat}))}",
    }
    if backend.platform == "cpu" and 0 < backend.local_device_count() < backend.device_count():
        # A CPU's topology names its own rank, so that JAX's ranks never share a key.
        part |= _lone_cpu_topology() | {"devices in the job": str(backend.device_count())}
    else:
        part |= _topology(devices)
    if _is_cuda(backend):
        data_dir = options.executable_build_options.debug_options.xla_gpu_cuda_data_dir
        data_dir = dict(options.env_option_overrides).get("xla_gpu_cuda_data_dir", data_dir)
        part |= toolkit_digests(data_dir) | _cuda_library_versions()
    return part


def _topology(devices: Any) -> dict[str, str]:
    """For the CPU, this covers its model and its features as LLVM sees them."""
    digest = hashlib.sha256()
    cache_key._hash_accelerator_config(digest, devices)
    items = {"topology": digest.hexdigest()}
    if devices.flat[0].platform == "cpu":
        # Spelt out for `explain`. JAX 0.10 gives no more than the fingerprint.
        with contextlib.suppress(AttributeError, RuntimeError):
            topology = xla_client.get_topology_for_devices([devices.flat[0]]).serialize()
            features = (word[1:] for word in topology.split(b",") if word.startswith(b"+"))
            items["CPU features"] = " ".join(w.decode() for w in features if w.isascii())
    return items


@functools.cache
def _lone_cpu_topology() -> dict[str, str]:
    client = xla_client.make_cpu_client(num_devices=1)
    return _topology(np.array(client.devices()))


@functools.cache
def _cuda_library_versions() -> dict[str, str]:
    """Asked of the libraries that the plugin loads. Executables name their algorithms by number."""
    versions = {}
    for name in ("cuDNN", "cuBLAS"):
        try:
            versions[name] = str(getattr(lib.cuda_versions, f"{name.lower()}_get_version")())
        except Exception:  # Of no one type, if the library is missing.
            versions[name] = "none"
    return versions


def _libraries_part(backend: Any) -> dict[str, str]:
    # A plugin may call its platform "cpu" too. Only the name that it registered tells them apart.
    name = next((name for name, known in xla_bridge._backends.items() if known is backend), "")
    if name == "cpu" and getattr(xla_bridge._backend_factories.get(name), "c_api", None) is None:
        return jaxlib_digests()
    plugins = _plugin_digests(backend.platform, tuple(xla_bridge._backend_factories))
    which = {"plugin in use": name} if name and backend.platform == "cpu" else {}
    return jaxlib_digests() | plugins | which


@functools.cache
def _plugin_digests(platform: str, registered: tuple[str, ...]) -> dict[str, str]:
    """`registered` makes this look again when a plugin is added."""
    return plugin_digests(platform)


def _digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


# The store.


def _open_cache(path: str) -> tuple[Any, str]:
    cache = Cache(os.fspath(path), config.compilation_cache_max_size.value, _bucket_path)
    # A thousand ranks would queue to append to one file. Rank 1 speaks for all that do not write.
    if distributed.global_state.process_id > 1:
        cache.journal = None
    if config.compilation_cache_check_contents.value:
        return compilation_cache.VerificationCache(cache), path
    return cache, path


def _bucket_path(url: str) -> Any:
    if not jax_path.epath_installed:
        raise RuntimeError("a cache in a bucket needs the package etils[epath]")
    return jax_path.Path(url)


def _noting_hits(stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def get_executable_and_time(cache_key: str, *args: Any, **kwargs: Any) -> Any:
        attempt, started = attempts.of(cache_key), time.monotonic()
        with attempt.loading():
            result = stock(cache_key, *args, **kwargs)
        if result[0] is not None:
            attempt.note_hit(time.monotonic() - started)
        return result

    return get_executable_and_time


def _noting_misses(stock: Callable[..., None]) -> Callable[..., None]:
    signature = inspect.signature(stock)

    @functools.wraps(stock)
    def cache_write(*args: Any, **kwargs: Any) -> None:
        arguments = signature.bind(*args, **kwargs).arguments
        attempt = attempts.of(arguments["cache_key"])
        attempt.compile_seconds = arguments["compile_time_secs"]
        try:
            if not attempt.key.obstacle:
                stock(*args, **kwargs)
        finally:
            attempt.note_miss(_why_unwritten(attempt, bool(arguments.get("host_callbacks"))))

    return cache_write


def _why_unwritten(attempt: Attempt, refused_for_callbacks: bool) -> str:
    """JAX's reasons, in the order in which it weighs them."""
    if attempt.is_written:
        return ""
    if reason := attempt.key.obstacle or attempt.write_error:
        return reason
    if distributed.global_state.process_id != 0:
        return "only process 0 of a job writes"
    if refused_for_callbacks:
        return "it has a host callback, and this JAX does not store those"
    if attempt.compile_seconds < (least := config.persistent_cache_min_compile_time_secs.value):
        return f"it compiled in under jax_persistent_cache_min_compile_time_secs ({least:g})"
    if (least := config.persistent_cache_min_entry_size_bytes.value) > 0:
        return f"it is smaller than jax_persistent_cache_min_entry_size_bytes ({least})"
    return "JAX could not serialize it, or it failed jax_compilation_cache_check_contents"
