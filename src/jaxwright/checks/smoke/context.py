"""The environment under test, and the devices that it is tested on."""

import re
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import field, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from jaxwright.checks.inspection import xla_flags
from jaxwright.checks.inspection.bytecode import bytecode_option
from jaxwright.checks.inspection.gpus import has_gpu
from jaxwright.checks.inspection.installation import Installation
from jaxwright.checks.inspection.plugin_checks import NO_DRIVER
from jaxwright.checks.inspection.prober import Answer, Call, Prober, is_jax_setting
from jaxwright.checks.report import CheckFailed, CheckSkipped
from jaxwright.downloads import emulator
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.wheel.info import WheelInfo

T = TypeVar("T")

#: These decide which packages the environment has.
_KEPT = ("PYTHONUSERBASE", "PYTHONNOUSERSITE")


def users_flags(context: Context) -> list[str]:
    try:
        return xla_flags.split(xla_flags.text_of(context.environ.get("XLA_FLAGS", "")))[0]
    except OSError as error:
        raise UsageError(f"XLA_FLAGS holds neither flags nor a file of them: {error}.") from None


def without_settings(context: Context) -> Context:
    """PYTHONPATH could stand in for the wheels. Python's -E would ignore our hash seed too."""
    dropped = {n for n in context.environ if n.startswith("PYTHON") or is_jax_setting(n)} - {*_KEPT}
    return replace(context, environ={n: v for n, v in context.environ.items() if n not in dropped})


def lack_of_gpu(context: Context, python: Path) -> str:
    """Why that Python has no GPU to use, if it has none."""
    if emulator.is_emulated(python):
        return "the wheels run under an emulator"
    if not has_gpu():
        return "this machine has no NVIDIA GPU"
    # CUDA reads the list up to its first entry that is not a device.
    visible = context.environ.get("CUDA_VISIBLE_DEVICES", "0")
    is_hidden = not re.match(r"\s*(\d|GPU-|MIG-)", visible)
    return f"CUDA_VISIBLE_DEVICES={visible} hides every GPU" if is_hidden else ""


def prober_for(
    context: Context, installation: Installation, folder: Path, timeout: float
) -> Prober:
    bytecode = bytecode_option(context, installation, folder)
    flags = xla_flags.join(xla_flags.writing_to(folder, users_flags(context)))
    # One seed, so that only the check of hash seeds can fail on them, and then on every run.
    settings = {"XLA_FLAGS": flags, "PYTHONHASHSEED": "0"}
    settings["OPENBLAS_THREAD_TIMEOUT"] = "4"  # NumPy's idle threads would spin as it is imported.
    return Prober(context, [installation.python, bytecode], folder, timeout, settings)


@frozen
class SmokeContext:
    prober: Prober
    installation: Installation
    wheels: Sequence[WheelInfo]  # Those that we installed, if we did.
    device: str  # As --device gives it.
    selected: Collection[str]
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Work that the checks of one lane share. A lane has one thread, so this needs no lock."""
        if key not in self._shared:
            self._shared[key] = make()
        return cast(T, self._shared[key])

    def cpu(self) -> "Device":
        return Device(self, "cpu")

    def accelerator(self) -> "Device":
        if self.device == "cpu":
            raise CheckSkipped("--device=cpu leaves other devices out.")
        if self.device not in ("auto", "gpu"):
            return Device(self, self.device)
        lack = lack_of_gpu(self.prober.context, self.installation.python)
        if not lack and self.installation.cuda_plugins:
            return Device(self, "cuda")
        lack = lack or "no CUDA plugin is installed"
        if self.device == "gpu":
            raise CheckFailed(f"--device=gpu, but {lack}")
        raise CheckSkipped(f"No GPU is used, because {lack}.")


@frozen
class Device:
    """A platform. Checks take one, so a GPU's differ from the CPU's by a name."""

    smoke: SmokeContext
    platform: str

    @property
    def is_foreign(self) -> bool:
        """JAX ships kernels and callbacks only for its own platforms."""
        return self.platform not in ("cpu", "cuda")

    def ask_each(
        self,
        calls: Sequence[Call],
        env: dict[str, str] | None = None,
        *,
        flags: Sequence[str] = (),
        with_cpu: bool = False,
    ) -> list[Answer]:
        prober = self.smoke.prober
        added = xla_flags.join(["--xla_force_host_platform_device_count=2", *flags])
        settings = {
            "JAX_PLATFORMS": ",".join(dict.fromkeys([self.platform, *["cpu"] * with_cpu])),
            "XLA_FLAGS": f"{prober.settings['XLA_FLAGS']} {added}".strip(),
            **({} if self.platform == "cuda" else NO_DRIVER),
            **(env or {}),
        }
        return prober.ask_each(calls, env=settings, first=("runtime.start", self.platform))
