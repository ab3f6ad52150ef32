"""What a user would type into `python -c`, for any JAX. The doctor passes this text to it.

It imports as little as it can, since a file in the working folder may stand in for any module.
Its arguments may be `nofolder`, which leaves that folder out, and `callback`. They end with
`only MODULE`, which computes nothing, or with `then` and the modules to import afterwards.
"""

import gc
import sys


def tell(name: str, value: object) -> None:
    print("\njaxwright:", ascii({name: value}), flush=True)


def compute(with_callback: bool) -> None:
    import jax
    import jax.numpy as jnp
    import numpy as np

    def check(what: str, result: object, expected: object) -> None:
        if not np.allclose(jax.device_get(result), expected, rtol=1e-2, atol=1e-2):
            raise ArithmeticError(what + " differs from NumPy")

    if jax.config.values.get("jax_transfer_guard"):  # It would refuse NumPy's arrays, as asked.
        jax.config.update("jax_transfer_guard", "allow")
    platform = jax.default_backend()
    x = np.linspace(-2, 2, 4, dtype=np.float32)
    check("jit", jax.jit(lambda x: jnp.tanh(x) * 3 + jnp.sin(x))(x), np.tanh(x) * 3 + np.sin(x))
    if platform in ("cpu", "gpu"):  # Other platforms need not have these.
        a = np.diag(x) + 1
        check("a linear solve", jnp.linalg.solve(a, x), np.linalg.solve(a, x))
    if with_callback and platform == "cpu" and hasattr(jax, "pure_callback"):
        check("a host callback", jax.jit(lambda x: jax.pure_callback(np.cos, x, x))(x), np.cos(x))
    tell("platform", platform)


def tell_error(error: BaseException) -> None:
    lines = [line[:400] for line in str(error).splitlines() if line.strip()]
    del lines[3:-2]  # NumPy ends a page of advice with the real error.
    said = type(error).__name__ + ": " + "\n".join(lines)
    cause = error.__cause__
    if cause and "StackTrace" not in type(cause).__name__:  # JAX chains copies of an error.
        said, error = f"{said}\ncaused by {type(cause).__name__}: {str(cause)[:400]}", cause
    files, step = [], error.__traceback__
    while step:
        files.append(step.tb_frame.f_code.co_filename)
        step = step.tb_next
    # The file that did not compile or load has no frame.
    files += [getattr(error, "filename" if isinstance(error, SyntaxError) else "path", None) or ""]
    tell("error", said)
    tell("files", [str(file) for file in reversed(files) if file and str(file)[0] != "<"])


def imports(name: str) -> bool:
    try:
        return bool(__import__(name))
    except Exception:
        return False


def main(options: "list[str]") -> None:
    whole_path, at_start = sys.path[:], set(sys.modules)
    sys.path[:] = filter(None, whole_path)
    resource = __import__("resource")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A crash leaves nothing in their folder.
    del sys.modules["resource"]
    if "nofolder" not in options:
        sys.path[:] = whole_path
    try:
        __import__(options[-1] if "only" in options else "jax")
        tell("imported", True)
        if "only" not in options:
            compute("callback" in options)
    except BaseException as error:
        tell_error(error)
        raise
    later = options[options.index("then") + 1 :] if "then" in options else []
    tell("unimported", [name for name in later if not imports(name)])
    specs = [getattr(sys.modules[n], "__spec__", None) for n in set(sys.modules) - at_start]
    tell("modules", [s.name for s in specs if s and s.has_location and "." not in s.name])


if __name__ == "__main__":
    gc.disable()  # Collecting takes a quarter of so short a process's time.
    main(sys.argv[1:])
    gc.freeze()
