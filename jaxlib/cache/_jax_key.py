"""Makes our key from what JAX gives to its own, with the help of its private modules."""

import contextlib
import contextvars
import functools
import hashlib
import inspect
import logging
import os
import platform
import re
import sys
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax._src import cache_key, compilation_cache, config, distributed, lib, xla_bridge
from jax._src.lib import xla_client
from jax._src.lib.mlir import ir

from ._flags import flags_part
from ._key import Key, make_key
from ._libraries import jaxlib_digests, native_identity, plugin_digests, plugin_libraries
from ._options import cuda_options, options_part
from ._session import attempts
from ._tested import KEY_CODE

logger = logging.getLogger(__name__)

_key_is_unused = contextvars.ContextVar("key_is_unused", default=False)


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)


@contextlib.contextmanager
def warning_instead(what: str) -> Iterator[None]:
    """For work that the user's program can do without."""
    try:
        yield
    except Exception as error:
        _warn_once(f"jaxlib.cache {what}: {error!r}")


def our_key(stock_get: Callable[..., str], *, is_jax_own: bool) -> Callable[..., str]:
    signature = inspect.signature(stock_get)
    is_tested_system = (sys.platform, platform.machine()) == ("linux", "x86_64")
    may_stand_alone = is_jax_own and is_tested_system

    def key_from(args: tuple[Any, ...], jax_key: Callable[[], str]) -> Key:
        try:
            is_known = may_stand_alone and _is_tested_backend(args[3]) and _is_tested_key_code()
            return _compute_key(*args, stock_key=None if is_known else jax_key())
        except Exception as error:
            cause = error
        # If the fault is the caller's, or their hook's, this raises as it always did.
        stock_key = jax_key()
        try:
            key = _fallback_key(stock_key, args[3].platform)
        except Exception as error:
            _warn_once(f"The compilation cache is skipped, because jaxlib.cache failed: {error!r}")
            # Nothing is stored under this key, and ranks that wait for each other can meet at it.
            text = f"{stock_key.rpartition('-')[0]}-{_digest_of(stock_key)}"
            return Key(text, {}, f"jaxlib.cache could not make a key: {error!r}")
        _warn_once(f"jaxlib.cache cannot follow this JAX, and builds on JAX's key: {cause}")
        return key

    @functools.wraps(stock_get)
    def get(*args: Any, **kwargs: Any) -> str:
        if _key_is_unused.get():
            return stock_get(*args, **kwargs)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        key = key_from(bound.args, functools.partial(stock_get, *args, **kwargs))
        attempt = attempts.begin(key)
        with contextlib.suppress(TypeError):  # Weak, since a module may hold large constants.
            attempt.outline = functools.partial(_outline, weakref.ref(bound.args[0]))
        return key.text

    return get


def _outline(module: Callable[[], Any]) -> bytes:
    with warning_instead("could not keep a program's operations for `explain`"):
        from ._outline import outline_of  # A start that only reads is spared this import.

        return outline_of(alive, ir.WalkResult.ADVANCE) if (alive := module()) else b""
    return b""


def _fallback_key(stock_key: str, platform: str) -> Key:
    """JAX's key and the libraries, which can be found without JAX's private modules."""
    program, _, digest = stock_key.rpartition("-")
    parts = {"JAX's key": {"digest": digest}}
    try:
        return make_key(program, parts | {"libraries": {"all": _native_identity(platform)}})
    except OSError as error:
        return make_key(program, parts, str(error))


_native_identity = functools.cache(native_identity)


def sparing_unused_keys(stock: Callable[..., Any]) -> Callable[..., Any]:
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


@functools.cache
def _tested_release() -> str | None:
    """The release whose key code this JAX has. A version number says nothing of patches."""
    try:
        code = Path(cache_key.__file__).read_bytes()
    except (OSError, TypeError):
        return None
    return KEY_CODE.get(hashlib.sha256(code).hexdigest())


def _is_tested_key_code() -> bool:
    """A program may also replace one of JAX's helpers while it runs."""
    names = vars(cache_key)
    helpers = (value for name, value in names.items() if name.startswith("_hash_"))
    are_own = all(getattr(helper, "__globals__", None) is names for helper in helpers)
    return are_own and _tested_release() is not None


def _is_tested_backend(backend: Any) -> bool:
    return backend.platform == "cpu" or _is_cuda(backend)


def _is_cuda(backend: Any) -> bool:
    # For a described GPU, JAX 0.10 gives the device's name in place of CUDA's version.
    names_it = re.search("(?i)cuda|nvidia", backend.platform_version)
    return backend.platform in ("gpu", "cuda") and bool(names_it)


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
    # As in JAX: one device's program serves for its like, in this process or in another rank.
    is_cpu_like = _tested_release() not in ("0.10.2", "0.11.2", "0.12.1")
    any_devices = backend.platform == "gpu" or (backend.platform == "cpu" and is_cpu_like)
    ignored_flags = cache_key.xla_flags_to_exclude_from_cache_key
    # Before 0.12.2, JAX says "zlib" when it uses the zstd of Python 3.14.
    has_zstd = getattr(compilation_cache, "zstd", None) is not None
    parts = {
        "computation": computation,
        "backend": _backend_part(backend, devices),
        "flags": flags_part(os.environ, sys.argv, cache_key.get_flag_prefixes(), ignored_flags),
        "compression": {"algorithm": f"{compression} (zstd)" if has_zstd else compression},
        "custom hook": {"digest": _digest_of(cache_key.custom_hook())},
    }
    try:
        serialized = options.SerializeAsString()
        parts["compile options"] = options_part(serialized, any_devices=any_devices)
        parts["libraries"] = _libraries_part(backend)
        if _is_cuda(backend):
            parts["backend"] |= _cuda_part(backend, serialized)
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
            "(jax_remove_custom_partitioning_ptr_from_cache_key stores it all the same)"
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


def _backend_part(backend: Any, devices: Any) -> dict[str, str]:
    kinds = [device.device_kind for device in _each(devices)]
    part = {
        "platform": backend.platform,
        "version": backend.platform_version,
        "devices": f"{len(kinds)} x {', '.join(sorted(set(kinds)))}",
    }
    if backend.platform == "cpu" and 0 < backend.local_device_count() < backend.device_count():
        # A CPU's topology names its own rank, so that JAX's ranks never share a key.
        part |= _lone_cpu_topology() | {"devices in the job": str(backend.device_count())}
    else:
        part |= _topology(devices)
    return part


def _cuda_part(backend: Any, options: bytes) -> dict[str, str]:
    from ._cuda import CudaOptions, toolkit_digests  # The CPU is spared this import.

    plugin = _plugin_library(_registered_name(backend) or "cuda")
    return toolkit_digests(plugin, CudaOptions(*cuda_options(options))) | _cuda_library_versions()


def _each(devices: Any) -> Iterator[Any]:
    """JAX gives an array of any shape, or since 0.12.2 a DeviceList."""
    yield from getattr(devices, "flat", devices)


def _topology(devices: Any) -> dict[str, str]:
    """For the CPU, this covers its model and its features as LLVM sees them."""
    digest = hashlib.sha256()
    cache_key._hash_accelerator_config(digest, devices)
    items = {"topology": digest.hexdigest()}
    if (first := next(_each(devices))).platform == "cpu":
        # Spelt out for `explain`. JAX 0.10 gives no more than the fingerprint.
        with contextlib.suppress(AttributeError, RuntimeError):
            topology = xla_client.get_topology_for_devices([first]).serialize()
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


def _registered_name(backend: Any) -> str:
    return next((name for name, known in xla_bridge._backends.items() if known is backend), "")


def _libraries_part(backend: Any) -> dict[str, str]:
    # A plugin may call its platform "cpu" too. Only the name that it registered tells them apart.
    name = _registered_name(backend)
    if name == "cpu" and _plugin_apis().get(name) is None:
        return jaxlib_digests()
    which = {"plugin in use": name} if name and backend.platform == "cpu" else {}
    # A backend that only compiles, for a described topology, has no name.
    plugin = name or ("cuda" if _is_cuda(backend) else backend.platform)
    return jaxlib_digests() | _plugin_digests(plugin) | which


def _plugin_apis() -> dict[str, Any]:
    factories = xla_bridge._backend_factories
    return {name: api for name in factories if (api := factories[name].c_api) is not None}


def _own_and_other_apis(name: str) -> tuple[Any, list[Any]]:
    # If we cannot tell whose backend it is, each plugin may be the one.
    apis = _plugin_apis() if name in xla_bridge._backend_factories else {}
    return apis.pop(name, None), list(apis.values())


@functools.cache
def _plugin_digests(name: str) -> dict[str, str]:
    return plugin_digests(*_own_and_other_apis(name))


@functools.cache
def _plugin_library(name: str) -> Path | None:
    libraries = [Path(library.name) for library in plugin_libraries(*_own_and_other_apis(name))]
    return max(libraries, key=lambda path: "cuda" in path.name, default=None)


def _digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
