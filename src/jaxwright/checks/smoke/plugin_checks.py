"""The `plugin` group: JAX finds each plugin, and what it registers arrives."""

from collections.abc import Callable

from jaxwright.checks.inspection import plugin_checks
from jaxwright.checks.inspection.installation import Package
from jaxwright.checks.inspection.plugin_checks import NO_DRIVER
from jaxwright.checks.inspection.prober import Answer, Call
from jaxwright.checks.report import CheckFailed, CheckSkipped, Verdict
from jaxwright.checks.smoke import cache_checks, runtime_checks
from jaxwright.checks.smoke.context import Device, SmokeContext
from jaxwright.checks.smoke.gpu_checks import require_cuda_plugin


def discovery(smoke: SmokeContext) -> str:
    return plugin_checks.started(smoke.installation, _discovered(smoke)[0].value())


def _discovered(smoke: SmokeContext) -> list[Answer]:
    """Return the plugins that JAX finds, and then the CPU targets that it lacks, of one process."""
    calls: list[Call] = [("plugins.discover",)]
    if "plugin.kernels" in smoke.selected and (owners := _cpu_targets(smoke)) is not None:
        calls.append(("plugins.unregistered", list(owners)))
    return smoke.once("discovery", lambda: smoke.prober.ask_each(calls, env=NO_DRIVER))


def _cpu_targets(smoke: SmokeContext) -> dict[str, Package] | None:
    libraries = [found for found in smoke.installation.kernels if found.platform == "cpu"]
    owners = {target: found.package for found in libraries for target in found.targets}
    return owners if libraries else None


def api_version(smoke: SmokeContext) -> str:
    plugins = [*smoke.installation.cuda_plugins, *smoke.installation.named_plugins]
    return plugin_checks.api_versions(smoke.installation, smoke.prober, plugins)


def custom_call(smoke: SmokeContext) -> str:
    require_cuda_plugin(smoke)
    smoke.prober.ask("gpu.early_custom_call", env=NO_DRIVER)
    return "A target registered before the CUDA plugin loaded is known to it afterwards."


def kernels(smoke: SmokeContext) -> str:
    if (owners := _cpu_targets(smoke)) is None:
        raise CheckSkipped("No wheel lists CPU kernels in a targets.json.")
    if missing := _discovered(smoke)[1].value():
        listing = ", ".join(f"{target} of {owners[target]}" for target in missing)
        raise CheckFailed(f"The CPU backend has no handler for {listing}.")
    return f"The CPU backend has handlers for {', '.join(owners)}."


def backend(smoke: SmokeContext) -> str:
    return _on_each_plugin(smoke, runtime_checks.backend)


def cache(smoke: SmokeContext) -> str:
    return _on_each_plugin(smoke, cache_checks.one_hit)


def _on_each_plugin(smoke: SmokeContext, check: Callable[[Device], str]) -> str:
    if not smoke.installation.named_plugins:
        raise CheckSkipped("No wheel has a plugin.json.")
    seen, verdicts = [], []
    for plugin in smoke.installation.named_plugins:
        try:
            seen.append(f"{plugin.platform}: {check(Device(smoke, plugin.platform))}")
        except Verdict as verdict:
            seen.append(f"{plugin.platform}: {verdict.detail}")
            verdicts.append(verdict)
    if verdicts:
        worst = min(verdicts, key=lambda verdict: ["fail", "warn", "skip"].index(verdict.status))
        raise type(worst)("\n".join(seen), worst.fix)
    return "\n".join(seen)
