"""JAX's discovery of plugins, with the errors that it would only log."""

import functools
import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Callable
from importlib import metadata
from typing import Any

from . import Failed, describe, stack_of


@functools.cache
def discover() -> dict[str, Any]:
    """Lets JAX find and initialize every plugin, and starts no backend."""
    from jax._src import xla_bridge

    namespace = importlib.util.find_spec("jax_plugins")
    folders = list(namespace.submodule_search_locations or ()) if namespace else []
    by_path = [f"jax_plugins.{found.name}" for found in pkgutil.iter_modules(folders)]
    by_entry_point = [point.value for point in metadata.entry_points(group="jax_plugins")]
    errors: dict[str, str] = {}
    files: dict[str, list[str]] = {}
    libraries: list[list[str]] = []

    def watched(name: str, module: Any, initialize: Callable[[], None]) -> None:
        def noting_library(plugin_name: str, **options: Any) -> Any:
            if options.get("library_path"):
                libraries.append([name, plugin_name, str(options["library_path"])])
            return register(plugin_name, **options)

        errors.pop(name, None)
        register, xla_bridge.register_plugin = xla_bridge.register_plugin, noting_library
        try:
            initialize()
        except BaseException as error:
            errors[name], files[name] = f"did not start: {describe(error)}", stack_of(error)
            raise
        finally:
            xla_bridge.register_plugin = register
        if failure := getattr(module, "failure", None):  # Our own plugins do not raise.
            errors[name] = f"did not start: {failure}"

    for name in sorted({*by_path, *by_entry_point}):
        try:
            module: Any = importlib.import_module(name)
            module.initialize = functools.partial(watched, name, module, module.initialize)
            errors[name] = "was never started by JAX"
        except Exception as error:
            errors[name] = f"could not be imported: {describe(error)}"
            # A module that has no initialize() is on no stack.
            origin = getattr(sys.modules.get(name), "__file__", None)
            files[name] = [*stack_of(error), *filter(None, [origin])]
    _run_discovery(xla_bridge)
    return {
        "by_path": by_path,
        "by_entry_point": by_entry_point,
        "errors": errors,
        "files": files,
        "libraries": libraries,
        "platforms": sorted(xla_bridge._backend_factories),
    }


def _run_discovery(xla_bridge: Any) -> None:
    if hasattr(xla_bridge, "_discover_and_register_pjrt_plugins"):
        xla_bridge._discover_and_register_pjrt_plugins()
    else:
        xla_bridge.backends()


def explaining(action: Callable[[], Any]) -> Any:
    """Puts the plugins' failures before that of `action`, since they are its likely cause."""
    causes = [f"{name} {error}" for name, error in discover()["errors"].items()]
    try:
        return action()
    except Exception as error:
        if not causes:
            raise
        raise Failed("\n".join([*causes, describe(error)])) from None


def unregistered(targets: list[str]) -> list[str]:
    """Those of the FFI targets that the CPU backend does not know."""
    import jax

    jax.devices()
    known = importlib.import_module("jaxlib.xla_client").custom_call_targets("cpu")
    return [target for target in targets if target not in known]
