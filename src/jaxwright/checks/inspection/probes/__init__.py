"""Code that runs inside the environment under test, on Python 3.10 and JAX 0.4.38 or later.

It imports nothing of the driver. A probe takes and returns what JSON can hold.
"""

import traceback
from typing import Any


class Failed(Exception):
    """Its message needs no class name before it."""


class Skipped(Exception):
    pass


def require_close(what: str, result: Any, expected: Any, tolerance: float = 1e-5) -> None:
    import numpy as np

    result = np.asarray(result)
    if result.shape != np.shape(expected):
        raise Failed(f"{what} has the shape {result.shape}, not {np.shape(expected)}.")
    if not np.allclose(result, expected, rtol=tolerance, atol=tolerance):
        raise Failed(f"{what} differs from NumPy by up to {np.abs(result - expected).max():.3g}.")


def ffi() -> Any:
    import importlib.util

    is_public = importlib.util.find_spec("jax.ffi")  # From 0.5.0 on.
    return importlib.import_module("jax.ffi" if is_public else "jax.extend.ffi")


def axpy(x: Any, y: Any) -> Any:
    """2.5 x + y, by our own kernel."""
    import jax
    import numpy as np

    call = ffi().ffi_call("jaxwright_axpy", jax.ShapeDtypeStruct(x.shape, x.dtype))
    return call(x, y, alpha=np.float32(2.5))


def first_cause(error: BaseException) -> BaseException:
    seen = [error]
    while (cause := seen[-1].__cause__) and cause not in seen:
        if type(cause).__name__.startswith(("JaxStackTrace", "UnfilteredStackTrace")):
            break  # JAX chains copies of an error, to show other stacks.
        seen.append(cause)
    return seen[-1]


def stack_of(error: BaseException) -> list[str]:
    """The files at its first cause, innermost first."""
    cause = first_cause(error)
    frames = reversed(traceback.extract_tb(cause.__traceback__))
    # The file that did not compile or load has no frame.
    unloadable = getattr(cause, "filename" if isinstance(cause, SyntaxError) else "path", None)
    return [str(file) for file in (unloadable, *(frame.filename for frame in frames)) if file]


def describe(error: BaseException) -> str:
    """The error, and the one that began it."""

    def named(error: BaseException) -> str:
        text = "\n".join(line[:400] for line in str(error).strip().splitlines()[:5])
        return text if isinstance(error, Failed) else f"{type(error).__name__}: {text}"

    cause = first_cause(error)
    return named(error) if cause is error else f"{named(error)}\ncaused by {named(cause)}"
