"""The `runtime` and `export` groups, on any device."""

import re
from collections.abc import Sequence

from jaxwright.checks.inspection.prober import Answer, Crashed
from jaxwright.checks.report import CheckFailed, CheckSkipped, CheckWarned
from jaxwright.checks.smoke.context import Device, users_flags

#: Probes of runtime.py that share a process. The likeliest to crash comes last.
COMPUTATIONS = ("backend", "linalg", "fft", "random", "kernel", "devices", "profiler", "callback")

_UNSUPPORTED = re.compile(r"No FFI handler registered|UNIMPLEMENTED|NotImplementedError")


def backend(device: Device) -> str:
    return str(device.ask_each([("runtime.backend",)])[0].value())


def computation(device: Device, name: str, selected: Sequence[str]) -> str:
    """`selected` are the computations that are wanted of this device, which are run together."""
    names = list(selected)
    if not device.smoke.installation.has_our_kernel(device.platform):
        if name == "kernel":
            raise CheckSkipped(f"No installed wheel has jaxwright_axpy for {device.platform}.")
        names = [other for other in names if other != "kernel"]

    def run_all() -> dict[str, Answer]:
        # Callbacks put their arguments on the CPU.
        answers = device.ask_each([(f"runtime.{name}",) for name in names], with_cpu=True)
        return dict(zip(names, answers, strict=True))

    try:
        seen = str(device.smoke.once(("runtime", device.platform), run_all)[name].value())
        if name == "export":  # What it saw is the file that it wrote.
            return str(device.ask_each([("runtime.run_exported", seen)])[0].value())
        return seen
    except Crashed as crash:
        if flags := users_flags(device.smoke.prober.context):
            fix = "Run `jaxwright doctor`, which tries each flag in XLA_FLAGS."
            raise Crashed(f"{crash.detail}\nXLA_FLAGS has {' '.join(flags)}", fix) from None
        raise
    except CheckFailed as failure:
        if device.is_foreign and name != "backend" and _UNSUPPORTED.search(failure.detail):
            raise CheckWarned(f"{device.platform} does not support this: {failure}") from None
        raise
