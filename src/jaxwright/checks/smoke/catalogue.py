"""The list of smoke checks. Each returns what it saw, or raises a Verdict."""

import functools
from collections.abc import Callable, Mapping

from jaxwright.checks.inspection.scheduler import Check
from jaxwright.checks.smoke import (
    cache_checks,
    gpu_checks,
    install_checks,
    plugin_checks,
    runtime_checks,
)
from jaxwright.checks.smoke.context import Device, SmokeContext

_Checks = list[Check[SmokeContext]]

CPU_BACKEND = ("runtime.backend",)


def device_group(device: str) -> str:
    """The group of the checks that run on the device that --device names."""
    return "gpu" if device in ("auto", "cpu", "gpu") else "device"


def catalogue(device: str) -> _Checks:
    group = device_group(device)
    return [
        Check("install.files", install_checks.files),
        Check("install.base", install_checks.base),
        Check("install.extensions", install_checks.extensions, (), "imports"),
        Check("install.modules", install_checks.modules, (), "imports"),
        Check("install.headers", install_checks.headers),
        Check("plugin.discovery", plugin_checks.discovery, (), "discovery"),
        Check("plugin.api_version", plugin_checks.api_version),
        Check("plugin.custom_call", plugin_checks.custom_call, ("gpu.compile",)),
        Check("plugin.kernels", plugin_checks.kernels, CPU_BACKEND, "discovery"),
        # A plugin's device may admit only one process, as a GPU may.
        Check("plugin.backend", plugin_checks.backend, CPU_BACKEND, "device"),
        Check("plugin.cache", plugin_checks.cache, ("plugin.backend",), "device"),
        *_on(SmokeContext.cpu, "runtime.{}", "cache.{}", "export.roundtrip"),
        Check("gpu.compile", gpu_checks.compiles, CPU_BACKEND, "compile"),
        Check("gpu.entry", gpu_checks.entry, ("gpu.compile",), "compile"),
        Check("gpu.key", gpu_checks.key, ("gpu.compile",), "compile"),
        Check("gpu.xla_caches", gpu_checks.xla_caches, ("gpu.compile",), "compile"),
        Check("gpu.architectures", gpu_checks.architectures),
        *_on(SmokeContext.accelerator, f"{group}.{{}}", f"{group}.cache.{{}}", f"{group}.export"),
    ]


def _on(where: Callable[[SmokeContext], Device], runtime: str, cache: str, export: str) -> _Checks:
    """The runtime, cache and export groups. The other arguments are patterns for their ids."""
    backend, is_cpu = runtime.format("backend"), where is SmokeContext.cpu

    def lane(name: str) -> str:
        return name if is_cpu else "device"

    def together(
        ids: Mapping[str, str], run: Callable[..., str], name: str, it: SmokeContext
    ) -> str:
        return run(where(it), name, [other for other in ids if ids[other] in it.selected])

    def sharing(ids: Mapping[str, str], run: Callable[..., str], group: str) -> _Checks:
        return [
            Check(
                id,
                functools.partial(together, ids, run, name),
                (backend,) * (id != backend),
                lane(group),
            )
            for name, id in ids.items()
        ]

    runtime_ids = {name: runtime.format(name) for name in runtime_checks.COMPUTATIONS}
    *computations, round_trip = sharing(
        runtime_ids | {"export": export}, runtime_checks.computation, "runtime"
    )
    cache_ids = {name: cache.format(name) for name in cache_checks.CHECKS}
    if not is_cpu:
        cache_ids["hit"] = cache_ids["hit"].removesuffix(".hit")
    *of_cache, damaged = sharing(cache_ids, cache_checks.run, "cache")
    late = Check[SmokeContext](
        cache.format("late_config"),
        lambda it: cache_checks.late_config(where(it)),
        (backend, cache_ids["hit"]),
        lane("late_config"),
    )
    return [*computations, *of_cache, late, damaged, round_trip]
