"""The checks of plugins that both `smoke` and `doctor` make."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jaxwright.checks.inspection.findings import Finding, Install
from jaxwright.checks.inspection.installation import Installation, Package, Plugin
from jaxwright.checks.inspection.prober import Prober
from jaxwright.checks.report import CheckFailed, CheckSkipped
from jaxwright.wheel.pjrt import ApiVersion

#: With this the CUDA plugin loads and compiles, though there is no driver.
NO_DRIVER = {"JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}


def owner_of(installation: Installation, module: str) -> Package | None:
    stem = module.replace(".", "/")
    for package in (*installation.of_jax, *installation.every_package):
        names = (file.name for file in package.files)
        if module in package.plugin_modules or {f"{stem}.py", f"{stem}/__init__.py"} & {*names}:
            return package
    return None


def started(installation: Installation, found: Mapping[str, Any]) -> str:
    """Judges what the probe plugins.discover found."""
    if faults := start_up_faults(installation, found):
        raise CheckFailed("\n".join(faults.values()))
    if not (modules := sorted({*found["by_path"], *found["by_entry_point"]})):
        raise CheckSkipped("No plugin is installed.")
    return f"JAX found and started {', '.join(modules)}."


def start_up_faults(installation: Installation, found: Mapping[str, Any]) -> dict[str, str]:
    """The first fault of each plugin's module."""
    return dict(reversed(list(_faults(installation, found))))


def _faults(installation: Installation, found: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for module, error in found["errors"].items():
        owner = owner_of(installation, module)
        whose = f"of {owner}" if owner else "which belongs to no package"
        yield module, f"{module}, {whose}, {error}"
    plugins = [*installation.cuda_plugins, *installation.named_plugins]
    for plugin in plugins:
        if plugin.module not in found["by_path"]:
            yield plugin.module, f"{plugin.module} is not found by path."
        if plugin.platform not in found["platforms"]:
            lack = "" if plugin.library.exists() else f": {plugin.library} is missing"
            yield plugin.module, f"{plugin.module} did not register {plugin.platform}{lack}"
    built = [module for package in installation.of_jax for module in package.built_plugin_modules]
    for module in (*(plugin.module for plugin in plugins), *built):
        if module not in found["by_entry_point"]:
            yield module, f"{module} has no entry point in the group jax_plugins."


def api_versions(installation: Installation, prober: Prober, plugins: Sequence[Plugin]) -> str:
    if not plugins:
        raise CheckSkipped("No PJRT plugin is installed.")
    calls = [("loading.plugin_version", str(plugin.library)) for plugin in plugins]
    told, *versions = (a.value() for a in prober.ask_each([("loading.pjrt_versions",), *calls]))
    current = ApiVersion(*told["current"])
    oldest = ApiVersion(*told["oldest"] or (current.major, 0))
    jaxlib, warnings, listing = installation.packages.get("jaxlib"), [], []
    for plugin, numbers in zip(plugins, versions, strict=True):
        version, package = ApiVersion(*numbers), plugin.package
        listing.append(f"{plugin.platform} {version}")
        said = f"{package} has PJRT API {version}, and jaxlib has {current}"
        if package.project and jaxlib:
            steps = [Install(f"{package.name.replace('pjrt', 'plugin')}=={jaxlib.release}")]
        else:  # Nothing says which release would fit, or that there is one.
            steps = []
        behind = "jax" if version > current else package.name
        hint = "" if steps else f"\nInstall a newer {behind}."
        if version.major != current.major or version < oldest:
            why = f"which needs at least {oldest}, with the same major version"
            raise Finding(f"{said}, {why}.{hint}", *steps)
        if version > current or (version != current and package.project):
            why = (
                "so the plugin may abort at any call"
                if version > current
                else "so their XLA differs"
            )
            warnings.append(Finding(f"{said}, {why}.{hint}", *steps, is_failure=False))
    if warnings:
        raise warnings[0]
    return f"jaxlib has PJRT API {current} and accepts {oldest} on. Plugins: {', '.join(listing)}."
