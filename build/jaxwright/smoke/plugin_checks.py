"""The `plugin` group: JAX finds each plugin, and what it registers arrives."""

from collections.abc import Callable

from jaxwright.inspection import plugin_checks
from jaxwright.inspection.plugin_checks import NO_DRIVER
from jaxwright.report import CheckFailed, CheckSkipped, Verdict
from jaxwright.smoke import cache_checks, runtime_checks
from jaxwright.smoke.gpu_checks import require_cuda_plugin
from jaxwright.smoke.subject import Device, Subject


def discovery(subject: Subject) -> str:
    found = subject.prober.ask("plugins.discover", env=NO_DRIVER)
    return plugin_checks.started(subject.installation, found)


def api_version(subject: Subject) -> str:
    plugins = [*subject.installation.cuda_plugins, *subject.installation.named_plugins]
    return plugin_checks.api_versions(subject.installation, subject.prober, plugins)


def custom_call(subject: Subject) -> str:
    require_cuda_plugin(subject)
    subject.prober.ask("gpu.early_custom_call", env=NO_DRIVER)
    return "a target registered before the CUDA plugin loaded is known to it afterwards"


def kernels(subject: Subject) -> str:
    libraries = [found for found in subject.installation.kernels if found.platform == "cpu"]
    if not libraries:
        raise CheckSkipped("no wheel lists CPU kernels in a targets.json")
    owners = {target: found.package for found in libraries for target in found.targets}
    (answer,) = subject.cpu().ask_each([("plugins.unregistered", list(owners))])
    if missing := answer.value():
        listing = ", ".join(f"{target} of {owners[target]}" for target in missing)
        raise CheckFailed(f"the CPU backend has no handler for {listing}")
    return f"the CPU backend has handlers for {', '.join(owners)}"


def backend(subject: Subject) -> str:
    return _on_each_plugin(subject, runtime_checks.backend)


def cache(subject: Subject) -> str:
    return _on_each_plugin(subject, cache_checks.one_hit)


def _on_each_plugin(subject: Subject, check: Callable[[Device], str]) -> str:
    if not subject.installation.named_plugins:
        raise CheckSkipped("no wheel has a plugin.json")
    seen, verdicts = [], []
    for plugin in subject.installation.named_plugins:
        try:
            seen.append(f"{plugin.platform}: {check(Device(subject, plugin.platform))}")
        except Verdict as verdict:
            seen.append(f"{plugin.platform}: {verdict.detail}")
            verdicts.append(verdict)
    if verdicts:
        worst = min(verdicts, key=lambda verdict: ["fail", "warn", "skip"].index(verdict.status))
        raise type(worst)("\n".join(seen), worst.fix)
    return "\n".join(seen)
