"""The environment under test, and the devices that it is tested on."""

import os
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from jaxwright.checks.inspection import scratch, xla_flags
from jaxwright.checks.inspection.installation import Installation, has_gpu
from jaxwright.checks.inspection.plugin_checks import NO_DRIVER
from jaxwright.checks.inspection.prober import Answer, Call, Prober, jax_settings
from jaxwright.checks.report import CheckFailed, CheckSkipped
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.wheel.info import WheelInfo

PROBE_TIMEOUT = 180

T = TypeVar("T")


def users_flags() -> list[str]:
    try:
        return xla_flags.split(xla_flags.text_of(os.environ.get("XLA_FLAGS", "")))[0]
    except OSError as error:
        raise UsageError(f"XLA_FLAGS holds neither flags nor a file of them: {error}.") from None


def prober_for(context: Context, installation: Installation, folder: Path) -> Prober:
    # -E, so that PYTHONPATH cannot stand in for the wheels.
    command: list[str | Path] = [
        installation.python,
        "-E",
        scratch.bytecode_option(context, installation, folder),
    ]
    flags = xla_flags.join(xla_flags.writing_to(folder, users_flags()))
    return Prober(context, command, folder, PROBE_TIMEOUT, {"XLA_FLAGS": flags}, jax_settings())


@dataclass(frozen=True)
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
            raise CheckSkipped("--device=cpu")
        if self.device not in ("auto", "gpu"):
            return Device(self, self.device)
        if has_gpu() and self.installation.cuda_plugins:
            return Device(self, "cuda")
        lack = "no CUDA plugin is installed" if has_gpu() else "this machine has no NVIDIA GPU"
        if self.device == "gpu":
            raise CheckFailed(f"--device=gpu, but {lack}")
        raise CheckSkipped(lack)


@dataclass(frozen=True)
class Device:
    """A platform of the subject. Checks take one, so a GPU's differ from the CPU's by a name."""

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
