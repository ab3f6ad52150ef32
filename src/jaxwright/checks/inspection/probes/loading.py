"""What imports lead to, and what loads. Nothing here starts a backend."""

import contextlib
import ctypes
import importlib
import importlib.util
import os
import re
import sysconfig
from typing import Any

from . import Failed


def origins(modules: list[str]) -> dict[str, str | None]:
    """The file that importing each module would run."""
    specs = {module: importlib.util.find_spec(module) for module in modules}
    return {module: spec.origin if spec else None for module, spec in specs.items()}


def module(name: str) -> None:
    importlib.import_module(name)


def module_of_jax(name: str) -> None:
    """Where jax rewords the absence of an optional package, raise the error that names it."""
    try:
        module(name)
    except ImportError as error:
        cause = error.__cause__ or error.__context__
        if error.name is None and isinstance(cause, ModuleNotFoundError):
            raise cause from None
        raise


def library(name: str) -> None:
    """`name` is its path in site-packages."""
    ctypes.CDLL(f"{sysconfig.get_path('platlib')}/{name}")


def quietly(calls: list[list[str]]) -> None:
    """Load all that loads, for its side effects. Another check says what does not."""
    for probe, name in calls:
        with contextlib.suppress(Exception):
            (module if probe == "loading.module" else library)(name)


def plugin_version(library: str) -> list[int]:
    """The PJRT API version of a plugin."""
    try:
        get_api = ctypes.CDLL(os.path.realpath(library)).GetPjrtApi
    except (AttributeError, OSError) as error:
        raise Failed(f"{library} does not load: {error}") from None
    get_api.restype = ctypes.POINTER(ctypes.c_int32)
    return list(get_api()[8:10])


def pjrt_versions() -> dict[str, list[int] | None]:
    """The PJRT API version that jaxlib speaks, and the oldest that it accepts.

    jaxlib tells them only when it refuses a plugin, so it is offered one of version 0.1.
    """
    client = importlib.import_module("jaxlib.xla_client")
    api = (ctypes.c_uint32 * 4096)()
    api[0], api[4], api[9] = 40, 24, 1  # Two struct sizes and the minor version of a PJRT_Api.
    new_capsule: Any = ctypes.pythonapi.PyCapsule_New
    new_capsule.restype = ctypes.py_object
    capsule = new_capsule(api, _CAPSULE_NAME, None)

    def refusal(name: str, tolerant: str, pattern: str) -> list[int] | None:
        os.environ["ENABLE_PJRT_COMPATIBILITY"] = tolerant
        client.load_pjrt_plugin_with_c_api(name, capsule)
        try:
            client.initialize_pjrt_plugin(name)
        except RuntimeError as error:
            if match := re.search(rf"{pattern} (\d+)\.(\d+)", str(error)):
                return [int(match[1]), int(match[2])]
        finally:
            del os.environ["ENABLE_PJRT_COMPATIBILITY"]
        return None

    current = refusal("jaxwright_exact", "0", "framework PJRT API version")
    if current is None:
        raise Failed("This jaxlib does not tell its PJRT API version.")
    return {
        "current": current,
        "oldest": refusal("jaxwright_old", "1", "minimum supported version"),
    }


_CAPSULE_NAME = b"pjrt_c_api"  # A capsule borrows its name, which must outlive it.
